#pragma once

// The device under test. Every test in tests/backend runs on the CPU, in the emulator and on a GPU.

#include <memory>

#include "core/backend.h"

namespace elman::test {

/// Chosen by the program's `--device cpu|cuda`.
Backend& device();
Stream& stream();

/// Whether `--full` was given: the long grids run too.
bool full_run();

/// Whether the device computes in this precision.
bool supports(Precision precision);

/// The largest error allowed against float64, by relative norm.
constexpr double tolerance(Precision precision) {
  return precision == Precision::fp32 ? 1e-5 : precision == Precision::bf16 ? 2e-2 : 2e-3;
}

}  // namespace elman::test

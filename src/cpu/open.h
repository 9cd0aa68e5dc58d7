#pragma once

#include <memory>

#include "core/backend.h"

namespace elman {

/// The CPU backend, which computes in fp32 only. Zero threads means one for each core.
std::unique_ptr<Backend> open_cpu_backend(int threads);

}  // namespace elman

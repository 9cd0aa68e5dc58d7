#pragma once

// The small kernels that keep a step's checks and random state on the device.

#include <ptx.cuh>

#include "core/ops.h"
#include "pieces.cuh"

namespace elman::kernels {

inline constexpr int kCheckThreads = 256;

ELMAN_KERNEL(kCheckThreads, 1) flag_bad_lengths(ELMAN_PARAMETER CheckLengthsOp op) {
  const Index row = grid_thread();
  if (row < op.rows && op.flags(row)) ptx::atomic_or(op.status, kBadLength);
}

struct RandomDraw {
  RandomState* state = nullptr;
  RandomState* drawn = nullptr;
};

ELMAN_KERNEL(1, 1) advance_random(ELMAN_PARAMETER RandomDraw p) {
  const RandomState state = *p.state;
  *p.drawn = state;
  p.state->offset = state.offset + 1;
}

}  // namespace elman::kernels

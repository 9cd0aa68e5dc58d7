#pragma once

// Reductions over a warp or a block, in a fixed order. Every thread takes part, and every thread gets the result.

#include <ptx.cuh>

#include "formats.cuh"

namespace elman::kernels {

/// Over each aligned group of `lanes` lanes, a power of two.
template <class Value>
ELMAN_DEVICE Value warp_sum(Value value, int lanes = kWarpLanes) {
  ELMAN_UNROLL
  for (int mask = 1; mask < kWarpLanes; mask *= 2) {
    if (mask < lanes) value += ptx::shuffle_xor(value, mask);
  }
  return value;
}

/// `by_warp` is shared memory for a value per warp. Its next use must wait for another barrier.
template <class Value>
ELMAN_DEVICE Value block_sum(Value value, Value* by_warp) {
  const int lane = ptx::thread_index() % kWarpLanes;
  value = warp_sum(value);
  if (lane == 0) by_warp[ptx::thread_index() / kWarpLanes] = value;
  ptx::sync_block();
  return warp_sum(lane < ptx::block_threads() / kWarpLanes ? by_warp[lane] : Value{0});
}

}  // namespace elman::kernels

#pragma once

// Reductions over a warp or a block, in a fixed order. Every thread takes part, and every thread gets the result.

#include <cmath>
#include <ptx.cuh>

#include "formats.cuh"

namespace elman::kernels {

inline constexpr int kMostWarps = 32;

/// Over each aligned group of `lanes` lanes, a power of two.
template <class Value, class Combine>
ELMAN_DEVICE Value warp_reduce(Value value, int lanes, Combine combine) {
  ELMAN_UNROLL
  for (int mask = 1; mask < kWarpLanes; mask *= 2) {
    if (mask < lanes) value = combine(value, ptx::shuffle_xor(value, mask));
  }
  return value;
}

template <class Value>
ELMAN_DEVICE Value warp_sum(Value value, int lanes = kWarpLanes) {
  return warp_reduce(value, lanes, [](Value a, Value b) { return a + b; });
}

/// Passes over NaN.
ELMAN_DEVICE float warp_max(float value, int lanes = kWarpLanes) {
  return warp_reduce(value, lanes, [](float a, float b) { return fmaxf(a, b); });
}

ELMAN_DEVICE int warp_min(int value, int lanes = kWarpLanes) {
  return warp_reduce(value, lanes, [](int a, int b) { return lesser(a, b); });
}

/// `over_warp` reduces a warp's values, and a default Value must add nothing to them. `by_warp` is shared memory for a
/// value per warp. Its next use must wait for another barrier.
template <class Value, class OverWarp>
ELMAN_DEVICE Value block_reduce(Value value, Value* by_warp, OverWarp over_warp) {
  const int lane = ptx::thread_index() % kWarpLanes;
  value = over_warp(value);
  if (lane == 0) by_warp[ptx::thread_index() / kWarpLanes] = value;
  ptx::sync_block();
  return over_warp(lane < ptx::block_threads() / kWarpLanes ? by_warp[lane] : Value{});
}

template <class Value>
ELMAN_DEVICE Value block_sum(Value value, Value* by_warp) {
  return block_reduce(value, by_warp, [](Value own) { return warp_sum(own); });
}

}  // namespace elman::kernels

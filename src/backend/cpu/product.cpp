// The product of product-inl.h, for each instruction set. It has many instances, which all time loops share.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/product.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/product-inl.h"

HWY_BEFORE_NAMESPACE();
namespace elman::cpu::HWY_NAMESPACE {
namespace {

/// The most vectors of a row whose sums for so many rows fit in registers, with the operands of one k.
constexpr int vectors_at_once(int rows) {
  if (kLanes == 1) return kLineVectors;
  int vectors = kTileStrips * kLineVectors;
  while (rows * vectors + lesser(rows, vectors) >= kRegisters) --vectors;
  // A line that is split is read twice, which pays only if whole lines leave too few sums in flight.
  const int in_whole_lines = vectors / kLineVectors * kLineVectors;
  return rows * in_whole_lines >= kSumsInFlight ? in_whole_lines : vectors;
}

/// Computes `kStrips` strips, from their vector `kDone` on, in nearly equal parts that each fit in registers.
template <int kRows, int kStrips, int kDone = 0>
HWY_INLINE void multiply_group(const Product& product, const float* const (&left)[kRows], Index strip, Destination to) {
  constexpr int kLeft = kStrips * kLineVectors - kDone;
  constexpr int kVectors = ceil_div(kLeft, ceil_div(kLeft, vectors_at_once(kRows)));
  multiply_in_registers<kRows, kVectors, kDone % kLineVectors>(product, left, strip + kDone / kLineVectors, to);
  if constexpr (kVectors < kLeft) multiply_group<kRows, kStrips, kDone + kVectors>(product, left, strip, to);
}

template <int kRows, int kStrips = vectors_at_once(kRows) == kLineVectors ? 1 : kTileStrips>
HWY_NOINLINE void multiply_strips(const Product& product, const Index* rows, Index strip, Destination to) {
  const float* left[kRows];
  for (int r = 0; r < kRows; ++r) left[r] = product.left + rows[r] * product.left_stride;
  for (; strip + kStrips <= product.strip_count; strip += kStrips) {
    multiply_group<kRows, kStrips>(product, left, strip, to);
  }
  if constexpr (kStrips > 1) {
    if (strip < product.strip_count) multiply_strips<kRows, kStrips - 1>(product, rows, strip, to);
  }
}

template <int kRows = kTileRows>
HWY_INLINE void multiply_rows(const Product& product, Rows rows, Destination to) {
  if (rows.size() == kRows) {
    multiply_strips<kRows>(product, rows.data(), 0, to);
  } else if constexpr (kRows > 1) {
    multiply_rows<kRows - 1>(product, rows, to);
  }
}

}  // namespace

void multiply(const Product& product, Rows rows, Destination to) { multiply_rows(product, rows, to); }

}  // namespace elman::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

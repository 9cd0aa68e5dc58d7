// A few rows times a few strips of a packed matrix: the arithmetic that a step spends its time on.

#if defined(ELMAN_CPU_PRODUCT_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ELMAN_CPU_PRODUCT_INL_H
#undef ELMAN_CPU_PRODUCT_INL_H
#else
#define ELMAN_CPU_PRODUCT_INL_H
#endif

#include <span>

#include "cpu/time_loop.h"
#include "cpu/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace elman::cpu::HWY_NAMESPACE {

inline constexpr int kRegisters = HWY_TARGET == HWY_AVX2 ? 16 : 32;
inline constexpr int kStripVectors = kLine / kLanes;
inline constexpr int kTileRows = kLanes == 1 ? 2 : 6;
inline constexpr int kTileStrips = 4;
inline constexpr Index kTileWidth = kTileStrips * kLine;

using Rows = std::span<const Index>;

struct alignas(64) Tile {
  float of[kTileRows][kTileWidth];
};

struct Product {
  const float* left = nullptr;  ///< Row 0 of the left-hand side.
  Index left_stride = 0;
  Index depth = 0;
  const float* strips = nullptr;
  Index strip_stride = 0;
  int strip_count = 0;  ///< At most kTileStrips.
  bool accumulate = false;
};

/// The most strips whose sums for so many rows fit in registers, with the operands of one k.
constexpr int strips_at_once(int rows) {
  int strips = kTileStrips;
  while (strips > 1 && rows * strips * kStripVectors + lesser(rows, strips * kStripVectors) >= kRegisters) --strips;
  return strips;
}

template <int kRows, int kStrips>
HWY_NOINLINE void multiply_in_registers(const Product& product, const Index* rows, int first_strip, Tile& tile) {
  constexpr int kVectors = kStrips * kStripVectors;
  const Index first_column = first_strip * kLine, strip_stride = product.strip_stride;
  const float* left[kRows];
  Vec sums[kRows][kVectors];
#pragma GCC unroll 16
  for (int r = 0; r < kRows; ++r) {
    left[r] = product.left + rows[r] * product.left_stride;
#pragma GCC unroll 16
    for (int v = 0; v < kVectors; ++v) {
      sums[r][v] = product.accumulate ? load(&tile.of[r][first_column + v * kLanes]) : zero();
    }
  }
  const float* line = product.strips + first_strip * strip_stride;
  const Index depth = product.depth;
  Index k = 0;
  do {
    // Whichever operand has fewer vectors stays in registers, and the other passes through one.
    constexpr bool kHoldsRows = kRows < kVectors;
#pragma GCC unroll 16
    for (int outer = 0; outer < (kHoldsRows ? kVectors : kRows); ++outer) {
#pragma GCC unroll 16
      for (int inner = 0; inner < (kHoldsRows ? kRows : kVectors); ++inner) {
        const int r = kHoldsRows ? inner : outer, v = kHoldsRows ? outer : inner;
        const Vec weights = load(line + v / kStripVectors * strip_stride + v % kStripVectors * kLanes);
        sums[r][v] = hn::MulAdd(splat(left[r][k]), weights, sums[r][v]);
      }
    }
    line += kLine;
  } while (++k < depth);
#pragma GCC unroll 16
  for (int r = 0; r < kRows; ++r) {
#pragma GCC unroll 16
    for (int v = 0; v < kVectors; ++v) store(sums[r][v], &tile.of[r][first_column + v * kLanes]);
  }
}

template <int kRows, int kStrips = strips_at_once(kRows)>
HWY_INLINE void multiply_strips(const Product& product, const Index* rows, int strip, Tile& tile) {
  for (; strip + kStrips <= product.strip_count; strip += kStrips) {
    multiply_in_registers<kRows, kStrips>(product, rows, strip, tile);
  }
  if constexpr (kStrips > 1) multiply_strips<kRows, kStrips - 1>(product, rows, strip, tile);
}

template <int kRows>
HWY_INLINE void multiply_up_to(const Product& product, Rows rows, Tile& tile) {
  if (rows.size() == kRows) {
    multiply_strips<kRows>(product, rows.data(), 0, tile);
  } else if constexpr (kRows > 1) {
    multiply_up_to<kRows - 1>(product, rows, tile);
  }
}

/// Row i of the tile gets row rows[i] of the left-hand side times the strips, which lie side by side in it. Each sum
/// runs in the order of k, so a row's bits do not depend on its company.
HWY_NOINLINE inline void multiply(const Product& product, Rows rows, Tile& tile) {
  multiply_up_to<kTileRows>(product, rows, tile);
}

/// A step of `left` times some neighbouring columns of `right`.
HWY_INLINE Product by_columns(const Tensor& left, const PackedMatrix& right, Range columns) {
  return {.left = left.at<float>(0, 0),
          .left_stride = left.row_stride,
          .depth = right.depth,
          .strips = right.strip(columns.begin),
          .strip_stride = right.depth * kLine,
          .strip_count = static_cast<int>(columns.size() / kLine)};
}

/// Calls `work(rows, columns)` for tiles that cover both, a panel of `panel_width` columns at a time. Going through the
/// panels `backwards` at every other step finds the last ones still in cache when the weights do not all fit.
template <class Work>
HWY_INLINE void for_each_tile(Rows rows, Range columns, Index panel_width, bool backwards, const Work& work) {
  const Index panels = ceil_div(columns.size(), panel_width), tiles = ceil_div(std::ssize(rows), kTileRows);
  if (tiles == 0) return;
  const Index least_rows = std::ssize(rows) / tiles, larger_tiles = std::ssize(rows) % tiles;
  for (Index panel = 0; panel < panels; ++panel) {
    const Index first = columns.begin + (backwards ? panels - 1 - panel : panel) * panel_width;
    for (Index tile = 0, row = 0; tile < tiles; ++tile) {
      const Index count = least_rows + (tile < larger_tiles ? 1 : 0);
      work(rows.subspan(row, count), Range{first, lesser(first + panel_width, columns.end)});
      row += count;
    }
  }
}

}  // namespace elman::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

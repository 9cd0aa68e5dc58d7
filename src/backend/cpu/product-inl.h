// A few rows times a few strips of a packed matrix: the arithmetic that a step spends its time on.

#if defined(ELMAN_CPU_PRODUCT_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ELMAN_CPU_PRODUCT_INL_H
#undef ELMAN_CPU_PRODUCT_INL_H
#else
#define ELMAN_CPU_PRODUCT_INL_H
#endif

#include <span>

#include "backend/cpu/time_loop.h"
#include "backend/cpu/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace elman::cpu::HWY_NAMESPACE {

inline constexpr int kRegisters = HWY_TARGET == HWY_AVX2 ? 16 : 32;
inline constexpr int kTileRows = kLanes == 1 ? 2 : 6;
inline constexpr int kTileStrips = 4;
inline constexpr Index kTileWidth = kTileStrips * kLine;
inline constexpr Index kLinesAhead = 16;
/// So many independent sums hide the latency of their additions.
inline constexpr int kSumsInFlight = 10;

using Rows = std::span<const Index>;

/// Evenly spaced rows of floats.
struct SpacedRows {
  float* first = nullptr;
  Index stride = 0;

  float* of(Index row) const { return first + row * stride; }
};

struct alignas(64) Tile {
  float of[kTileRows][kTileWidth];
};

struct Product {
  const float* left = nullptr;  ///< Row 0 of the left-hand side.
  Index left_stride = 0;        ///< From one row to the next.
  Index left_step = 1;          ///< From one k to the next.
  Index depth = 0;
  const float* strips = nullptr;
  Index strip_stride = 0;
  Index strip_count = 0;
  bool accumulate = false;
  /// If set, each k asks for one of these lines, which the caller needs next, and not for a later one of the strips.
  const float* coming = nullptr;
  Index coming_step = kLine;
};

/// Where a product's rows go, with the strips side by side.
struct Destination {
  float* data = nullptr;
  Index stride = 0;
};

/// Computes `kVectors` vectors of each row, from the one that is `kSkipped` into a strip.
template <int kRows, int kVectors, int kSkipped>
HWY_INLINE void multiply_in_registers(const Product& product, const float* const (&left)[kRows], Index strip,
                                      Destination to) {
  float* const out = to.data + strip * kLine + kSkipped * kLanes;
  Vec sums[kRows][kVectors];
#pragma GCC unroll 16
  for (int r = 0; r < kRows; ++r) {
#pragma GCC unroll 16
    for (int v = 0; v < kVectors; ++v) {
      sums[r][v] = hn::Zero(Floats());
      if (v % kLineVectors == 0) __builtin_prefetch(out + r * to.stride + v * kLanes);
    }
  }
  const Index strip_stride = product.strip_stride, step = product.left_step;
  const float* line = product.strips + strip * strip_stride;
  const float* const end = line + product.depth * kLine;
  const float* coming = product.coming ? product.coming : line + kLinesAhead * kLine;
  const Index coming_step = product.coming_step;
  Index k = 0;
#pragma GCC unroll 2
  do {
    // Whichever operand has fewer vectors stays in registers, and the other passes through one.
    constexpr bool kHoldsRows = kRows < kVectors;
#pragma GCC unroll 16
    for (int outer = 0; outer < (kHoldsRows ? kVectors : kRows); ++outer) {
#pragma GCC unroll 16
      for (int inner = 0; inner < (kHoldsRows ? kRows : kVectors); ++inner) {
        const int r = kHoldsRows ? inner : outer, v = kHoldsRows ? outer : inner, place = kSkipped + v;
        const Vec weights =
            hn::LoadU(Floats(), line + place / kLineVectors * strip_stride + place % kLineVectors * kLanes);
        sums[r][v] = hn::MulAdd(hn::Set(Floats(), left[r][k]), weights, sums[r][v]);
      }
    }
    // With fewer rows, loads are what the loop is short of.
    if (kRows > 2) __builtin_prefetch(coming);
    coming += coming_step;
    k += step;
    line += kLine;
  } while (line != end);
  const bool accumulate = product.accumulate;
#pragma GCC unroll 16
  for (int r = 0; r < kRows; ++r) {
#pragma GCC unroll 16
    for (int v = 0; v < kVectors; ++v) {
      float* place = out + r * to.stride + v * kLanes;
      hn::StoreU(accumulate ? sums[r][v] + hn::LoadU(Floats(), place) : sums[r][v], Floats(), place);
    }
  }
}

/// Row i of the result is row rows[i] of the left-hand side times the strips. Each sum runs in the order of k, so a
/// row's bits do not depend on its company.
void multiply(const Product& product, Rows rows, Destination to);

HWY_INLINE void multiply(const Product& product, Rows rows, Tile& tile) {
  multiply(product, rows, Destination{tile.of[0], kTileWidth});
}

/// A step of `left` times some neighbouring columns of `right`.
HWY_INLINE Product by_columns(const Tensor& left, const PackedMatrix& right, Range columns) {
  return {.left = left.at<float>(0, 0),
          .left_stride = left.row_stride,
          .depth = right.depth,
          .strips = right.strip(columns.begin),
          .strip_stride = right.depth * kLine,
          .strip_count = columns.size() / kLine};
}

/// The last tiles are cut to heights that keep kSumsInFlight, which one row does not, nor two rows of four
/// strips.
constexpr std::size_t next_tile_rows(std::size_t left, int strips) {
  if (kTileRows < 6 || left <= 6) return lesser<std::size_t>(kTileRows, left);
  if (left == 7) return strips == 3 ? 5 : 4;
  return left == 10 || (strips != 3 && (left == 8 || left == 13)) ? 5 : 6;
}

/// Calls `work(columns)` for each panel: a strip of each of `gates`, or a tile's worth of the only one. Going
/// `backwards` at every other step finds the last ones still in cache when the weights do not all fit.
template <class Work>
HWY_INLINE void for_each_panel(Range columns, int gates, bool backwards, const Work& work) {
  const Index panel_width = gates == 1 ? kTileWidth : kLine;
  const Index panels = ceil_div(columns.size(), panel_width);
  for (Index panel = 0; panel < panels; ++panel) {
    const Index first = columns.begin + (backwards ? panels - 1 - panel : panel) * panel_width;
    work(Range{first, lesser(first + panel_width, columns.end)});
  }
}

/// Calls `work(rows)` for each tile of such a panel, in order.
template <class Work>
HWY_INLINE void for_each_tile_of_panel(Rows rows, int gates, const Work& work) {
  while (!rows.empty()) {
    const std::size_t count = next_tile_rows(rows.size(), gates == 1 ? kTileStrips : gates);
    work(rows.first(count));
    rows = rows.subspan(count);
  }
}

/// Calls `work(rows, columns)` for tiles that cover both, of a product without gates.
template <class Work>
HWY_INLINE void for_each_tile(Rows rows, Range columns, bool backwards, const Work& work) {
  for_each_panel(columns, 1, backwards, [&](Range panel) {
    for_each_tile_of_panel(rows, 1, [&](Rows tile_rows) { work(tile_rows, panel); });
  });
}

}  // namespace elman::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

#include "backend/cpu/packed.h"

#include <array>
#include <memory>
#include <new>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/packed.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/product-inl.h"

HWY_BEFORE_NAMESPACE();
namespace elman::cpu::HWY_NAMESPACE {
namespace {

/// A block of b stays in the L2 cache while the columns of a pass it by.
constexpr Index kBlockDepth = 128, kBlockWidth = 256;
/// For how many rows of c the columns of a are gathered at once: whole lines, and whole tiles.
constexpr Index kBandRows = 96;
/// How many rows ahead a copy that hops from row to row asks for its lines.
constexpr Index kLookAhead = 8;

struct alignas(64) Buffers {
  std::array<float, kBlockDepth * kBlockWidth> right;
  std::array<float, kBlockDepth * kBandRows> left;
};

HWY_INLINE void copy_line(const float* from, Index count, float* to) {
  if (count >= kLine) {
    for (Index i = 0; i < kLine; i += kLanes) hn::StoreU(hn::LoadU(Floats(), from + i), Floats(), to + i);
  } else {
    for (Index i = 0; i < kLine; ++i) to[i] = i < count ? from[i] : 0;
  }
}

/// Four values of each of a line's rows become four neighbouring lines.
HWY_INLINE void transpose_quads(const float* from, Index stride, float* to) {
#if HWY_TARGET == HWY_SCALAR
  for (Index i = 0; i < 4 * kLine; ++i) to[i] = from[i % kLine * stride + i / kLine];
#else
  // Interleaving works within each 128 bits, so a wider vector takes further rows.
  const hn::CappedTag<float, 8> lanes;
  for (Index first = 0; first < kLine; first += hn::MaxLanes(lanes)) {
    const auto rows_from = [&](Index row) {
      const hn::Full128<float> quad;
      const float* place = from + (first + row) * stride;
#if HWY_MAX_BYTES > 16
      return hn::Combine(lanes, hn::LoadU(quad, place + 4 * stride), hn::LoadU(quad, place));
#else
      return hn::LoadU(quad, place);
#endif
    };
    const auto a = rows_from(0), b = rows_from(1), c = rows_from(2), d = rows_from(3);
    const auto ac_low = hn::InterleaveLower(lanes, a, c), ac_high = hn::InterleaveUpper(lanes, a, c);
    const auto bd_low = hn::InterleaveLower(lanes, b, d), bd_high = hn::InterleaveUpper(lanes, b, d);
    hn::StoreU(hn::InterleaveLower(lanes, ac_low, bd_low), lanes, to + first);
    hn::StoreU(hn::InterleaveUpper(lanes, ac_low, bd_low), lanes, to + first + kLine);
    hn::StoreU(hn::InterleaveLower(lanes, ac_high, bd_high), lanes, to + first + 2 * kLine);
    hn::StoreU(hn::InterleaveUpper(lanes, ac_high, bd_high), lanes, to + first + 3 * kLine);
  }
#endif
}

/// One strip from `count` rows of a matrix, which may be fewer than a line.
void transpose_strip(const float* from, Index stride, Index count, Index depth, float* to) {
  Index k = 0;
  for (; count == kLine && k + 4 <= depth; k += 4) {
    // The next strip's rows, four lines at a time as this one's are used up.
    for (Index i = 0; i < 4; ++i) __builtin_prefetch(from + (kLine + k % kLine + i) * stride + k);
    transpose_quads(from + k, stride, to + k * kLine);
  }
  for (; k < depth; ++k) {
    for (Index i = 0; i < kLine; ++i) to[k * kLine + i] = i < count ? from[i * stride + k] : 0;
  }
}

/// Copies a matrix of at most kBandRows columns to rows of that length.
void gather_band(const Tensor& matrix, float* to) {
  const Index stride = matrix.row_stride, rows = matrix.rows, width = matrix.width;
  const float* from = matrix.at<float>(0, 0);
  for (Index k = 0; k < rows; ++k, from += stride, to += kBandRows) {
    for (Index i = 0; i < width; i += kLine) {
      __builtin_prefetch(from + kLookAhead * stride + i);
      copy_line(from + i, width - i, to + i);
    }
  }
}

/// Up to a tile of rows of c, from the first rows of the product's left-hand side.
void multiply_rows(Product product, const Tensor& c) {
  static constexpr std::array<Index, 6> kInOrder{0, 1, 2, 3, 4, 5};
  const Rows rows = Rows(kInOrder).first(c.rows);
  const Index whole = c.width / kLine, rest = c.width % kLine;
  product.strip_count = whole;
  multiply(product, rows, Destination{c.at<float>(0, 0), c.row_stride});
  if (rest == 0) return;
  const bool accumulate = std::exchange(product.accumulate, false);
  product.strips += whole * product.strip_stride;
  product.strip_count = 1;
  Tile tile;
  multiply(product, rows, tile);
  for (Index row = 0; row < c.rows; ++row) {
    float* to = c.at<float>(0, row) + whole * kLine;
    for (Index i = 0; i < rest; ++i) to[i] = accumulate ? tile.of[row][i] + to[i] : tile.of[row][i];
  }
}

Tensor band_from(const Tensor& a, Index column) { return a.column_range(column, lesser(kBandRows, a.width - column)); }

/// The operands of one slice of the depth.
struct Slice {
  Tensor a, b;
};

/// Has the product ask for the first line of each row of `wanted`, which keeps the rest.
void fetch_during(Product& product, Tensor& wanted) {
  const bool any = wanted.width > 0;
  product.coming = any ? wanted.at<float>(0, 0) : nullptr;
  product.coming_step = any ? wanted.row_stride : kLine;
  if (any) wanted = wanted.column_range(kLine, wanted.width - kLine);
}

/// c = a' right, or c += that. Tall operands come from memory, so the tiles ask for what is to be packed next.
void multiply_block(const Tensor& a, const PackedMatrix& right, const Tensor& c, bool accumulate, float* band,
                    Slice next) {
  Product product{.left_stride = 1,
                  .left_step = kBandRows,
                  .depth = right.depth,
                  .strips = right.data,
                  .strip_stride = right.depth * kLine,
                  .accumulate = accumulate};
  for (Index first = 0; first < c.rows; first += kBandRows) {
    const Tensor own = band_from(a, first);
    Tensor following = first + kBandRows < c.rows ? band_from(a, first + kBandRows) : band_from(next.a, 0);
    gather_band(own, band);
    for (Index row = 0; row < own.width; row += kTileRows) {
      fetch_during(product, following.width > 0 ? following : next.b);
      product.left = band + row;
      multiply_rows(product, c.row_range(first + row, lesser<Index>(kTileRows, own.width - row)));
    }
  }
}

/// So many rows of b are summed apart, and then added to c.
constexpr Index kSliceDepth = 32;

/// One row times a slice of b, for as many of its columns from `column` on as come in runs of kLines whole lines. Gives
/// the column after those. The bits are those that `multiply` would give.
template <int kLines>
HWY_INLINE Index multiply_in_place(const float* a, const Tensor& b, Index column, bool accumulate, float* c) {
  for (; column + kLines * kLine <= b.width; column += kLines * kLine) {
    Line sums[kLines];
#pragma GCC unroll 4
    for (int i = 0; i < kLines; ++i) sums[i] = zero();
    const float* from = b.at<float>(0, 0) + column;
    for (Index k = 0; k < b.rows; ++k, from += b.row_stride) {
#pragma GCC unroll 4
      for (int i = 0; i < kLines; ++i) sums[i] = mul_add(splat(a[k]), load(from + i * kLine), sums[i]);
    }
#pragma GCC unroll 4
    for (int i = 0; i < kLines; ++i) {
      float* const to = c + column + i * kLine;
      store(accumulate ? sums[i] + load(to) : sums[i], to);
    }
  }
  return column;
}

}  // namespace

void pack_matrix(const Tensor& matrix, bool transpose, const PackedMatrix& strips) {
  if (transpose) {
    for (Index column = 0; column < matrix.rows; column += kLine) {
      transpose_strip(matrix.at<float>(0, column), matrix.row_stride, lesser(kLine, matrix.rows - column), strips.depth,
                      strips.strip(column));
    }
    return;
  }
  for (Index first = 0; first < strips.depth; first += kLookAhead) {
    for (Index column = 0; column < matrix.width; column += kLine) {
      for (Index k = first; k < lesser(first + kLookAhead, strips.depth); ++k) {
        const float* from = matrix.at<float>(0, k) + column;
        __builtin_prefetch(from + kLookAhead * matrix.row_stride);
        copy_line(from, matrix.width - column, strips.strip(column) + k * kLine);
      }
    }
  }
}

void multiply_in_slices(const GemmOp& op) {
  // A lone tile would read the packed b only once, which does not repay the packing.
  const Index rows_in_place = op.c.rows <= kTileRows ? op.c.rows : 0;
  alignas(64) std::array<float, kSliceDepth * kBlockWidth> buffer;
  for (Index k = 0; k < op.b.rows; k += kSliceDepth) {
    const Index depth = lesser(kSliceDepth, op.b.rows - k);
    const Tensor slice = op.b.row_range(k, depth).column_range(0, op.c.width);
    const bool accumulate = op.accumulate || k > 0;
    Index column = 0;
    for (Index row = 0; row < rows_in_place; ++row) {
      const float* const a = op.a.at<float>(0, row) + k;
      column = multiply_in_place<kTileStrips>(a, slice, 0, accumulate, op.c.at<float>(0, row));
      column = multiply_in_place<1>(a, slice, column, accumulate, op.c.at<float>(0, row));
    }
    for (; column < op.c.width; column += kBlockWidth) {
      const Index width = lesser(kBlockWidth, op.c.width - column);
      pack_matrix(slice.column_range(column, width), false, {buffer.data(), depth, round_up(width, kLine)});
      for (Index row = 0; row < op.c.rows; row += kTileRows) {
        multiply_rows({.left = op.a.at<float>(0, row) + k,
                       .left_stride = op.a.row_stride,
                       .depth = depth,
                       .strips = buffer.data(),
                       .strip_stride = depth * kLine,
                       .accumulate = accumulate},
                      op.c.row_range(row, lesser<Index>(kTileRows, op.c.rows - row)).column_range(column, width));
      }
    }
  }
}

bool multiply_in_blocks(const GemmOp& op, Range rows, Range columns) {
  thread_local const std::unique_ptr<Buffers> buffers(new (std::nothrow) Buffers);
  if (!buffers) return false;
  const Index depth = op.a.rows, slices = ceil_div(depth, kBlockDepth);
  const Index panels = ceil_div(columns.size(), kBlockWidth);
  for (Index panel = 0; panel < panels; ++panel) {
    const Range part = part_of(columns.size(), panel, panels, kLine);
    const Index column = columns.begin + part.begin;
    const Tensor c = op.c.row_range(rows.begin, rows.size()).column_range(column, part.size());
    const auto slice_at = [&](Index slice) -> Slice {
      if (slice == slices) return {};
      const Range k = part_of(depth, slice, slices, kLine);
      return {op.a.row_range(k.begin, k.size()).column_range(rows.begin, rows.size()),
              op.transpose_b ? op.b.row_range(column, part.size()).column_range(k.begin, k.size())
                             : op.b.row_range(k.begin, k.size()).column_range(column, part.size())};
    };
    for (Index slice = 0; slice < slices; ++slice) {
      const Slice own = slice_at(slice);
      const PackedMatrix right{buffers->right.data(), own.a.rows, round_up(part.size(), kLine)};
      pack_matrix(own.b, op.transpose_b, right);
      multiply_block(own.a, right, c, op.accumulate || slice > 0, buffers->left.data(), slice_at(slice + 1));
    }
  }
  return true;
}

}  // namespace elman::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace elman::cpu {

HWY_EXPORT(pack_matrix);
HWY_EXPORT(multiply_in_blocks);
HWY_EXPORT(multiply_in_slices);

void pack(const Tensor& matrix, bool transpose, const PackedMatrix& strips) {
  HWY_DYNAMIC_DISPATCH(pack_matrix)(matrix, transpose, strips);
}

void multiply_few_rows(const GemmOp& op) { HWY_DYNAMIC_DISPATCH(multiply_in_slices)(op); }

bool multiply_transposed(const GemmOp& op, Range rows, Range columns) {
  return HWY_DYNAMIC_DISPATCH(multiply_in_blocks)(op, rows, columns);
}

}  // namespace elman::cpu
#endif

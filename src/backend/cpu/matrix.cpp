// Matrix products and column sums.

#include <omp.h>
#include <oneapi/dnnl/dnnl.h>

#include <algorithm>
#include <array>
#include <atomic>

#include "backend/cpu/operations.h"
#include "backend/cpu/packed.h"
#include "backend/cpu/row_kernels.h"
#include "backend/cpu/threads.h"
#include "base/fail.h"

namespace elman::cpu {
namespace {

/// oneDNN takes its thread count from OpenMP, and the calling program's own setting must survive.
class OneLibraryThread {
 public:
  OneLibraryThread() : previous_(omp_get_max_threads()) { omp_set_num_threads(1); }
  OneLibraryThread(const OneLibraryThread&) = delete;
  OneLibraryThread& operator=(const OneLibraryThread&) = delete;
  ~OneLibraryThread() { omp_set_num_threads(previous_); }

 private:
  int previous_;
};

Index leading_dimension(const Tensor& matrix) { return greater(matrix.row_stride, matrix.width); }

/// Into how many bands of rows to cut `c` so that the threads' blocks are nearest to square, and so read the least.
int row_bands(const Tensor& c, int threads) {
  const auto edge = [&](int bands) { return ceil_div(c.rows, bands) + ceil_div(c.width, threads / bands); };
  int best = threads;
  for (int bands = threads - 1; bands >= 1; --bands) {
    if (threads % bands == 0 && edge(bands) < edge(best)) best = bands;
  }
  return best;
}

/// Cores differ in speed, so a tall `c` has several bands for each thread, and the quicker threads take more.
int bands_for_each(const Tensor& c, int threads) {
  constexpr Index kLeastRows = 1024, kMost = 16;
  return static_cast<int>(std::clamp<Index>(c.rows / (threads * kLeastRows), 1, kMost));
}

bool multiply_block(const GemmOp& op, Index depth, Range rows, Range columns) {
  if (rows.size() == 0 || columns.size() == 0) return true;
  // oneDNN reads a transposed `a` in place, which halves its speed when the rows lie 4 KiB apart, as they do in the
  // weight gradient of a gated cell with H = 256.
  if (op.transpose_a) return multiply_transposed(op, rows, columns);
  const float* a = op.a.at<float>(0, rows.begin);
  const float* b = op.transpose_b ? op.b.at<float>(0, columns.begin) : op.b.at<float>(0, 0) + columns.begin;
  const OneLibraryThread alone;
  return dnnl_sgemm('N', op.transpose_b ? 'T' : 'N', rows.size(), columns.size(), depth, 1, a, leading_dimension(op.a),
                    b, leading_dimension(op.b), op.accumulate ? 1 : 0, op.c.at<float>(0, rows.begin) + columns.begin,
                    leading_dimension(op.c)) == dnnl_success;
}

/// So many of the products from `first` on, as one. Several must lie side by side in `a` and `b`.
GemmOp part_of_many(GemmOp op, Index first, Index count) {
  op.a = op.a.column_range(first * op.a_pitch, count * op.a.width);
  op.b = op.b.column_range(first * op.b_pitch, count * op.b.width);
  op.c = op.c.column_range(first * op.c_pitch, op.c.width);
  op.count = 1;
  return op;
}

/// How many narrow products of the form a' b fill a line. They are the diagonal of one product.
Index products_together(const GemmOp& op) {
  const Index width = op.c.width;
  const bool side_by_side =
      op.transpose_a && !op.transpose_b && op.c.rows == width && op.a_pitch == width && op.b_pitch == width;
  return side_by_side ? greater(kLine / width, Index{1}) : 1;
}

bool multiply_diagonal(const GemmOp& op, Index first, Index count) {
  const Index width = op.c.width, side = count * width;
  alignas(64) std::array<float, kLine * kLine> square;
  GemmOp whole = part_of_many(op, first, count);
  whole.c = Tensor::matrix(square.data(), DType::f32, side, side);
  whole.accumulate = false;
  if (!multiply_transposed(whole, {0, side}, {0, side})) return false;
  for (Index row = 0; row < side; ++row) {
    float* to = op.c.at<float>(0, row % width) + (first + row / width) * op.c_pitch;
    const float* sums = whole.c.at<float>(0, row) + row / width * width;
    for (Index i = 0; i < width; ++i) to[i] = op.accumulate ? to[i] + sums[i] : sums[i];
  }
  return true;
}

/// Each thread takes whole products.
bool multiply_many(const GemmOp& op, Index depth, int threads) {
  const Index together = products_together(op);
  std::atomic<bool> succeeded = true;
  parallel_for(threads, ceil_div(op.count, together), together * op.c.size() * depth / 32, [&](Index part) {
    const Index first = part * together;
    if (!(together > 1 ? multiply_diagonal(op, first, lesser(together, op.count - first))
                       : multiply_block(part_of_many(op, first, 1), depth, {0, op.c.rows}, {0, op.c.width}))) {
      succeeded = false;
    }
  });
  return succeeded;
}

/// Our own threads share out c, so that each flushes denormals and no sum is split between them.
bool multiply_one(const GemmOp& op, Index depth, int threads) {
  std::atomic<bool> succeeded = true;
  const int wanted = threads_worth(threads, op.c.size() * depth / 32);
  const int each = wanted > 1 && !op.transpose_a ? bands_for_each(op.c, wanted) : 1;
  std::atomic<int> taken = 0;
  run_team(wanted, [&](const Team& team) {
    // oneDNN's last bits depend on a block's size, so a smaller team still takes the whole team's blocks.
    const int blocks = op.transpose_a ? team.size : wanted * each;
    const int bands = each > 1 ? blocks : row_bands(op.c, blocks);
    for (int block = team.member; block < blocks; block = team.size + taken++) {
      const Range rows = part_of(op.c.rows, block % bands, bands);
      const Range columns = part_of(op.c.width, block / bands, blocks / bands, kLine);
      if (!multiply_block(op, depth, rows, columns)) succeeded = false;
    }
  });
  return succeeded;
}

}  // namespace

void gemm(const GemmOp& op, int threads) {
  require_fp32(op.precision);
  if (op.c.size() == 0) return;
  const Index depth = op.transpose_a ? op.a.rows : op.a.width;
  if (depth == 0) {
    for (Index i = 0; i < op.count && !op.accumulate; ++i) copy({.to = part_of_many(op, i, 1).c}, threads);
    return;
  }
  if (!(op.count > 1 ? multiply_many(op, depth, threads) : multiply_one(op, depth, threads))) {
    fail(Error::Kind::failed, "a {} x {} x {} product failed; the machine may be out of memory", op.c.rows, op.c.width,
         depth);
  }
}

void sum_columns(const ColumnSumOp& op, int threads) {
  const Tensor& matrix = op.matrix;
  if (matrix.type != DType::f32) require_fp32(matrix.type == DType::bf16 ? Precision::bf16 : Precision::fp16);
  run_team(threads_worth(threads, matrix.size() / 4), [&](const Team& team) {
    // Sums of sums keep the rounding error of a tall matrix small.
    constexpr Index kPiece = 1024, kGroup = 128;
    alignas(64) std::array<float, kPiece> partial;
    const RowKernels& kernels = row_kernels();
    const Range mine = team.share(matrix.width, kLine);
    for (Index column = mine.begin; column < mine.end; column += kPiece) {
      const Index count = lesser(kPiece, mine.end - column);
      if (!op.accumulate) std::fill_n(op.sums + column, count, 0.0F);
      for (Index first = 0; first < matrix.rows; first += kGroup) {
        std::fill_n(partial.begin(), count, 0.0F);
        kernels.add_rows(matrix.at<float>(0, first) + column, matrix.row_stride, lesser(kGroup, matrix.rows - first),
                         count, partial.data());
        kernels.add(partial.data(), count, op.sums + column);
      }
    }
  });
}

}  // namespace elman::cpu

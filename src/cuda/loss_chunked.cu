#include <algorithm>
#include <bit>

#include "cuda/launch.h"
#include "cuda/loss_forms.h"
#include "cuda/operations.h"
#include "cuda/pieces.h"
#include "loss/chunked.cuh"

namespace elman::cuda {
namespace {

/// The products want sides that are multiples of 16 bytes, and run fastest on rows that start at a cache line.
constexpr Index kSideMultiple = 8, kStrideMultiple = 64;

Index padded_classes(const LossShape& shape) {
  return round_up(shape.classes, shape.classes > 16 * kStrideMultiple ? kStrideMultiple : kSideMultiple);
}

Index operand_stride(const LossShape& shape) { return round_up(shape.width + kernels::kBiasColumns, kStrideMultiple); }

struct ChunkedWorkspace {
  ChunkedWorkspace(const LossShape& shape, Arena& arena)
      : scaling(arena.take<LossScaling>(1)),
        losses(arena.take<double>(shape.rows)),
        bias_sums(arena.tensor(DType::f32, 1, 1, padded_classes(shape))),
        weight(arena.tensor(storage_type(shape.precision), 1, padded_classes(shape), operand_stride(shape))),
        hidden(arena.tensor(weight.type, 1, shape.chunk_rows, weight.width)),
        logits(arena.tensor(weight.type, 1, shape.chunk_rows, weight.rows)) {}

  LossScaling* scaling;
  double* losses;
  Tensor bias_sums, weight, hidden, logits;
};

kernels::StagedOperand staged(const Tensor& from, const Tensor& to) {
  return {from, rows_aligned(from, 4), to, ceil_div(to.rows, kernels::kStageRowsPerBlock)};
}

void launch_row_kernel(const LossRun& run, kernels::LogitRows rows) {
  constexpr Index kPieceBytes = 16, kPiecesPerThread = 2 * kernels::kRowLoadsInFlight;
  const Index pieces = rows.logits.width * size_of(rows.logits.type) / kPieceBytes;
  const Index room = (run.gpu.shared_bytes - kernels::kRowSummaryBytes) / kPieceBytes;
  // A row that leaves no room for a second block needs threads enough to keep the SM's loads in flight alone.
  const auto threads = static_cast<int>(std::bit_floor(static_cast<unsigned>(std::clamp<Index>(
      2 * pieces > room ? pieces : pieces / kPiecesPerThread, kernels::kWarpLanes, kernels::kMostRowThreads))));
  if (run.op.d_weight) rows.kept_pieces = static_cast<int>(lesser(pieces, room / threads * threads));
  const Precision precision = run.shape.precision;
  launch(precision == Precision::bf16   ? kernels::logits_to_gradients<kernels::Bf16>
         : precision == Precision::fp16 ? kernels::logits_to_gradients<kernels::Fp16>
         : precision == Precision::tf32 ? kernels::logits_to_gradients<kernels::Tf32>
                                        : kernels::logits_to_gradients<kernels::Fp32>,
         {.blocks_x = rows.logits.rows,
          .threads = threads,
          .shared_bytes = kernels::kRowSummaryBytes + rows.kept_pieces * kPieceBytes},
         rows, run.stream);
}

void run_chunk(const LossRun& run, const ChunkedWorkspace& space, Index first, Index rows) {
  const LossOp& op = run.op;
  const Precision precision = run.shape.precision;
  const Index width = run.shape.width;
  const Index depth = round_up(width + (op.bias ? kernels::kBiasColumns : 0), 2 * kSideMultiple);
  const Tensor hidden = space.hidden.row_range(0, rows).column_range(0, depth);
  const Tensor weight = space.weight.column_range(0, depth), logits = space.logits.row_range(0, rows);

  const kernels::Staging staging{.op = op,
                                 .first_row = first,
                                 .hidden = staged(op.hidden.row_range(first, rows), hidden),
                                 .weight = first == 0 ? staged(op.weight, weight) : kernels::StagedOperand{},
                                 .round_to_tf32 = precision == Precision::tf32,
                                 .parts = run.surveys,
                                 .scaling = first == 0 ? space.scaling : nullptr};
  launch(kernels::stage_operands,
         {.blocks_x = 1 + staging.hidden.blocks + staging.weight.blocks,
          .threads = kernels::kStageThreads,
          .shared_bytes = Index{sizeof(RowSurvey)} * kernels::kMostWarps},
         staging, run.stream);
  gemm({.precision = precision, .a = hidden, .b = weight, .transpose_b = true, .c = logits}, run.stream);
  if (rows > 0) {
    launch_row_kernel(
        run, {.op = op, .first_row = first, .logits = logits, .scaling = space.scaling, .losses = space.losses});
  }
  if (!op.d_weight) return;

  if (op.d_bias) sum_columns({logits, space.bias_sums.at<float>(0, 0), first > 0}, run.stream);
  scaled_gemm({.precision = precision,
               .a = logits,
               .b = weight.column_range(0, width),
               .c = op.d_hidden.row_range(first, rows)},
              &space.scaling->factors, run.stream);
  scaled_gemm({.precision = precision,
               .a = logits.column_range(0, run.shape.classes),
               .transpose_a = true,
               .b = hidden.column_range(0, width),
               .c = op.d_weight,
               .accumulate = first > 0},
              &space.scaling->factors, run.stream);
}

}  // namespace

Index default_chunk_rows(const LossShape& shape) {
  // Every chunk reads and writes all of the weights' gradient, so short chunks would cost more than they save.
  constexpr Index kChunkBytes = Index{256} << 20, kFewestRows = 2048, kMostRows = 65536, kRowMultiple = 128;
  const Index row_bytes = (padded_classes(shape) + operand_stride(shape)) * size_of(storage_type(shape.precision));
  const Index most = std::clamp(kChunkBytes / row_bytes / kRowMultiple * kRowMultiple, kFewestRows, kMostRows);
  return shape.rows <= most ? most : round_up(ceil_div(shape.rows, ceil_div(shape.rows, most)), kRowMultiple);
}

void reserve_chunked(const LossShape& shape, Arena& workspace) { ChunkedWorkspace{shape, workspace}; }

LossParts run_chunked(LossRun run) {
  const ChunkedWorkspace space(run.shape, run.workspace);
  const Index rows = run.op.hidden.rows;
  // With no rows there is still one chunk, which clears the gradients.
  for (Index first = 0; first < greater<Index>(rows, 1); first += run.shape.chunk_rows) {
    run_chunk(run, space, first, lesser(run.shape.chunk_rows, rows - first));
  }
  return {space.scaling, space.losses, rows, run.op.d_weight && run.op.d_bias ? space.bias_sums : Tensor{}};
}

}  // namespace elman::cuda

#pragma once

// Several CopyOps in one launch.

#include <ptx.cuh>

#include "core/ops.h"
#include "pieces.cuh"

namespace elman::kernels {

inline constexpr int kCopyThreads = 128;
inline constexpr int kCopyPiecesPerThread = 4;

struct CopyJob {
  CopyOp op;  ///< An absent input is the default Tensor, which contains nothing.
  Walk walk;  ///< Over `op.to`, with all its groups' columns side by side, by a block's worth of pieces.
};

struct CopyBatch {
  static constexpr int kMostJobs = 13;
  int end_blocks[kMostJobs] = {};  ///< Job j has the blocks from end_blocks[j - 1] up to end_blocks[j].
  int pieces[kMostJobs] = {};
  CopyJob jobs[kMostJobs];
};
static_assert(sizeof(CopyBatch) <= 4096, "the most that every GPU takes as a kernel's parameter");

/// One column's keep factor. It is picked by way of bits: for sm_100 and later, nvcc turns any choice among the four
/// into an index into local memory.
ELMAN_DEVICE float factor_of(const KeepFactors& keep, Index column) {
  Word kept = 0;
  float factor = 0;
  ELMAN_UNROLL
  for (int i = 0; i < 4; ++i) {
    kept |= Word{keep.of[i] != 0} << i;
    factor = fmaxf(factor, keep.of[i]);
  }
  return (kept >> (column & 3) & 1) != 0 ? factor : 0;
}

/// A position in one of a copy's groups.
struct GroupPosition : Position {
  int group = 0;
};

template <bool kRearranges>
ELMAN_DEVICE GroupPosition in_group(const CopyOp& op, const Position& at) {
  if (!kRearranges || op.groups.count == 1) return {at};
  const Word group = static_cast<Word>(at.column) / static_cast<Word>(op.to.width);
  return {{at.step, at.row, at.column - group * op.to.width}, static_cast<int>(group)};
}

template <int kCount>
ELMAN_DEVICE void apply_dropout(const CopyOp& op, RandomState random, const GroupPosition& at,
                                float (&values)[kCount]) {
  ELMAN_UNROLL
  for (int first = 0; first < kCount; first += 4) {
    const KeepFactors keep = keep_factors(of_group(op.dropout, at.group), random, op.first_step + at.step,
                                          op.first_row + at.row, (at.column + first) >> 2);
    ELMAN_UNROLL
    for (int i = 0; i < lesser(kCount, 4); ++i) {
      const float factor = kCount == 1 ? factor_of(keep, at.column) : keep.of[i];
      values[first + i] = factor == 0 ? 0 : values[first + i] * factor;
    }
  }
}

/// What a piece that is not padding becomes. `at` is its place in the caller's batch.
template <int kCount>
ELMAN_DEVICE void combine(const CopyOp& op, RandomState random, const GroupPosition& at, const Piece<kCount>& from,
                          const Piece<kCount>& addend, float (&values)[kCount]) {
  if (op.from) {
    widen(from, op.from.type, values);
  } else {
    ELMAN_UNROLL
    for (float& value : values) value = op.fill;
  }
  if (op.addend) add_piece(addend, op.addend.type, values);
  if (op.dropout.probability > 0) apply_dropout(op, random, at, values);
  if (op.round_to_tf32) {
    ELMAN_UNROLL
    for (float& value : values) value = ptx::round_to_tf32(value);
  }
}

/// Where an element of the copy lies in the views of one side.
template <bool kRearranges>
ELMAN_DEVICE Position placed(const CopyOp& op, CopySide side, const GroupPosition& at) {
  if (!kRearranges) return {at.step, at.row, at.column};
  const int pitch = side == CopySide::from ? op.groups.from_pitch : op.groups.to_pitch;
  return {at.step, op.place_of(side, at.step, at.row), at.column + at.group * pitch};
}

/// A thread starts all its loads before it uses any, lengths included, so a block waits for memory once. Only a copy
/// that rearranges must first learn where its rows are, and whether they are there at all.
template <int kCount, bool kRearranges>
ELMAN_DEVICE void copy_tile(const CopyJob& job, int tile) {
  const CopyOp& op = job.op;
  const Position start =
      job.walk.position_of((Index{tile} * kCopyThreads * kCopyPiecesPerThread + ptx::thread_index()) * kCount);
  const RandomState random = op.dropout.probability > 0 ? *op.dropout.random : RandomState{};

  Piece<kCount> from[kCopyPiecesPerThread], addend[kCopyPiecesPerThread];
  std::int32_t lengths[kCopyPiecesPerThread] = {};
  Position walked = start;
  ELMAN_UNROLL
  for (int p = 0; p < kCopyPiecesPerThread; ++p, job.walk.advance(walked)) {
    const GroupPosition at = in_group<kRearranges>(op, walked);
    if (at.step >= op.to.steps) break;
    if (op.lengths) lengths[p] = op.lengths[at.row];
    if (kRearranges && op.lengths && op.first_step + at.step >= lengths[p]) continue;
    if (contains(op.from, at) && at.group < op.groups.from_count)
      from[p] = load_piece<kCount>(op.from, placed<kRearranges>(op, CopySide::from, at));
    if (op.addend && contains(op.addend, at)) {
      addend[p] = load_piece<kCount>(op.addend, placed<kRearranges>(op, CopySide::to, at));
    }
  }

  walked = start;
  ELMAN_UNROLL
  for (int p = 0; p < kCopyPiecesPerThread; ++p, job.walk.advance(walked)) {
    const GroupPosition at = in_group<kRearranges>(op, walked);
    if (at.step >= op.to.steps) break;
    float values[kCount] = {};
    if (!op.lengths || op.first_step + at.step < lengths[p]) {
      combine(op, random, {{at.step, kRearranges ? op.callers_row(at.row) : at.row, at.column}, at.group}, from[p],
              addend[p], values);
    } else if (kRearranges && !op.writes_padding()) {
      continue;
    }
    store_piece(op.to, placed<kRearranges>(op, CopySide::to, at), values);
  }
}

inline constexpr int kSquareSide = kWarpLanes, kSquarePitch = kSquareSide + 1;
inline constexpr int kSquareBytes = kSquareSide * kSquarePitch * 4;

/// A block turns one square of the matrix over, by way of kSquareBytes of shared memory.
ELMAN_DEVICE void transpose_square(const CopyOp& op, int square) {
  constexpr int kLinesAtOnce = kCopyThreads / kSquareSide, kLines = kSquareSide / kLinesAtOnce;
  const int across = static_cast<int>(ceil_div(op.from.width, kSquareSide));
  const Index first_row = Index{square / across} * kSquareSide, first_column = Index{square % across} * kSquareSide;
  Piece<1> loaded[kLines];
  ELMAN_UNROLL
  for (int i = 0; i < kLines; ++i) {
    const Position at{0, first_row + thread_warp() + i * kLinesAtOnce, first_column + thread_lane()};
    if (contains(op.from, at)) loaded[i] = load_piece<1>(op.from, at);
  }
  auto* shared = reinterpret_cast<Words<1>*>(ptx::shared_memory());
  ELMAN_UNROLL
  for (int i = 0; i < kLines; ++i)
    shared[(thread_warp() + i * kLinesAtOnce) * kSquarePitch + thread_lane()] = loaded[i].bits;
  ptx::sync_block();
  ELMAN_NO_UNROLL
  for (int line = thread_warp(); line < kSquareSide; line += kLinesAtOnce) {
    float value[1];
    widen(Piece<1>{shared[thread_lane() * kSquarePitch + line]}, op.from.type, value);
    const Position at{0, first_column + line, first_row + thread_lane()};
    if (contains(op.to, at)) store_piece(op.to, at, value);
  }
}

template <bool kRearranges>
ELMAN_DEVICE void copy_part_of(const CopyBatch& batch) {
  int index = 0, first_block = 0;
  while (ptx::block_x() >= batch.end_blocks[index]) first_block = batch.end_blocks[index++];
  const CopyJob& job = batch.jobs[index];
  const int tile = ptx::block_x() - first_block;
  if (job.op.transposes) {
    transpose_square(job.op, tile);
  } else if (batch.pieces[index] == 8) {
    copy_tile<8, kRearranges>(job, tile);
  } else if (batch.pieces[index] == 4) {
    copy_tile<4, kRearranges>(job, tile);
  } else {
    copy_tile<1, kRearranges>(job, tile);
  }
}

ELMAN_KERNEL(kCopyThreads, 5) copy_tensors(ELMAN_PARAMETER CopyBatch batch) { copy_part_of<false>(batch); }
/// For a batch in which some copy has an order, step starts or groups.
ELMAN_KERNEL(kCopyThreads, 4) rearrange_tensors(ELMAN_PARAMETER CopyBatch batch) { copy_part_of<true>(batch); }

}  // namespace elman::kernels

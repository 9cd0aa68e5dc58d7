#pragma once

// Rows of a table, picked by number.

#include <ptx.cuh>

#include "core/ops.h"
#include "pieces.cuh"

namespace elman::kernels {

inline constexpr int kGatherThreads = 256;
inline constexpr int kGatherPiecesPerThread = 4;

struct Gather {
  EmbeddingOp op;
  Walk walk;  ///< Over `op.vectors`, by a block's worth of pieces.
};

template <int kCount>
ELMAN_KERNEL(kGatherThreads, 4)
gather_rows(ELMAN_PARAMETER Gather p) {
  const EmbeddingOp& op = p.op;
  Position at[kGatherPiecesPerThread];
  at[0] = p.walk.position_of((Index{ptx::block_x()} * kGatherThreads * kGatherPiecesPerThread + ptx::thread_index()) *
                             kCount);
  std::int32_t tokens[kGatherPiecesPerThread];
  ELMAN_UNROLL
  for (int i = 0; i < kGatherPiecesPerThread; ++i) {
    if (i > 0) p.walk.advance(at[i] = at[i - 1]);
    tokens[i] = at[i].step == 0 ? op.tokens[at[i].row] : -1;
  }
  Piece<kCount> pieces[kGatherPiecesPerThread];
  ELMAN_UNROLL
  for (int i = 0; i < kGatherPiecesPerThread; ++i) {
    if (tokens[i] >= 0 && tokens[i] < op.table.rows)
      pieces[i] = load_piece<kCount>(op.table, {0, tokens[i], at[i].column});
  }
  ELMAN_UNROLL
  for (int i = 0; i < kGatherPiecesPerThread; ++i) {
    if (at[i].step > 0) break;
    float values[kCount];
    widen(pieces[i], op.table.type, values);
    store_piece(op.vectors, {0, at[i].row, at[i].column}, values);
    if (tokens[i] >= op.table.rows && at[i].column == 0 && op.status) ptx::atomic_or(op.status, kBadToken);
  }
}

}  // namespace elman::kernels

#pragma once

#include "formats.cuh"
#include "recurrent/arguments.h"

namespace elman::kernels {

inline constexpr int kTransposeSide = 32, kTransposeThreads = 256;
inline constexpr int kTransposePitch = kTransposeSide + 1;
inline constexpr int kTransposeSharedBytes = kTransposeSide * kTransposePitch * 4;

/// A block turns one square over.
template <class Element>
ELMAN_KERNEL(kTransposeThreads, 1)
transpose(ELMAN_PARAMETER TransposeArguments arguments) {
  constexpr int kLinesAtOnce = kTransposeThreads / kTransposeSide;
  auto* square = static_cast<Word*>(static_cast<void*>(ptx::shared_memory()));
  const Index first_row = Index{ptx::block_x()} * kTransposeSide, first_column = Index{ptx::block_y()} * kTransposeSide;
  const int along = ptx::thread_index() % kTransposeSide, first_line = ptx::thread_index() / kTransposeSide;
  const Element* from = static_cast<const Element*>(arguments.from) + first_row * arguments.columns + first_column;
  Element* to = static_cast<Element*>(arguments.to) + first_column * arguments.rows + first_row;
  ELMAN_UNROLL
  for (int i = 0; i < kTransposeSide; i += kLinesAtOnce) {
    square[(first_line + i) * kTransposePitch + along] = from[(first_line + i) * arguments.columns + along];
  }
  ptx::sync_block();
  ELMAN_UNROLL
  for (int i = 0; i < kTransposeSide; i += kLinesAtOnce) {
    to[(first_line + i) * arguments.rows + along] =
        static_cast<Element>(square[along * kTransposePitch + first_line + i]);
  }
}

}  // namespace elman::kernels

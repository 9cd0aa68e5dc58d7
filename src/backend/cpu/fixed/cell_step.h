#pragma once

// The part of a fixed stack's step that depends on the cell.
//
// The columns of U and W lie in panels of kPanelUnits units. A panel has its units of the first gate, then of the
// second, and so on. The last one has only the units that are left, so a product computes no padding between gates.

#include "backend/cpu/fixed/matrix.h"

namespace elman::cpu {

inline constexpr Index kPanelUnits = kGroupColumns;

/// Every row is read and written in whole lines, and what lands past the last unit is never used.
struct CellStepOp {
  std::span<const Index> rows;  ///< Of the batch.
  Range units;                  ///< Whole panels.
  /// U x and W h, with a row for each of `rows`, which has a spare line at its end.
  const float *from_input = nullptr, *from_state = nullptr;
  Index sum_stride = 0;
  Index stride = 0;                 ///< H in whole lines: from row to row of all that follows.
  const float* bias = nullptr;      ///< A row for each pre-activation, as in LayerWeights.
  const float* last_h = nullptr;    ///< Read if the cell carries h.
  float* states[kMostStates] = {};  ///< A row for each of the batch. h is only written, and the others are updated.
};

using CellStep = void (*)(const CellStepOp&);

/// For the instruction set in use. cell_loops.cpp.in defines this for each cell. A cell's other forms get null.
template <class Type>
CellStep cell_step_of();

}  // namespace elman::cpu

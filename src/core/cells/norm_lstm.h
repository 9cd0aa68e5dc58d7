#pragma once

#include "core/cells/clipped_lstm.h"
#include "core/cells/normalised.h"

namespace elman::cells {

/// The layer-normalised LSTM, which can clip its c too.
struct NormLstm {
  static constexpr CellDescription kDescription = normalised(ClippedLstm::kDescription, "norm_lstm");

  template <class Math>
  using Arithmetic = NormalisedArithmetic<ClippedLstm, Math>;
};

}  // namespace elman::cells

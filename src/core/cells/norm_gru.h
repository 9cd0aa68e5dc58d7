#pragma once

#include "core/cells/gru.h"
#include "core/cells/normalised.h"

namespace elman::cells {

/// The layer-normalised GRU.
struct NormGru {
  static constexpr CellDescription kDescription = normalised(Gru::kDescription, "norm_gru");

  template <class Math>
  using Arithmetic = NormalisedArithmetic<Gru, Math>;
};

}  // namespace elman::cells

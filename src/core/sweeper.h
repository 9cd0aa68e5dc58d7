#pragma once

#include "core/fold.h"

namespace elman {

/// A second base of a Backend that can take a whole sweep of parallel time as one operation, with no leg copied.
class Sweeper {
 public:
  virtual ~Sweeper() = default;

  /// Whether that is the faster way for this fold. The results have the same bits either way.
  virtual bool sweeps_in_place(const LayerPlan& leg, const Fold& fold) const = 0;

  /// Takes the running rows through all legs, and settles `borders` at its stage after each. `op` is for a leg of the
  /// folded batch, except that its sequences are those of the whole recurrence.
  virtual void sweep(const LayerPlan& leg, const LayerForwardOp& op, const BorderOp& borders) = 0;
  virtual void sweep(const LayerPlan& leg, const LayerBackwardOp& op, const BorderOp& borders) = 0;
};

}  // namespace elman

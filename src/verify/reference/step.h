#pragma once

// One step of one group of units, and its derivative.

#include <optional>

#include "verify/reference/cells.h"
#include "verify/reference/norm.h"

namespace elman::reference {

/// One direction of one layer in PyTorch's shapes, or its gradients. All but weight_hh are optional. Without weight_ih,
/// the layer's input is U x + b itself.
struct SublayerWeights {
  Array weight_ih, weight_hh, bias_ih, bias_hh, weight_hr, unit_parameters;
};

/// A group's own values in each of the states that the cell has, or their gradients.
using States = std::vector<std::span<double>>;

/// Making one takes the step. The weights are the group's alone.
class GroupStep {
 public:
  /// `fed` is what W multiplies. The states are updated.
  GroupStep(const Equations& cell, const SublayerWeights& weights, double clip, Vector x, Vector fed,
            const States& states);

  struct Gradients {
    Vector x, fed;
  };
  /// Takes `d_states` back, less what flows through W. `outputs` are for Equations::backward, or empty for its own.
  Gradients backward(const SublayerWeights& weights, std::span<const double> outputs, const States& d_states,
                     SublayerWeights& d_weights) const;

 private:
  /// So many parts of the unit parameters, or of their gradient.
  template <class Weights>
  auto parameters(Weights& weights, Index first, Index count) const {
    return std::span(weights.unit_parameters.values).subspan(first * hidden_, count * hidden_);
  }

  const Equations* cell_;
  Index hidden_;
  Vector x_, fed_;
  std::optional<Norm> input_norm_, state_norm_, c_norm_;
  std::vector<UnitInput> units_;
  std::vector<UnitState> next_;
  Vector normalised_c_, unprojected_;
};

}  // namespace elman::reference

#include "verify/reference/step.h"

#include <algorithm>
#include <utility>

namespace elman::reference {
namespace {

void add_if_present(const Array& bias, Vector& sums) {
  if (!bias.empty()) add(bias.values, sums);
}

}  // namespace

GroupStep::GroupStep(const Equations& cell, const SublayerWeights& weights, double clip, Vector x, Vector fed,
                     const States& states)
    : cell_(&cell), hidden_(weights.weight_hh.rows / cell.gates), x_(std::move(x)), fed_(std::move(fed)) {
  const Index gates = cell.gates;
  const bool has_u = !weights.weight_ih.empty(), projects = !weights.weight_hr.empty();
  Vector from_input = has_u ? affine(weights.weight_ih, x_) : x_, from_state = affine(weights.weight_hh, fed_);
  if (cell.normalises && has_u) input_norm_.emplace(from_input, parameters(weights, 0, gates));
  if (cell.normalises) state_norm_.emplace(from_state, parameters(weights, gates, gates));
  add_if_present(weights.bias_ih, from_input);
  add_if_present(weights.bias_hh, from_state);

  for (Index j = 0; j < hidden_; ++j) {
    UnitInput& unit = units_.emplace_back(UnitInput{.clip = clip});
    for (Index gate = 0; gate < gates; ++gate) {
      unit.from_input[gate] = from_input[gate * hidden_ + j];
      unit.from_state[gate] = from_state[gate * hidden_ + j];
    }
    for (Index i = 0; i < std::ssize(cell.curves) - gates; ++i) unit.parameters[i] = parameters(weights, i, 1)[j];
    // A projected h belongs to no one unit.
    for (std::size_t which = projects ? 1 : 0; which < states.size(); ++which) unit.last[which] = states[which][j];
    const UnitState& next = next_.emplace_back(cell.forward(unit));
    unprojected_.push_back(next[0]);
    for (std::size_t which = 1; which < states.size(); ++which) states[which][j] = next[which];
  }
  if (cell.normalises_c()) {
    normalised_c_.assign(states[1].begin(), states[1].end());
    c_norm_.emplace(normalised_c_, parameters(weights, 2 * gates, 1));
    add(parameters(weights, 2 * gates + 1, 1), normalised_c_);
    for (Index j = 0; j < hidden_; ++j) unprojected_[j] *= std::tanh(normalised_c_[j]);
  }
  std::ranges::copy(projects ? affine(weights.weight_hr, unprojected_) : unprojected_, states[0].begin());
}

GroupStep::Gradients GroupStep::backward(const SublayerWeights& weights, std::span<const double> outputs,
                                         const States& d_states, SublayerWeights& d_weights) const {
  const Index gates = cell_->gates;
  const bool has_u = !weights.weight_ih.empty(), projects = !weights.weight_hr.empty();
  Vector d_unprojected(d_states[0].begin(), d_states[0].end());
  if (projects) {
    add_outer_product(d_states[0], unprojected_, d_weights.weight_hr);
    d_unprojected = transposed_product(weights.weight_hr, d_states[0]);
  }
  std::ranges::fill(d_states[0], 0);
  if (c_norm_) {
    Vector d_c(hidden_);
    for (Index j = 0; j < hidden_; ++j) {
      d_c[j] = d_unprojected[j] * next_[j][0] / std::pow(std::cosh(normalised_c_[j]), 2);
      d_unprojected[j] *= std::tanh(normalised_c_[j]);
    }
    add(d_c, parameters(d_weights, 2 * gates + 1, 1));
    c_norm_->backward(d_c, parameters(d_weights, 2 * gates, 1));
    add(d_c, d_states[1]);
  }

  Vector d_from_input(gates * hidden_), d_from_state(gates * hidden_);
  for (Index j = 0; j < hidden_; ++j) {
    UnitState d_next{d_unprojected[j]};
    for (std::size_t which = 1; which < d_states.size(); ++which) d_next[which] = d_states[which][j];
    const double output = outputs.empty() ? next_[j][cell_->clips ? 1 : 0] : outputs[j];
    const UnitInput d_unit = cell_->backward(units_[j], output, d_next);
    for (Index gate = 0; gate < gates; ++gate) {
      d_from_input[gate * hidden_ + j] = d_unit.from_input[gate];
      d_from_state[gate * hidden_ + j] = d_unit.from_state[gate];
    }
    for (Index i = 0; i < std::ssize(cell_->curves) - gates; ++i)
      parameters(d_weights, i, 1)[j] += d_unit.parameters[i];
    for (std::size_t which = projects ? 1 : 0; which < d_states.size(); ++which)
      d_states[which][j] = d_unit.last[which];
  }

  add(d_from_input, d_weights.bias_ih.values);
  add(d_from_state, d_weights.bias_hh.values);
  if (input_norm_) input_norm_->backward(d_from_input, parameters(d_weights, 0, gates));
  if (state_norm_) state_norm_->backward(d_from_state, parameters(d_weights, gates, gates));
  if (has_u) add_outer_product(d_from_input, x_, d_weights.weight_ih);
  add_outer_product(d_from_state, fed_, d_weights.weight_hh);
  return {has_u ? transposed_product(weights.weight_ih, d_from_input) : d_from_input,
          transposed_product(weights.weight_hh, d_from_state)};
}

}  // namespace elman::reference

#include "verify/reference/stack.h"

#include <algorithm>
#include <utility>

namespace elman::reference {
namespace {

constexpr std::array kWeights{&SublayerWeights::weight_ih, &SublayerWeights::weight_hh,
                              &SublayerWeights::bias_ih,   &SublayerWeights::bias_hh,
                              &SublayerWeights::weight_hr, &SublayerWeights::unit_parameters};

Array or_zeros(const Array& array, Index steps, Index rows, Index width) {
  return array.empty() ? Array::zeros(steps, rows, width) : array;
}

Vector copy_of(std::span<const double> values) { return {values.begin(), values.end()}; }

Vector times(Vector values, std::span<const double> factors) {
  for (std::size_t i = 0; i < values.size(); ++i) values[i] *= factors[i];
  return values;
}

/// One of so many equal runs.
template <class Values>
Values part_of(Values values, Index part, Index parts) {
  return values.subspan(part * values.size() / parts, values.size() / parts);
}

void clear(const States& states) {
  for (const std::span<double> values : states) std::ranges::fill(values, 0);
}

SublayerWeights weights_of_group(const SublayerWeights& all, Index group, Index groups) {
  SublayerWeights own;
  for (const auto member : kWeights) {
    const Array& whole = all.*member;
    const bool is_matrix = whole.rows > 1;
    own.*member = {whole.steps, is_matrix ? whole.rows / groups : whole.rows,
                   is_matrix ? whole.width : whole.width / groups,
                   copy_of(part_of(std::span(whole.values), group, groups))};
  }
  return own;
}

SublayerWeights zeros_like(SublayerWeights weights) {
  for (const auto member : kWeights) weights.*member = Array::zeros_like(weights.*member);
  return weights;
}

}  // namespace

template <class Visit>
void Stack::each_track(Index layer, const Visit& visit) const {
  for (Index direction = 0; direction < input_.directions; ++direction) {
    const Index sublayer = layer * input_.directions + direction;
    for (Index row = 0; row < input_.x.rows; ++row) {
      for (Index group = 0; group < input_.groups; ++group) {
        visit(Track{layer, direction, row, group, sublayer, sublayer * input_.x.rows + row});
      }
    }
  }
}

template <class Values>
Values Stack::of_group(const Track& track, Values values) const {
  return part_of(values, track.group, input_.groups);
}

template <class Values>
Values Stack::of_output(const Track& track, Values values) const {
  return of_group(track, part_of(values, track.direction, input_.directions));
}

template <class Values>
Values Stack::of_input(const Track& track, Values values) const {
  return input_.weights[track.sublayer].weight_ih.empty() ? of_output(track, values) : values;
}

States Stack::states_of(const Track& track, State& state) const {
  States states;
  for (Array& array : state) {
    if (array.width > 0) states.push_back(of_group(track, array.at(track.sublayer, track.row)));
  }
  return states;
}

/// Adds one step of those of `stepwise` that are present.
void Stack::add_step(const Track& track, const State& stepwise, Index time, const States& states) const {
  for (std::size_t which = 0; which < states.size(); ++which) {
    if (!stepwise[which].empty()) add(of_group(track, stepwise[which].at(time, track.stepwise_row)), states[which]);
  }
}

Vector Stack::dropped(const Track& track, Vector h) const {
  if (input_.recurrent_masks.empty()) return h;
  return times(std::move(h), of_group(track, input_.recurrent_masks.at(track.sublayer, track.row)));
}

Stack::Stack(StackInput input)
    : input_(std::move(input)),
      equations_(&equations_of(input_.cell)),
      layers_(std::ssize(input_.weights) / input_.directions),
      width_(input_.weights.front().weight_hh.width * input_.groups),
      hidden_(input_.weights.front().weight_hh.rows / equations_->gates) {
  const Index sublayers = std::ssize(input_.weights), rows = input_.x.rows;
  outputs_.assign(layers_, Array::zeros(input_.x.steps, rows, input_.directions * width_));
  for (std::size_t which = 0; which < equations_->states.size(); ++which) {
    final_[which] = or_zeros(input_.initial[which], sublayers, rows, which == 0 ? width_ : hidden_);
    if (which > 0) step_states_[which] = Array::zeros(input_.x.steps, sublayers * rows, hidden_);
  }
  for (const SublayerWeights& weights : input_.weights) {
    for (Index group = 0; group < input_.groups; ++group) {
      group_weights_.push_back(weights_of_group(weights, group, input_.groups));
    }
  }
  steps_.resize(sublayers * rows * input_.groups);
  for (Index layer = 0; layer < layers_; ++layer)
    each_track(layer, [this](const Track& track) { forward_track(track); });
}

std::vector<Stack::Step> Stack::plan_steps(const Track& track) const {
  const Index length = input_.lengths.empty() ? input_.x.steps : input_.lengths[track.row];
  const bool reverse = track.direction == 1 || (!input_.reversed.empty() && input_.reversed[track.layer]);
  std::vector<Step> steps(length);
  for (Index time = 0; time < length; ++time) {
    steps[time].time = time;
    if (input_.resets.empty() || input_.resets[time * input_.x.rows + track.row] == 0) continue;
    // A segment starts here. Going the other way, the one before it starts at its last step.
    if (!reverse) steps[time].starts_segment = true;
    if (reverse && time > 0) steps[time - 1].starts_segment = true;
  }
  if (reverse) std::reverse(steps.begin(), steps.end());
  return steps;
}

Vector Stack::layer_input(const Track& track, Index time) const {
  if (track.layer == 0) return copy_of(of_input(track, input_.x.at(time, track.row)));
  const Vector below = copy_of(outputs_[track.layer - 1].at(time, track.row));
  return input_.output_masks.empty() ? below : times(below, input_.output_masks[track.layer - 1].at(time, track.row));
}

void Stack::forward_track(const Track& track) {
  const SublayerWeights& weights = group_weights_[track.sublayer * input_.groups + track.group];
  const States states = states_of(track, final_);
  const double clip = input_.cell_clip > 0 ? input_.cell_clip : UnitInput{}.clip;
  for (Step& step : steps_[track.stepwise_row * input_.groups + track.group] = plan_steps(track)) {
    if (step.starts_segment) {
      clear(states);
      add_step(track, input_.reset_states, step.time, states);
    }
    step.taken = std::make_shared<GroupStep>(*equations_, weights, clip, layer_input(track, step.time),
                                             dropped(track, copy_of(states[0])), states);
    std::ranges::copy(states[0], of_output(track, outputs_[track.layer].at(step.time, track.row)).begin());
    for (std::size_t which = 1; which < states.size(); ++which) {
      std::ranges::copy(states[which], of_group(track, step_states_[which].at(step.time, track.stepwise_row)).begin());
    }
  }
}

/// What the tracks of a backward pass share. The arrays are those of the layer at hand.
struct Stack::Backward {
  const State& d_step_states;
  const Array& c_under_test;
  const Array* output_under_test = nullptr;
  Array d_output, d_input;
  StackGradients gradients;
  std::vector<SublayerWeights> d_group_weights;
};

StackGradients Stack::backward(const Array& d_y, const State& d_final, const std::vector<Array>& outputs_under_test,
                               const State& d_step_states, const Array& c_under_test) const {
  const Index steps = input_.x.steps, rows = input_.x.rows;
  Backward pass{
      .d_step_states = d_step_states, .c_under_test = c_under_test, .d_output = or_zeros(d_y, steps, rows, y().width)};
  // The states' gradients start as those of the final states, and each track takes its own back to the beginning.
  StackGradients& gradients = pass.gradients;
  for (std::size_t which = 0; which < equations_->states.size(); ++which) {
    gradients.initial[which] = or_zeros(d_final[which], final_[which].steps, rows, final_[which].width);
    gradients.reset_states[which] = Array::zeros(steps, final_[which].steps * rows, final_[which].width);
  }
  for (const SublayerWeights& weights : group_weights_) pass.d_group_weights.push_back(zeros_like(weights));
  for (Index layer = layers_ - 1; layer >= 0; --layer) {
    if (equations_->switches() && !outputs_under_test.empty()) pass.output_under_test = &outputs_under_test[layer];
    pass.d_input = Array::zeros(steps, rows, layer == 0 ? input_.x.width : y().width);
    each_track(layer, [&](const Track& track) { backward_track(track, pass); });
    if (layer > 0 && !input_.output_masks.empty()) {
      pass.d_input.values = times(pass.d_input.values, input_.output_masks[layer - 1].values);
    }
    std::swap(pass.d_output, pass.d_input);
  }
  gradients.x = std::move(pass.d_output);
  for (const SublayerWeights& weights : input_.weights) gradients.weights.push_back(zeros_like(weights));
  for (Index index = 0; index < std::ssize(pass.d_group_weights); ++index) {
    for (const auto member : kWeights) {
      const std::span whole((gradients.weights[index / input_.groups].*member).values);
      add((pass.d_group_weights[index].*member).values, part_of(whole, index % input_.groups, input_.groups));
    }
  }
  return std::move(gradients);
}

void Stack::backward_track(const Track& track, Backward& pass) const {
  const Index own = track.sublayer * input_.groups + track.group;
  const States d_states = states_of(track, pass.gradients.initial);
  const std::vector<Step>& steps = steps_[track.stepwise_row * input_.groups + track.group];
  for (auto step = steps.rbegin(); step != steps.rend(); ++step) {
    add(of_output(track, pass.d_output.at(step->time, track.row)), d_states[0]);
    add_step(track, pass.d_step_states, step->time, d_states);
    std::span<const double> under_test;
    if (pass.output_under_test) under_test = of_output(track, pass.output_under_test->at(step->time, track.row));
    if (!pass.c_under_test.empty()) under_test = of_group(track, pass.c_under_test.at(step->time, track.stepwise_row));
    const auto [d_x, d_fed] =
        step->taken->backward(group_weights_[own], under_test, d_states, pass.d_group_weights[own]);
    add(d_x, of_input(track, pass.d_input.at(step->time, track.row)));
    add(dropped(track, d_fed), d_states[0]);
    if (!step->starts_segment) continue;
    for (std::size_t which = 0; which < d_states.size(); ++which) {
      std::ranges::copy(d_states[which],
                        of_group(track, pass.gradients.reset_states[which].at(step->time, track.stepwise_row)).begin());
    }
    clear(d_states);
  }
}

}  // namespace elman::reference

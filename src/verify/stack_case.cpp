#include "verify/stack_case.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "verify/stack_runner.h"

namespace elman::check {
namespace {

using reference::Array;

template <class Sequence, class Visit>
void for_each_padded_row(Sequence& sequence, const std::vector<std::int32_t>& lengths, const Visit& visit) {
  for (Index row = 0; row < lesser(std::ssize(lengths), sequence.rows); ++row) {
    for (Index step = greater(lengths[row], 0); step < sequence.steps; ++step) visit(sequence.at(step, row));
  }
}

std::vector<std::int32_t> random_lengths(SeededRandom& random, Index steps, Index batch) {
  std::vector<std::int32_t> lengths(batch);
  for (std::int32_t& length : lengths)
    length = static_cast<std::int32_t>(steps - random.below(greater(steps, Index{1})));
  if (batch >= 3) {
    lengths[0] = 0;
    lengths[1] = static_cast<std::int32_t>(steps);
  }
  random.shuffle(std::span(lengths));
  return lengths;
}

/// Calls `visit(value)` for the rows of a weight or bias, or of its gradient, that belong to a gate. The unit
/// parameters count on from the last.
template <class Values, class Visit>
void each_of_gate(Values& values, const StackDescription& description, int gate, const Visit& visit) {
  const reference::Equations& cell = reference::equations_of(description.cell);
  const Index parts = gate < cell.gates ? cell.gates : cell.unit_parameters();
  const Index count = std::ssize(values) / (description.groups * parts),
              own = gate < cell.gates ? gate : gate - cell.gates;
  for (Index i = 0; i < std::ssize(values); ++i) {
    if (i / count % parts == own) visit(values[i]);
  }
}

reference::Vector of_gate(const Array& array, const StackDescription& description, int gate) {
  reference::Vector values;
  each_of_gate(array.values, description, gate, [&](double value) { values.push_back(value); });
  return values;
}

/// What a saturated case makes of a random output gradient.
double gradient_for(const StackCase& stack_case, double drawn) {
  if (!stack_case.saturation) return drawn;
  // A saturated tanh's slopes differ so much that one unit's sum can be all of its bias's gradient. If that sum cancels
  // by chance, its relative error says nothing of the kernel, so its terms are given one sign.
  const bool is_tanh = reference::equations_of(stack_case.description.cell).curves.at(stack_case.saturation->gate) ==
                       reference::Curve::tanh;
  // fp16 cannot hold the gradient behind a saturated gate unless the loss is scaled, as every trainer scales it.
  const double loss_scale = stack_case.description.precision == Precision::fp16 ? 512 : 1;
  return loss_scale * (is_tanh ? std::abs(drawn) : drawn);
}

reference::SublayerWeights random_weights(SeededRandom& random, const StackCase& stack_case, int layer) {
  const StackDescription& description = stack_case.description;
  reference::SublayerWeights weights;
  const auto shapes = weight_shapes(description, layer);
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    const WeightShape& shape = shapes.at(i);
    if (!shape.exists()) continue;
    weights.*kWeightMembers.at(i).array =
        uniform_array(random, stack_case.weight_type, 1, shape.rows, shape.width, random_weight_bound(shape));
  }
  const reference::Equations& cell = reference::equations_of(description.cell);
  const auto add_to_bias = [&](int gate, double offset) {
    Array& bias = gate >= cell.gates        ? weights.unit_parameters
                  : weights.bias_ih.empty() ? weights.bias_hh
                                            : weights.bias_ih;
    each_of_gate(bias.values, description, gate, [offset](double& value) { value += offset; });
  };
  // A norm makes W h as large as its gains, whatever W is. So it is these that must keep rounding errors from growing.
  for (int part = 0; cell.normalises && part < cell.unit_parameters(); ++part) {
    const double size = part / cell.gates == 1 ? 0.125 : 0.5;
    each_of_gate(weights.unit_parameters.values, description, cell.gates + part,
                 [size](double& value) { value *= size; });
  }
  if (const auto& held = stack_case.saturation) {
    add_to_bias(held->gate, held->offset);
    if (held->balanced && cell.memory && cell.memory->balancing_gate)
      add_to_bias(*cell.memory->balancing_gate, -held->offset);
  }
  return weights;
}

void draw_masks(const StackDescription& description, RandomState state, reference::StackInput& input) {
  const Index steps = input.x.steps, rows = input.x.rows, width = description.output();
  const auto draw_mask = [&](const Dropout& dropout, Index step, Index row, std::span<double> factors) {
    for (Index i = 0; i < width; ++i) {
      const Index units = width / description.groups, unit = i % units;
      factors[i] = keep_factors(of_group(dropout, i / units), state, step, row, unit / 4).of[unit % 4];
    }
  };
  input.recurrent_masks = Array::zeros(std::ssize(input.weights), rows, width);
  input.output_masks.assign(description.layers - 1, Array::zeros(steps, rows, input.directions * width));
  for (int sublayer = 0; sublayer < std::ssize(input.weights); ++sublayer) {
    const int layer = sublayer / input.directions, direction = sublayer % input.directions;
    const Dropout recurrent{description.recurrent_dropout, nullptr, recurrent_dropout_site(layer, direction)};
    const Dropout upward{description.dropout, nullptr, output_dropout_site(layer, direction)};
    for (Index row = 0; row < rows; ++row) {
      draw_mask(recurrent, 0, row, input.recurrent_masks.at(sublayer, row));
      for (Index step = 0; step < steps && layer + 1 < description.layers; ++step) {
        draw_mask(upward, step, row, input.output_masks[layer].at(step, row).subspan(direction * width, width));
      }
    }
  }
}

/// The states to reset to and the step states' gradients, with NaN wherever they must not be used.
void draw_stepwise_data(SeededRandom& random, const StackCase& stack_case, StackData& data) {
  const StackDescription& description = stack_case.description;
  const Index steps = stack_case.steps, batch = stack_case.batch;
  const auto length_of = [&](Index row) {
    return data.input.lengths.empty() ? steps : data.input.lengths[row % batch];
  };
  const auto is_real = [&](Index step, Index row) { return step < length_of(row); };
  const auto is_entered = [&](Index step, Index row) {
    const int sublayer = static_cast<int>(row / batch), directions = description.directions();
    const Index marked = description.is_reverse(sublayer / directions, sublayer % directions) ? step + 1 : step;
    return stack_case.resets && is_real(marked, row) && data.input.resets[marked * batch + row % batch] != 0;
  };
  const auto draw = [&](int which, const auto& is_used) {
    Array array = uniform_array(random, stack_case.weight_type, steps, description.sublayers() * batch,
                                description.state_width(which), 1);
    for (Index position = 0; position < array.steps * array.rows; ++position) {
      const Index step = position / array.rows, row = position % array.rows;
      if (!is_used(step, row)) std::ranges::fill(array.at(step, row), std::numeric_limits<double>::quiet_NaN());
    }
    return array;
  };
  for (int which = 0; which < description_of(description.cell).state_count(); ++which) {
    if (description.takes_reset_states) data.input.reset_states.at(which) = draw(which, is_entered);
    if (!description.gives_step_states || which == kH) continue;
    data.d_step_states.at(which) = draw(which, is_real);
    for (double& value : data.d_step_states.at(which).values) value = gradient_for(stack_case, value);
  }
}

/// Keeps random states to those that the cell can have, and their gradients to those that can be judged.
void fit_states_to_cell(const StackCase& stack_case, StackData& data) {
  const reference::Equations& cell = reference::equations_of(stack_case.description.cell);
  for (reference::State* state : {&data.input.initial, &data.input.reset_states}) {
    if (!cell.positive_state) break;
    for (double& value : state->at(*cell.positive_state).values) value = value > 0 ? 1 : 2;
  }
  // Near a tie, a reduced precision's rounding would pick the other side of the jump, and nothing would show which.
  if (!cell.has_ties || stack_case.description.precision == Precision::fp32 || stack_case.avoids_ties) return;
  for (reference::State* gradient : {&data.d_final, &data.d_step_states}) {
    for (std::size_t which = kH + 1; which < gradient->size(); ++which) {
      for (double& value : gradient->at(which).values) value *= 0;
    }
  }
}

void add_gradients(const StackCase& stack_case, const reference::StackGradients& gradients, Results& results) {
  const StackDescription& description = stack_case.description;
  results["d_x"] = gradients.x;
  for (int which = 0; which < description_of(description.cell).state_count(); ++which) {
    results[initial_gradient_name(description.cell, which)] = gradients.initial.at(which);
    if (description.takes_reset_states) {
      results[reset_gradient_name(description.cell, which)] = gradients.reset_states.at(which);
    }
  }
  for (int sublayer = 0; sublayer < std::ssize(gradients.weights); ++sublayer) {
    for (const WeightMember& member : kWeightMembers) {
      const Array& gradient = gradients.weights[sublayer].*member.array;
      const std::string name = name_in_sublayer(description, member.gradient_name, sublayer);
      if (!gradient.empty() && !stack_case.is_frozen(name)) results[name] = gradient;
    }
  }
}

}  // namespace

StackDescription StackCase::planned() const {
  StackDescription result = description;
  result.max_steps = greater(description.max_steps, steps);
  result.max_batch = greater(description.max_batch, batch);
  if (result.gate_inputs) result.input = result.directions() * gate_count(result.cell) * result.hidden;
  return result;
}

bool StackCase::is_frozen(std::string_view gradient_name) const {
  return std::ranges::any_of(
      frozen, [&](const std::string& part) { return gradient_name.find(part) != std::string_view::npos; });
}

double StackCase::tolerance() const {
  return std::max({check::tolerance(description.precision), check::tolerance(precision_of(sequence_type)),
                   check::tolerance(precision_of(weight_type))});
}

std::string describe(const StackCase& stack_case) {
  const StackDescription description = stack_case.planned();
  const StackOptions& options = stack_case.options;
  std::string text = fmt::format("{} {} {} I={} H={} L={} T={} B={}", name_of(description.cell),
                                 name_of(description.precision), name_of(options.kernel), description.input,
                                 description.hidden, description.layers, stack_case.steps, stack_case.batch);
  const auto flag = [&](bool set, std::string_view name) { text += set ? fmt::format(" {}", name) : ""; };
  const auto number = [&](std::string_view name, auto value) { flag(value != 0, fmt::format("{}={}", name, value)); };
  number("projection", description.projection);
  number("groups", description.groups > 1 ? description.groups : 0);
  number("cell_clip", description.cell_clip);
  flag(description.gate_inputs, "gate_inputs");
  number("max_steps", description.max_steps > stack_case.steps ? description.max_steps : 0);
  number("max_batch", description.max_batch > stack_case.batch ? description.max_batch : 0);
  number("max_real_steps", description.max_real_steps);
  flag(options.compact.has_value(), options.compact == true ? "compact" : "padded");
  number("dropout", description.dropout);
  number("recurrent_dropout", description.recurrent_dropout);
  flag(options.variant >= 0, fmt::format("variant={}", options.variant));
  flag(options.fuses_input.has_value(), options.fuses_input == true ? "with_U" : "without_U");
  flag(options.joins_gradients.has_value(), options.joins_gradients == true ? "joint_gradients" : "separate_gradients");
  number("shards", options.shards);
  number("chunk_steps", options.chunk_steps);
  number("streams", options.streams);
  number("memory_budget", options.memory_budget);
  number("parallel_time", options.parallel_time ? 1 : 0);
  number("leg_steps", options.leg_steps);
  flag(options.checkpointed, "checkpointed");
  flag(description.bidirectional, "bidirectional");
  for (int layer = 0; layer < description.layers; ++layer) {
    flag(description.is_reverse(layer, 0), fmt::format("l{}_reversed", layer));
  }
  flag(description.takes_reset_states, "reset_states");
  flag(description.gives_step_states, "step_states");
  flag(description.backward_takes_weights, "backward_takes_weights");
  flag(description.fp32_weights, "fp32_weights");
  for (const std::string& part : stack_case.frozen) flag(true, "frozen=" + part);
  flag(!description.bias, "no_bias");
  flag(!description.training, "inference");
  flag(stack_case.ragged, "ragged");
  flag(stack_case.resets, "resets");
  flag(!stack_case.dropout_acts, "dropout_off");
  flag(stack_case.arrangement == Arrangement::batch_major, "batch_major");
  flag(stack_case.arrangement == Arrangement::strided, "strided");
  flag(stack_case.sequence_type != DType::f32, fmt::format("sequences={}", name_of(stack_case.sequence_type)));
  flag(stack_case.weight_type != DType::f32, fmt::format("weights={}", name_of(stack_case.weight_type)));
  if (const auto& held = stack_case.saturation) {
    flag(true, fmt::format("gate_{}_bias{:+}", held->gate, held->offset));
    flag(held->balanced, "balanced");
  }
  return fmt::format("{} seed={}", text, stack_case.seed);
}

std::string output_name(const StackDescription& description, int layer) {
  return layer + 1 == description.layers ? "y" : fmt::format("y_l{}", layer);
}

std::string name_in_sublayer(const StackDescription& description, std::string_view name, int sublayer) {
  const int directions = description.directions();
  return fmt::format("{}_l{}{}", name, sublayer / directions, sublayer % directions == 1 ? "_reverse" : "");
}

std::string final_state_name(Cell cell, int which) {
  return fmt::format("{}_n", description_of(cell).states.at(which));
}

std::string initial_gradient_name(Cell cell, int which) {
  return fmt::format("d_{}0", description_of(cell).states.at(which));
}

std::string step_state_name(Cell cell, int which) {
  return fmt::format("{}_steps", description_of(cell).states.at(which));
}

std::string reset_gradient_name(Cell cell, int which) {
  return fmt::format("d_{}_reset", description_of(cell).states.at(which));
}

double random_weight_bound(const WeightShape& shape) {
  if (!shape.is_matrix) return shape.member == &SublayerWeights::unit_parameters ? 2 : 0.3;
  const double gain = shape.member == &SublayerWeights::weight_ih   ? 1.5
                      : shape.member == &SublayerWeights::weight_hh ? 1
                                                                    : 2;
  return gain / std::sqrt(shape.width);
}

void StackData::pad(std::vector<std::int32_t> lengths, double value) {
  input.lengths = std::move(lengths);
  for (Array* sequence : {&input.x, &d_y}) {
    for_each_padded_row(*sequence, input.lengths, [value](std::span<double> row) { std::ranges::fill(row, value); });
  }
}

StackData make_data(const StackCase& stack_case) {
  const StackDescription& description = stack_case.description;
  const int directions = description.directions(), sublayers = description.sublayers();
  SeededRandom random(stack_case.seed);
  const auto values = [&](DType type, Index steps, Index width) {
    return uniform_array(random, type, steps, stack_case.batch, width, 1);
  };
  StackData data;
  data.input.cell = description.cell;
  data.input.directions = directions;
  data.input.reversed = description.reversed;
  data.input.groups = description.groups;
  data.input.cell_clip = description.cell_clip;
  for (int sublayer = 0; sublayer < sublayers; ++sublayer) {
    data.input.weights.push_back(random_weights(random, stack_case, sublayer / directions));
  }
  data.input.x = values(stack_case.sequence_type, stack_case.steps, stack_case.planned().input);
  data.d_y = values(stack_case.sequence_type, stack_case.steps, directions * description.output());
  for (reference::State* state : {&data.input.initial, &data.d_final}) {
    for (int which = 0; which < description_of(description.cell).state_count(); ++which) {
      state->at(which) = values(stack_case.weight_type, sublayers, description.state_width(which));
    }
  }
  const auto adjust = [&](Array& gradient) {
    for (double& value : gradient.values) value = gradient_for(stack_case, value);
  };
  adjust(data.d_y);
  std::ranges::for_each(data.d_final, adjust);
  if (stack_case.ragged) {
    data.pad(random_lengths(random, stack_case.steps, stack_case.batch), std::numeric_limits<double>::quiet_NaN());
  }
  if (stack_case.resets) {
    data.input.resets.resize(stack_case.steps * stack_case.batch);
    for (std::uint8_t& mark : data.input.resets) mark = random.below(4) == 0 ? 1 + random.below(255) : 0;
  }
  if (stack_case.dropout_acts && (description.dropout > 0 || description.recurrent_dropout > 0)) {
    data.random = RandomState{random.next(), random.next() % 1000};
  }
  draw_stepwise_data(random, stack_case, data);
  fit_states_to_cell(stack_case, data);
  return data;
}

Results expected_results(const StackCase& stack_case, const StackData& data, const Results& got) {
  const StackDescription& description = stack_case.description;
  reference::StackInput input = data.input;
  if (data.random) draw_masks(description, *data.random, input);
  const reference::Stack stack(std::move(input));

  Results results;
  // The outputs that give the masks are judged too, so a unit can flip only if it is near zero.
  std::vector<Array> under_test;
  for (int layer = 0; layer < description.layers; ++layer) {
    const std::string name = output_name(description, layer);
    results[name] = stack.outputs()[layer];
    under_test.push_back(got.contains(name) ? got.at(name) : results[name]);
  }
  for (int which = 0; which < description_of(description.cell).state_count(); ++which) {
    results[final_state_name(description.cell, which)] = stack.final().at(which);
    if (description.gives_step_states && which != kH) {
      results[step_state_name(description.cell, which)] = stack.step_states().at(which);
    }
  }
  if (description.training) {
    const auto c = description.cell_clip > 0 ? got.find(step_state_name(description.cell, 1)) : got.end();
    add_gradients(
        stack_case,
        stack.backward(data.d_y, data.d_final, under_test, data.d_step_states, c == got.end() ? Array{} : c->second),
        results);
  }
  return results;
}

Report judge(const StackCase& stack_case, const StackData& data, const Results& got) {
  const Results wanted = expected_results(stack_case, data, got);
  Report report = compare(got, wanted);
  for (const auto& [name, array] : got) {
    if (!stack_case.saturation || !wanted.contains(name)) continue;
    const int gate = stack_case.saturation->gate;
    const bool has_gate =
        gate < gate_count(stack_case.description.cell)
            ? name.starts_with("d_bias") || name.starts_with("d_weight_ih") || name.starts_with("d_weight_hh")
            : name.starts_with("d_unit_parameters");
    // Raising an exponential gate in all steps alike changes nothing, so the terms of its bias's gradient cancel.
    const bool cancels =
        name.starts_with("d_bias") &&
        reference::equations_of(stack_case.description.cell).curves.at(gate) == reference::Curve::exponential;
    if (!has_gate || cancels) continue;
    report.deviations.push_back({fmt::format("{}, gate {}", name, gate),
                                 relative_error(of_gate(array, stack_case.description, gate),
                                                of_gate(wanted.at(name), stack_case.description, gate))});
  }
  for (const std::string name : {"y", "d_x"}) {
    if (data.input.lengths.empty() || !got.contains(name)) continue;
    reference::Vector padding;
    for_each_padded_row(got.at(name), data.input.lengths,
                        [&](std::span<const double> row) { padding.insert(padding.end(), row.begin(), row.end()); });
    report.deviations.push_back({name + " in padding", relative_error(padding, reference::Vector(padding.size()))});
  }
  return report;
}

Results run_stack(Backend& backend, Stream& stream, const StackCase& stack_case, const StackData& data) {
  Stack stack(backend, stack_case.planned(), stack_case.options);
  return StackRunner(backend, stream, stack, stack_case, data).run_passes();
}

Report check_stack(Backend& backend, Stream& stream, const StackCase& stack_case) {
  // The plan comes first, so that a case that cannot run is refused before its data is made.
  Stack stack(backend, stack_case.planned(), stack_case.options);
  const StackData data = make_data(stack_case);
  return judge(stack_case, data, StackRunner(backend, stream, stack, stack_case, data).run_passes());
}

}  // namespace elman::check

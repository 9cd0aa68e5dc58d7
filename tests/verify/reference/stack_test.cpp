#include "verify/reference/stack.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>

#include "core/cell.h"
#include "core/cell_list.h"
#include "support/finite_differences.h"
#include "verify/stack_case.h"

namespace elman::reference {
namespace {

using test::expect_gradient;
using test::random_array;

constexpr Index kSteps = 5, kRows = 3, kInput = 2, kGroupUnits = 3;

struct Variant {
  std::string name;
  Cell cell;
  Index projection = 0, groups = 1;
  bool gate_inputs = false;
};

std::vector<Variant> variants() {
  std::vector<Variant> all;
  for (const Cell cell : kCells) {
    const std::string name(name_of(cell));
    all.push_back({name, cell});
    if (description_of(cell).can_project) all.push_back({"projected_" + name, cell, 2});
    all.push_back({"grouped_" + name, cell, 0, 2});
  }
  return all;
}

Array random_mask(SeededRandom& random, Index steps, Index rows, Index width) {
  Array mask = Array::zeros(steps, rows, width);
  for (double& factor : mask.values) factor = random.below(4) == 0 ? 0 : 4.0 / 3;
  return mask;
}

void keep_positive(const Equations& cell, State& state) {
  if (!cell.positive_state) return;
  for (double& value : state.at(*cell.positive_state).values) value += 2;
}

StackInput random_stack(SeededRandom& random, const Variant& variant, Index layers, int directions, bool bias) {
  const Equations& cell = equations_of(variant.cell);
  const Index hidden = variant.groups * kGroupUnits, sublayers = layers * directions;
  const Index output = variant.projection > 0 ? variant.projection : hidden, gate_rows = cell.gates * hidden;
  StackInput input{.cell = variant.cell,
                   .directions = directions,
                   .x = random_array(random, kSteps, kRows, variant.gate_inputs ? directions * gate_rows : kInput),
                   .groups = variant.groups,
                   .cell_clip = cell.clips ? 0.6 : 0};
  for (std::size_t which = 0; which < cell.states.size(); ++which) {
    input.initial.at(which) = random_array(random, sublayers, kRows, which == 0 ? output : hidden);
  }
  keep_positive(cell, input.initial);
  for (Index sublayer = 0; sublayer < sublayers; ++sublayer) {
    const Index input_rows = variant.gate_inputs && sublayer < directions ? 0 : gate_rows;
    input.weights.push_back(
        {random_array(random, 1, input_rows, sublayer < directions ? kInput : directions * output),
         random_array(random, 1, gate_rows, output / variant.groups), random_array(random, 1, 1, bias ? input_rows : 0),
         random_array(random, 1, 1, bias ? gate_rows : 0), random_array(random, 1, variant.projection, hidden),
         random_array(random, 1, 1, cell.unit_parameters() * hidden)});
  }
  return input;
}

void draw_reset_states(SeededRandom& random, StackInput& input) {
  std::ranges::transform(input.initial, input.reset_states.begin(), [&](const Array& initial) {
    return random_array(random, kSteps, initial.steps * kRows, initial.width);
  });
  keep_positive(equations_of(input.cell), input.reset_states);
}

double dot(const Array& a, const Array& b) {
  return std::inner_product(a.values.begin(), a.values.end(), b.values.begin(), 0.0);
}

/// The objective is a random combination of all outputs, step states and final states.
void expect_all_gradients(SeededRandom& random, StackInput input) {
  const Stack stack(input);
  const auto like = [&](const Array& array) { return random_array(random, array.steps, array.rows, array.width); };
  const Array d_y = like(stack.y());
  State d_final, d_step_states;
  std::ranges::transform(stack.step_states(), d_step_states.begin(), like);
  std::ranges::transform(stack.final(), d_final.begin(), like);
  const auto objective = [&] {
    const Stack moved(input);
    double sum = dot(moved.y(), d_y);
    for (std::size_t which = 0; which < d_final.size(); ++which) {
      sum +=
          dot(d_final.at(which), moved.final().at(which)) + dot(d_step_states.at(which), moved.step_states().at(which));
    }
    return sum;
  };
  const StackGradients gradients = stack.backward(d_y, d_final, {}, d_step_states);
  expect_gradient("x", gradients.x, input.x, objective);
  for (std::size_t which = 0; which < d_final.size(); ++which) {
    SCOPED_TRACE(which);
    expect_gradient("initial state", gradients.initial.at(which), input.initial.at(which), objective);
    if (input.reset_states.at(which).empty()) continue;
    expect_gradient("reset state", gradients.reset_states.at(which), input.reset_states.at(which), objective);
  }
  for (std::size_t sublayer = 0; sublayer < input.weights.size(); ++sublayer) {
    for (const check::WeightMember& member : check::kWeightMembers) {
      SCOPED_TRACE(sublayer);
      expect_gradient(member.gradient_name.data(), gradients.weights[sublayer].*member.array,
                      input.weights[sublayer].*member.array, objective);
    }
  }
}

class ReferenceStack : public testing::TestWithParam<Variant> {
 protected:
  SeededRandom random_{1};
};

TEST_P(ReferenceStack, OneLayerMatchesFiniteDifferences) {
  for (const bool bias : {true, false}) expect_all_gradients(random_, random_stack(random_, GetParam(), 1, 1, bias));
}

TEST_P(ReferenceStack, GateInputsMatchFiniteDifferences) {
  Variant variant = GetParam();
  variant.gate_inputs = true;
  expect_all_gradients(random_, random_stack(random_, variant, 1, 2, true));
}

TEST_P(ReferenceStack, EveryOptionTogetherMatchesFiniteDifferences) {
  StackInput input = random_stack(random_, GetParam(), 3, 2, true);
  const Index output = input.initial[0].width;
  input.lengths = {4, 0, 5};
  input.resets = {0, 1, 1, /**/ 0, 0, 0, /**/ 1, 0, 0, /**/ 0, 0, 1, /**/ 1, 0, 0};
  input.output_masks = {random_mask(random_, kSteps, kRows, 2 * output),
                        random_mask(random_, kSteps, kRows, 2 * output)};
  input.recurrent_masks = random_mask(random_, 6, kRows, output);
  draw_reset_states(random_, input);
  expect_all_gradients(random_, input);
}

TEST_P(ReferenceStack, AReversedLayerIsTheSecondOfTwoDirections) {
  StackInput both = random_stack(random_, GetParam(), 1, 2, true);
  both.initial = {};
  both.lengths = {4, 0, 5};
  StackInput second = both;
  second.directions = 1;
  second.weights = {both.weights[1]};
  second.reversed = {true};
  const Array y = Stack(second).y(), of_both = Stack(both).y();
  for (Index position = 0; position < kSteps * kRows; ++position) {
    EXPECT_TRUE(std::ranges::equal(y.at(0, position), of_both.at(0, position).subspan(y.width))) << position;
  }
}

TEST_P(ReferenceStack, ASegmentStartsFromTheStateOfTheStepThatItEnters) {
  // With a mark at every step, each is a sequence of its own, in either direction.
  StackInput whole = random_stack(random_, GetParam(), 1, 2, true);
  whole.resets.assign(kSteps * kRows, 1);
  draw_reset_states(random_, whole);
  const Stack stack(whole);
  constexpr Index kStep = 2;
  const auto of_step = [](const Array& array, Index steps) {
    const auto begin = array.values.begin() + kStep * array.rows * array.width;
    return Array{steps, array.rows / steps, array.width, Vector(begin, begin + array.rows * array.width)};
  };
  StackInput alone{.cell = whole.cell,
                   .directions = 2,
                   .weights = whole.weights,
                   .x = of_step(whole.x, 1),
                   .groups = whole.groups,
                   .cell_clip = whole.cell_clip};
  std::ranges::transform(whole.reset_states, alone.initial.begin(),
                         [&](const Array& each) { return of_step(each, 2); });
  const Stack step(alone);
  EXPECT_EQ(step.y().values, of_step(stack.y(), 1).values);
  EXPECT_EQ(step.final()[1].values, of_step(stack.step_states()[1], 2).values);
}

TEST_P(ReferenceStack, ResetCutsARowIntoIndependentSequences) {
  constexpr Index kCut = 2;
  StackInput whole = random_stack(random_, GetParam(), 2, 2, true);
  whole.initial = {};
  const auto run_part = [&](Index first, Index steps) {
    const auto begin = whole.x.values.begin() + first * kRows * kInput;
    StackInput part = whole;
    part.x = {steps, kRows, kInput, Vector(begin, begin + steps * kRows * kInput)};
    return Stack(part).y().values;
  };
  Vector joined = run_part(0, kCut);
  for (const double value : run_part(kCut, kSteps - kCut)) joined.push_back(value);
  whole.resets.resize(kSteps * kRows);
  std::fill_n(whole.resets.begin() + kCut * kRows, kRows, 1);
  EXPECT_EQ(Stack(whole).y().values, joined);
}

INSTANTIATE_TEST_SUITE_P(Cells, ReferenceStack, testing::ValuesIn(variants()),
                         [](const auto& tested) { return tested.param.name; });

/// One step of one unit from x = 1, h = 0.5 and c = -1. Gate g has U = 0.1 (g + 1), W = -0.3 g, b_ih = 0.2, b_hh = 0.4.
State one_step(Cell cell, Index gates) {
  SublayerWeights weights{Array::zeros(1, gates, 1), Array::zeros(1, gates, 1), Array::row(Vector(gates, 0.2)),
                          Array::row(Vector(gates, 0.4))};
  for (Index gate = 0; gate < gates; ++gate) {
    weights.weight_ih.values[gate] = 0.1 * static_cast<double>(gate + 1);
    weights.weight_hh.values[gate] = -0.3 * static_cast<double>(gate);
  }
  const State initial{Array::row({0.5}), cell == Cell::lstm ? Array::row({-1}) : Array{}};
  return Stack({.cell = cell, .weights = {weights}, .x = Array::row({1}), .initial = initial}).final();
}

TEST(ReferenceCells, FollowPyTorchsGateOrderAndResetAfterTheProduct) {
  const auto sigmoid = [](double x) { return 0.5 + 0.5 * std::tanh(x / 2); };
  EXPECT_NEAR(one_step(Cell::tanh, 1)[0].values[0], std::tanh(0.7), 1e-15);
  EXPECT_NEAR(one_step(Cell::relu, 1)[0].values[0], 0.7, 1e-15);

  const double c = -sigmoid(0.65) + sigmoid(0.7) * std::tanh(0.6);
  EXPECT_NEAR(one_step(Cell::lstm, 4)[1].values[0], c, 1e-15);
  EXPECT_NEAR(one_step(Cell::lstm, 4)[0].values[0], sigmoid(0.55) * std::tanh(c), 1e-15);

  const double update = sigmoid(0.65), candidate = std::tanh(0.5 + sigmoid(0.7) * 0.1);
  EXPECT_NEAR(one_step(Cell::gru, 3)[0].values[0], (1 - update) * candidate + update * 0.5, 1e-15);
}

TEST(ReferenceCells, ALeakyUnitMovesByItsRateTowardsTheTanh) {
  const UnitInput unit{.from_input = {0.3}, .from_state = {0.4}, .last = {0.5}, .parameters = {-std::log(3.0)}};
  EXPECT_NEAR(equations_of(Cell::leaky).forward(unit)[0], 0.5 + 0.25 * (std::tanh(0.7) - 0.5), 1e-15);
}

TEST(ReferenceCells, TheSlstmHoldsItsUnscaledSumsDividedByExpM) {
  const auto sigmoid = [](double x) { return 1 / (1 + std::exp(-x)); };
  UnitState state{};
  double c = 0, n = 0;
  for (const double input : {-3.0, 2.0, -1.0, 0.5}) {
    state = equations_of(Cell::slstm).forward({.from_input = {input, 0.7, input / 4, -0.2}, .last = state});
    EXPECT_TRUE(n > 0 || state[3] == input);
    c = sigmoid(0.7) * c + std::exp(input) * std::tanh(input / 4);
    n = sigmoid(0.7) * n + std::exp(input);
    EXPECT_NEAR(state[0], sigmoid(-0.2) * c / n, 1e-15);
    EXPECT_NEAR(state[2] * std::exp(state[3]), n, 1e-14);
  }
}

TEST(ReferenceCells, ANormHasNoMeanAndTheVarianceOfItsGains) {
  Vector values{1, 2, 6};
  const Norm norm(values, Vector{2, 2, -1});
  const double deviation = std::sqrt(14.0 / 3 + 1e-5);
  EXPECT_NEAR(values[0], -4 / deviation, 1e-15);
  EXPECT_NEAR(values[2], -3 / deviation, 1e-15);
}

TEST(ReferenceCells, AgreeWithTheDescriptionsOnEveryCellsShape) {
  for (const Cell cell : kCells) {
    const Equations& equations = equations_of(cell);
    const CellDescription& described = description_of(cell);
    EXPECT_EQ(std::tuple(equations.states, equations.gates, equations.unit_parameters()),
              std::tuple(described.states, described.gates, described.unit_parameters));
  }
}

TEST(ReferenceCells, ReluTakesItsMasksFromTheOutputsUnderTest) {
  const Array one = Array::row({1}), zero = Array::row({0});
  const Stack stack({.cell = Cell::relu, .weights = {{one, one}, {one, one}}, .x = Array::row({-1e-9})});
  EXPECT_EQ(stack.backward(one, {}).x.values[0], 0);
  EXPECT_EQ(stack.backward(one, {}, {one, one}).x.values[0], 1);
  EXPECT_EQ(stack.backward(one, {}, {zero, one}).x.values[0], 0);
}

}  // namespace
}  // namespace elman::reference

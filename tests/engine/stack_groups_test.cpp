// Groups, and the recurrence alone.

#include <algorithm>
#include <cmath>

#include "engine/plan.h"
#include "engine/stack_support.h"

namespace elman::test {
namespace {

StackCase grouped_case(Index groups, Index units, Index steps, Index batch) {
  StackCase tested = small_case(steps, batch);
  tested.description.groups = groups;
  tested.description.hidden = groups * units;
  return tested;
}

void add_every_option(StackCase& tested) {
  tested.description.layers = 2;
  tested.description.bidirectional = tested.ragged = tested.resets = true;
  tested.description.dropout = tested.description.recurrent_dropout = 0.25F;
  tested.description.takes_reset_states = tested.description.gives_step_states = true;
}

TEST(GateInputs, TakeThePlaceOfTheFirstLayersU) {
  StackCase base = small_case(4, 7);
  base.description.gate_inputs = true;
  add_every_option(base);
  on_each_kernel_and_cell(base, [](const StackCase& tested) { expect_right(tested); });
}

TEST(GateInputs, AreReadInPlaceWhereTheyLieSo) {
  StackCase base = small_case(5, 6);
  base.description.hidden = 64;
  base.description.gate_inputs = base.ragged = true;
  base.sequence_type = storage_type(base.description.precision);
  for (const bool bidirectional : {false, true}) {
    base.description.bidirectional = base.options.checkpointed = bidirectional;
    base.description.bias = !bidirectional;
    on_each_kernel_and_cell(base, [](const StackCase& tested) { expect_right(tested); });
  }
}

TEST(Groups, OfAnyWidthMatchTheReference) {
  // Narrow ones that share a bundle, with and without padding; and wide ones likewise.
  for (const auto& [groups, units] : {std::pair<Index, Index>{37, 1}, {7, 3}, {9, 8}, {3, 13}, {2, 32}, {3, 41}}) {
    StackCase base = grouped_case(groups, units, 4, 6);
    base.seed = units;
    base.description.gate_inputs = units % 2 == 0 || units == 13;
    add_every_option(base);
    on_each_kernel_and_cell(base, [](const StackCase& tested) {
      // The norm of a few numbers magnifies their rounding without bound.
      if (tested.description.group_units() < 8 && description_of(tested.description.cell).normalises) return;
      expect_right(tested);
    });
  }
}

TEST(Groups, RunInEveryPrecision) {
  for (const Precision precision : kPrecisions) {
    for (const Index units : {4, 50}) {
      StackCase base = grouped_case(3, units, 3, 9);
      base.description.cell = units == 4 ? Cell::slstm : Cell::gru;
      base.description.precision = precision;
      base.ragged = true;
      on_each_kernel(base, [](const StackCase& tested) { expect_right(tested); });
    }
  }
}

TEST(Groups, TakeEveryPartitionAndLayout) {
  StackCase base = grouped_case(4, 20, 7, 21);
  base.description.layers = 2;
  base.description.backward_takes_weights = base.options.checkpointed = base.ragged = true;
  base.options.shards = 2;
  base.options.chunk_steps = 3;
  base.arrangement = check::Arrangement::strided;
  on_each_kernel_and_cell(base, [](const StackCase& tested) { expect_right(tested); });

  StackCase compact = grouped_case(5, 6, 9, 40);
  compact.description.cell = Cell::lstm;
  compact.description.gate_inputs = compact.ragged = true;
  compact.description.max_real_steps = compact.steps * compact.batch;
  compact.options.compact = true;
  expect_right(compact);
}

TEST(Groups, MayMultiplyByUThemselves) {
  StackCase base = grouped_case(3, 64, 5, 9);
  base.description.cell = Cell::gru;
  base.options.fuses_input = true;
  on_each_kernel(base, [](const StackCase& tested) { expect_right(tested); });
}

TEST(Groups, RunInParallelTime) {
  StackCase tested = grouped_case(3, 8, 130, 2);
  tested.description.cell = Cell::lstm;
  tested.description.gate_inputs = tested.options.parallel_time = true;
  tested.options.leg_steps = 16;
  if (device().info().gpu && !offers(Kernel::block, tested.description.precision)) GTEST_SKIP() << "nothing folds";
  EXPECT_TRUE(Stack(device(), tested.planned(), tested.options).folds());
  expect_right(tested);
}

/// An ensemble's members must outlive one that has diverged.
TEST(Groups, KeepANanOrAnInfinityToThemselves) {
  for (const Index units : {1, 4, 7, 16, 40}) {
    StackCase base = grouped_case(5, units, 4, 6);
    base.description.cell = units == 4 ? Cell::relu : units == 7 ? Cell::gru : Cell::lstm;
    base.description.gate_inputs = true;
    on_each_kernel(base, [units](const StackCase& tested) {
      StackData data = make_data(tested);
      data.input.x.at(1, 5)[gate_count(tested.description.cell) * units] = kNotANumber;
      data.d_y.at(2, 0)[3 * units] = kNotANumber;
      if (tested.description.cell == Cell::lstm) data.input.initial[0].at(0, 2)[0] = -HUGE_VAL;
      expect_right_where_finite(tested, data);
    });
  }
}

/// The first row of W sums to more than one, though no group is unstable.
TEST(Groups, ThatOnlyPadALayerCannotDiverge) {
  StackCase tested = grouped_case(3, 2, 300, 1);
  tested.description.cell = Cell::relu;
  tested.description.layers = 2;
  StackData data = make_data(tested);
  std::ranges::copy(std::array{0.5, 1.0, 0.0, 0.5}, data.input.weights.front().weight_hh.values.begin());
  expect_right(tested, data, run(tested, data));
}

TEST(Groups, ThatAreNarrowTakeNoMoreRoomThanOneLayerOfThemAll) {
  const auto saved_bytes = [](Index groups) {
    StackCase tested = grouped_case(groups, 128 / groups, 64, 16);
    tested.description.cell = Cell::lstm;
    tested.description.backward_takes_weights = true;
    return StackPlan::make(device(), tested.planned(), {}).saved_bytes();
  };
  EXPECT_EQ(saved_bytes(32), saved_bytes(1));
}

TEST(Groups, ThatMakeNoSenseAreRefused) {
  const auto refused = [](std::string_view text, const auto& change) {
    StackDescription description = grouped_case(3, 8, 2, 2).planned();
    description.cell = Cell::lstm;
    change(description);
    expect_error(Error::Kind::invalid_argument, text, [&] { const Stack stack(device(), description); });
  };
  refused("5 groups do not divide", [](StackDescription& asked) { asked.groups = 5; });
  refused("groups is 0", [](StackDescription& asked) { asked.groups = 0; });
  refused("cannot project", [](StackDescription& asked) { asked.projection = 4; });
  refused("must be 96 for gate inputs", [](StackDescription& asked) { asked.gate_inputs = true; });
}

}  // namespace
}  // namespace elman::test

// Parallel time, forced on short sequences, and as the plan itself chooses it on long ones.

#include <algorithm>
#include <cmath>

#include "core/cell_list.h"
#include "core/sweeper.h"
#include "engine/plan.h"
#include "engine/stack_support.h"
#include "support/faulty_backend.h"

namespace elman::test {
namespace {

/// Eleven chunks of three legs, the last of them short. Three sweeps follow a difference for 72 steps.
StackCase folded_case(Cell cell, Index batch = 1) {
  StackCase folded = small_case(251, batch);
  folded.description.cell = cell;
  folded.options = {.parallel_time = true, .leg_steps = 8, .chunk_legs = 2};
  return folded;
}

StackCase in_sequence(StackCase tested) {
  tested.options.parallel_time = false;
  return tested;
}

/// A stack with its records.
struct Recorded : Fixture {
  Recorded(const StackCase& tested, const StackData& data, Backend& backend = device())
      : Fixture(tested, data, backend),
        on_device(device(), std::vector<TimeRecord>(2 * static_cast<std::size_t>(tested.description.sublayers())),
                  stream()) {
    runner.run.time_records = on_device.data();
  }

  std::vector<TimeRecord> records() const { return on_device.download(stream()); }

  DeviceArray<TimeRecord> on_device;
};

void expect_right_in_parallel(const StackCase& tested, const StackData& data) {
  SCOPED_TRACE(describe(tested));
  Recorded stack(tested, data);
  expect_right(tested, data, stack.runner.run_passes());
  for (int pass = 0; const TimeRecord& record : stack.records()) {
    const bool ran = tested.description.training || pass++ % 2 == 0;
    EXPECT_EQ(record.outcome, ran ? TimeRecord::kParallel : TimeRecord::kNeverRan) << record.largest_difference;
  }
}

void expect_right_in_parallel(const StackCase& tested) { expect_right_in_parallel(tested, check::make_data(tested)); }

void expect_fall_back(const StackCase& tested, const StackData& data) {
  SCOPED_TRACE(describe(tested));
  Recorded stack(tested, data);
  expect_same_bits(stack.runner.run_passes(), run(in_sequence(tested), data));
  EXPECT_EQ(stack.records()[0].outcome, TimeRecord::kFellBack);
  EXPECT_EQ(stack.records()[1].outcome, TimeRecord::kNotTried);
}

/// Gives one unit of an LSTM a memory of about so many steps, into which it takes as little as it forgets.
void slow_down(StackData& data, Index unit, double steps) {
  reference::Array& bias = data.input.weights[0].bias_ih;
  bias.values[unit] -= std::log(steps);
  bias.values[bias.width / 4 + unit] += std::log(steps);
}

class ParallelTime : public testing::Test {
 protected:
  void SetUp() override {
    if (device().info().gpu && !offers(Kernel::block, device().info().default_precision)) {
      GTEST_SKIP() << "only the plain step";
    }
  }
};

TEST_F(ParallelTime, IsRightForEveryCell) {
  for (const Cell cell : kCells) {
    StackCase tested = folded_case(cell);
    if (thorough()) tested.steps = 1003;
    if (thorough() || cell == Cell::gru) expect_right_in_parallel(tested);
  }
}

TEST_F(ParallelTime, IsRightOnEachPersistentKernelAndPrecision) {
  if (!device().info().gpu) GTEST_SKIP() << "no GPU";
  for (int turn = 0; const Kernel kernel : {Kernel::block, Kernel::cluster, Kernel::grid}) {
    for (const Precision precision : {Precision::bf16, Precision::fp16, Precision::tf32}) {
      if (!offers(kernel, precision) || (turn++ % 4 != 0 && !full_run())) continue;
      StackCase tested = folded_case(Cell::lstm);
      tested.steps = 125;
      tested.description.precision = precision;
      tested.options.kernel = kernel;
      expect_right_in_parallel(tested);
    }
  }
}

TEST_F(ParallelTime, TakesAllThatAStackTakes) {
  for (const Cell cell : kCells) {
    if (!thorough() && cell != Cell::lstm) continue;
    StackCase tested = folded_case(cell, 4);
    tested.steps = thorough() ? 501 : 125;
    tested.ragged = tested.resets = true;
    tested.description.bidirectional = true;
    tested.description.layers = thorough() ? 2 : 1;
    tested.description.dropout = tested.description.recurrent_dropout = 0.2F;
    tested.description.takes_reset_states = true;
    tested.description.gives_step_states = description_of(cell).state_count() > 1;
    expect_right_in_parallel(tested);
  }
}

TEST_F(ParallelTime, SweepsInPlaceWithTheBitsAndRecordsOfCopiedLegs) {
  const auto* sweeper = dynamic_cast<const Sweeper*>(&device());
  if (!sweeper) GTEST_SKIP() << "this device copies every leg";
  for (const Cell cell : kCells) {
    for (const Index batch : {1, 3}) {
      StackCase tested = folded_case(cell, batch);
      tested.ragged = tested.resets = tested.description.takes_reset_states = batch > 1;
      tested.description.bidirectional = true;
      tested.description.recurrent_dropout = 0.2F;
      SCOPED_TRACE(describe(tested));
      const StackData data = check::make_data(tested);
      FaultyBackend copies_legs;
      Recorded in_place(tested, data), copied(tested, data, copies_legs);
      const Folding& folding = *in_place.stack.plan().layout().folding({});
      ASSERT_TRUE(
          sweeper->sweeps_in_place(folding.leg, folding.fold({.steps = tested.steps, .rows = batch}).value_or(Fold{})));
      expect_same_bits(in_place.runner.run_passes(), copied.runner.run_passes());
      const auto facts = [](const TimeRecord& record) {
        return std::tuple(record.outcome, record.repeated_steps, record.chain_steps, record.largest_difference);
      };
      EXPECT_TRUE(std::ranges::equal(in_place.records(), copied.records(), {}, facts, facts));
    }
  }
}

TEST_F(ParallelTime, TakesLengthsWithoutResetsInBothDirections) {
  StackCase tested = folded_case(Cell::lstm, 5);
  tested.description.bidirectional = true;
  tested.description.training = thorough();
  StackData data = check::make_data(tested);
  // They end on a chunk's border, just past one, and within the first.
  data.pad({251, 48, 49, 5, 0}, kNotANumber);
  expect_right_in_parallel(tested, data);
}

TEST_F(ParallelTime, ServesProjectionsPackedBatchesAndOtherLayouts) {
  if (device().info().gpu) GTEST_SKIP() << "a projection runs on the step kernels";
  StackCase tested = folded_case(Cell::lstm, 3);
  tested.description.projection = 11;
  tested.description.layers = 2;
  tested.description.reversed = {true, false};
  tested.description.backward_takes_weights = true;
  tested.description.max_real_steps = tested.steps * tested.batch;
  tested.arrangement = check::Arrangement::strided;
  tested.ragged = true;
  expect_right_in_parallel(tested);
}

TEST_F(ParallelTime, RunsChunksAgainForACheckpointedBackwardPass) {
  StackCase tested = folded_case(Cell::lstm, 2);
  tested.steps = thorough() ? 530 : 270;
  tested.resets = true;
  tested.description.reversed = {true};
  tested.options.checkpointed = true;
  tested.options.chunk_steps = thorough() ? 256 : 128;
  expect_right_in_parallel(tested);
}

TEST_F(ParallelTime, ServesRunsThatAreSmallerThanThePlan) {
  for (const Index steps : {0, 40, 200}) {
    StackCase tested = folded_case(Cell::gru);
    tested.description.max_steps = 300;
    tested.description.max_batch = 3;
    tested.steps = steps;
    expect_right(tested);
  }
}

TEST_F(ParallelTime, SaysWhatItDidAndRepeatsItsBitsInAGraph) {
  const StackCase tested = folded_case(Cell::lstm);
  Recorded stack(tested, check::make_data(tested));
  const Results first = stack.runner.run_passes();
  const auto replay = stream().capture([&](Stream& captured) { stack.runner.queue_passes(captured); });
  stack.runner.poison();
  replay->launch(stream());
  expect_same_bits(first, stack.runner.results());
  for (const TimeRecord& record : stack.records()) {
    EXPECT_EQ(record.attempts, 2);
    EXPECT_EQ(record.fallbacks, 0);
    EXPECT_EQ(record.chunks, 11);
    EXPECT_GE(record.repeated_steps, 9 * 8) << "every chunk but the first runs at least one leg again";
    EXPECT_GT(record.chain_steps, 24);
    EXPECT_LT(record.chain_steps, tested.steps / 2);
    EXPECT_LE(record.largest_difference, 2 * tested.tolerance());
  }
}

TEST_F(ParallelTime, NoticesOneSlowUnitAmongFastOnes) {
  for (const double memory : {300.0, 1e3, 1e4, 1e5}) {
    if (!thorough() && memory != 1e5) continue;
    const StackCase tested = folded_case(Cell::lstm);
    StackData data = check::make_data(tested);
    slow_down(data, 7, memory);
    // From zero, and with so little coming in, a chunk that guessed zero would be within any tolerance at each border.
    data.input.initial[1].values[7] = 0;
    expect_fall_back(tested, data);
  }
}

TEST_F(ParallelTime, IsRightWhateverTheMemory) {
  if (!thorough()) GTEST_SKIP() << "long";
  for (const double memory : {3.0, 10.0, 30.0, 100.0, 1e3, 1e5}) {
    StackCase tested = folded_case(Cell::lstm);
    tested.steps = 2000;
    StackData data = check::make_data(tested);
    for (Index unit = 0; unit < tested.description.hidden; ++unit) slow_down(data, unit, memory);
    if (memory <= 10) expect_right_in_parallel(tested, data);
    if (memory >= 1e3) expect_fall_back(tested, data);
    if (memory > 10 && memory < 1e3) expect_right(tested, data, run(tested, data));
  }
}

TEST_F(ParallelTime, GivesAChaoticNetworkTheSequentialBits) {
  const StackCase tested = folded_case(Cell::tanh);
  StackData data = check::make_data(tested);
  for (double& weight : data.input.weights[0].weight_hh.values) weight *= 8;
  for (double& weight : data.input.weights[0].weight_ih.values) weight /= 8;
  expect_fall_back(tested, data);
}

TEST_F(ParallelTime, KeepsACountersCountAndThenPauses) {
  constexpr Index kStates = 8;
  StackCase tested = folded_case(Cell::relu);
  tested.description.hidden = kStates;
  tested.description.bias = false;
  StackData data = check::make_data(tested);
  // The one unit that is on moves round a ring.
  reference::SublayerWeights& weights = data.input.weights[0];
  for (reference::Array* array : {&weights.weight_ih, &weights.weight_hh, &data.input.initial[kH]}) {
    std::ranges::fill(array->values, 0);
  }
  for (Index unit = 0; unit < kStates; ++unit) weights.weight_hh.at(0, (unit + 1) % kStates)[unit] = 1;
  data.input.initial[kH].values[0] = 1;

  Recorded stack(tested, data);
  const int runs = thorough() ? 35 : 2;
  for (int run = 0; run < runs; ++run) {
    ASSERT_EQ(stack.runner.run_passes().at("h_n").values[tested.steps % kStates], 1);
    ASSERT_EQ(stack.records()[0].outcome, run % 33 == 0 ? TimeRecord::kFellBack : TimeRecord::kNotTried) << run;
  }
  EXPECT_EQ(stack.records()[0].fallbacks, ceil_div(runs, 33));
}

TEST_F(ParallelTime, SpreadsANaNAsASequentialRunDoes) {
  const StackCase tested = folded_case(Cell::gru);
  StackData data = check::make_data(tested);
  data.input.x.at(30, 0)[2] = kNotANumber;
  Recorded stack(tested, data);
  const Results got = stack.runner.run_passes();
  EXPECT_EQ(stack.records()[0].outcome, TimeRecord::kFellBack);
  for (Index step = 0; step < tested.steps; ++step) ASSERT_EQ(std::isnan(got.at("y").at(step, 0)[0]), step >= 30);
}

TEST_F(ParallelTime, KeepsAVanishingGradientsOwnPrecision) {
  StackCase tested = folded_case(Cell::gru);
  tested.steps = 125;
  StackData data = check::make_data(tested);
  std::ranges::fill(data.d_y.values, 0);
  Recorded stack(tested, data);
  const Results got = stack.runner.run_passes(), wanted = run(in_sequence(tested), data);
  ASSERT_LT(std::abs(wanted.at("d_h0").values[0]), 1e-8);
  ASSERT_GT(std::abs(wanted.at("d_h0").values[0]), 1e-30);
  expect_within(check::compare(got, wanted), tested.tolerance());
  EXPECT_EQ(stack.records()[0].outcome, TimeRecord::kParallel);
  EXPECT_EQ(stack.records()[1].outcome, TimeRecord::kFellBack) << "backward is judged on its own";
}

TEST_F(ParallelTime, ThePlanTakesItOnlyWhereItPays) {
  const auto planned = [](Index steps, Index batch, Index budget = 0) {
    StackCase tested = small_case(steps, batch);
    tested.description.cell = Cell::lstm;
    return Stack(device(), tested.planned(), {.memory_budget = budget, .parallel_time = true});
  };
  const Stack folded = planned(32768, 1);
  EXPECT_TRUE(folded.folds());
  EXPECT_NE(folded.layers()[0].summary.find("chunks of"), std::string::npos);
  const Index budget = (folded.workspace_bytes() + folded.saved_bytes()) * 2 / 3;
  const Stack frugal = planned(32768, 1, budget);
  EXPECT_TRUE(frugal.folds());
  EXPECT_LE(frugal.workspace_bytes() + frugal.saved_bytes(), budget);

  const Stack wide = planned(4096, 2048), brief = planned(500, 1);
  EXPECT_FALSE(wide.folds());
  EXPECT_NE(wide.layers()[0].reasons.back().find("fills the device"), std::string::npos);
  EXPECT_FALSE(brief.folds());
  EXPECT_NE(brief.layers()[0].reasons.back().find("steps at once"), std::string::npos);
}

}  // namespace
}  // namespace elman::test

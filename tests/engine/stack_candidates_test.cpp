// The candidate kernels, in all that the tests of every kernel do not reach.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "backend/planner/divisions.h"
#include "core/cell_list.h"
#include "core/gpu_kernels.h"
#include "engine/stack_support.h"
#include "support/faulty_backend.h"

namespace elman::test {
namespace {

constexpr std::array kTensorPrecisions{Precision::tf32, Precision::bf16, Precision::fp16};

bool takes_all() { return full_run() || candidates_run(); }

StackCase demanding_case(Kernel kernel, Cell cell, Precision precision, Index hidden, Index batch) {
  return {
      .description = {.cell = cell, .precision = precision, .input = 27, .hidden = hidden, .recurrent_dropout = 0.2F},
      .options = {.kernel = kernel, .shards = 1},
      .steps = 4,
      .batch = batch,
      .ragged = true,
      .resets = true};
}

class Candidate : public testing::TestWithParam<Kernel> {
 protected:
  static Precision precision_at(int turn) {
    return multiplies_halves(GetParam()) ? Precision::tf32 : kTensorPrecisions.at(turn % kTensorPrecisions.size());
  }
};

TEST_P(Candidate, IsRefusedWhereItIsNotOfferedAndNeverChosen) {
  for (const Precision precision : kPrecisions) {
    if (!supports(precision)) continue;
    const StackCase tested = demanding_case(GetParam(), Cell::lstm, precision, 64, 40);
    EXPECT_FALSE(is_candidate(Stack(device(), tested.planned()).layers().front().kernel));
    if (offers(GetParam(), precision)) continue;
    expect_error(Error::Kind::unsupported, "", [&] { const Stack stack(device(), tested.planned(), tested.options); });
  }
}

TEST_P(Candidate, RunsEveryCellInBothDirections) {
  for (int turn = 0; const Cell cell : full_cells()) {
    for (int i = 0; i < (takes_all() && !multiplies_halves(GetParam()) ? 3 : 1); ++i, ++turn) {
      StackCase tested = demanding_case(GetParam(), cell, precision_at(turn), 75, 19);
      tested.description.bidirectional = true;
      if (offers(GetParam(), tested.description.precision)) expect_right(tested);
    }
  }
}

/// The planner would choose few of a kernel's divisions at sizes that a test can afford. So they are drawn from all of
/// those of a small Hopper, on which teams take several tiles in turn.
TEST_P(Candidate, IsRightHoweverItDividesALayer) {
  if (!offers(Kernel::resident, Precision::bf16)) GTEST_SKIP() << "no Hopper";
  GpuModel small = known_gpu("h100");
  small.multiprocessors = 16;
  for (int size = 1; size <= kLargestCluster; ++size) small.resident_clusters.at(size) = size <= 8 ? 16 / size : 0;
  const bool wide_batch = family_of(GetParam()) == Kernel::fused_step;
  SeededRandom random(static_cast<std::uint64_t>(GetParam()));
  for (int turn = 0; turn < (takes_all() ? 30 : wide_batch ? 5 : 2); ++turn) {
    const Index hidden = family_of(GetParam()) == Kernel::block ? 60 + random.below(68) : 30 + random.below(225);
    StackCase tested = demanding_case(GetParam(), full_cells().at((turn + 2) % full_cells().size()), precision_at(turn),
                                      hidden, 1 + random.below(wide_batch ? 300 : 30));
    tested.description.training = turn % 6 != 4;
    tested.steps = wide_batch ? 3 : 5;
    const Index draw = random.below(1 << 20);
    std::string chosen;
    FaultyBackend backend;
    backend.replans = [&](const LayerShape& shape) {
      const std::vector<Way> ways = ways_to_run(small, shape).front();
      const Way& way = ways.at(draw % std::ssize(ways));
      chosen = fmt::format("{}", fmt::join(way.division, " "));
      return weigh(small, shape, way).plan.value_or(LayerPlan{});
    };
    const check::Report report = check_stack(backend, stream(), tested);
    SCOPED_TRACE(describe(tested) + ", divided as " + chosen);
    expect_within(report, tested.tolerance());
  }
}

std::string name_for_test(const testing::TestParamInfo<Kernel>& tested) {
  std::string name(name_of(tested.param));
  std::ranges::replace(name, '-', '_');
  return name;
}

INSTANTIATE_TEST_SUITE_P(Each, Candidate, testing::ValuesIn(kCandidateKernels), name_for_test);

class InHalves : public testing::TestWithParam<Kernel> {
 protected:
  void SetUp() override {
    if (!offers(GetParam(), Precision::tf32)) GTEST_SKIP() << "not on this device";
  }
};

void scale(reference::Array& array, double factor) {
  for (double& value : array.values) value *= factor;
}

TEST_P(InHalves, KeepsTheErrorOfTf32AtAnyMagnitude) {
  for (const double size : {1e-15, 1e15}) {
    SCOPED_TRACE(size);
    // Without biases a ReLU layer is the same at every scale, so all of its h and its gradients are far from one.
    StackCase tested = demanding_case(GetParam(), Cell::relu, Precision::tf32, 75, 6);
    tested.description.bias = false;
    StackData data = make_data(tested);
    for (reference::Array* array : {&data.input.x, &data.input.initial[kH]}) scale(*array, size);
    for (reference::Array* array : {&data.d_y, &data.d_final[kH]}) scale(*array, 1 / size);
    expect_right(tested, data, run(tested, data));

    // One step, in which the size of W makes up for that of the given state.
    tested = demanding_case(GetParam(), Cell::lstm, Precision::tf32, 75, 6);
    tested.steps = 1;
    tested.ragged = tested.resets = false;
    data = make_data(tested);
    scale(data.input.weights.front().weight_hh, size);
    scale(data.input.initial[kH], 1 / size);
    expect_right(tested, data, run(tested, data));
  }
}

/// Where dropout takes away the h that a huge weight meets, the sum is made of the ordinary ones alone.
TEST_P(InHalves, KeepsOrdinaryWeightsBesideHugeOnes) {
  StackCase tested = demanding_case(GetParam(), Cell::lstm, Precision::tf32, 75, 6);
  tested.description.training = tested.ragged = tested.resets = false;
  tested.steps = 1;
  StackData data = make_data(tested);
  reference::Array& weights = data.input.weights.front().weight_hh;
  for (Index row = 0; row < tested.description.hidden; ++row) weights.at(0, row)[row] = 1e15;
  expect_right(tested, data, run(tested, data));
}

/// Thirty products in a row add up tf32's own rounding, so the yardstick is the same team's error in tf32.
/// Each row's is in effect one random number, so it takes many rows to compare them.
TEST_P(InHalves, KeepsAGradientThatFadesThroughAllOfFp16sRange) {
  StackCase tested = small_case(30, 40);
  tested.description.precision = Precision::tf32;
  tested.options.kernel = GetParam();
  StackData data = make_data(tested);
  scale(data.d_y, 0);
  scale(data.input.weights.front().weight_hh, 0.2);
  const Results got = run(tested, data);
  const reference::Vector& faded = got.at("d_h0").values;
  ASSERT_LT(std::abs(std::ranges::max(faded, {}, [](double value) { return std::abs(value); })), 1e-14);
  const double in_halves = judge(tested, data, got).worst().error;
  tested.options.kernel = family_of(GetParam());
  EXPECT_LT(in_halves, 1.25 * judge(tested, data, run(tested, data)).worst().error);
}

TEST_P(InHalves, KeepsOrdinaryStatesAndGradientsBesideHugeOnes) {
  for (const Cell cell : {Cell::relu, Cell::gru}) {
    StackCase tested = demanding_case(GetParam(), cell, Precision::tf32, 75, 6);
    tested.ragged = tested.resets = false;
    tested.steps = 1;
    StackData data = make_data(tested);
    // W neither reads nor feeds the huge unit, so no other sum is as large as it.
    reference::Array& weights = data.input.weights.front().weight_hh;
    for (Index row = 0; row < weights.rows; ++row) {
      weights.at(0, row)[3] = 0;
      if (row % 75 == 3) std::ranges::fill(weights.at(0, row), 0);
    }
    for (Index row = 0; row < tested.batch; ++row) data.input.initial[kH].at(0, row)[3] = data.d_y.at(0, row)[3] = 1e14;
    Results got = run(tested, data), wanted = expected_results(tested, data, got);
    for (Results* results : {&got, &wanted}) {
      std::erase_if(*results, [](const auto& entry) { return entry.first != "y" && entry.first != "d_h0"; });
      for (auto& [name, array] : *results) {
        for (Index row = 0; row < tested.batch; ++row) array.at(0, row)[3] = 0;
      }
    }
    expect_within(check::compare(got, wanted), tested.tolerance());
  }
}

TEST_P(InHalves, HoldsAWiderLayerThanTf32Does) {
  // In a cluster it is the warps of an LSTM's backward pass that run out, and not the room.
  const Cell cell = GetParam() == Kernel::half_cluster ? Cell::tanh : Cell::lstm;
  const auto widest = [cell](Kernel kernel) {
    StackCase tested = demanding_case(kernel, cell, Precision::tf32, 32, 2);
    try {
      for (;; tested.description.hidden += 32) Stack(device(), tested.planned(), tested.options);
    } catch (const Error&) {
      return tested.description.hidden - 32;
    }
  };
  const Index in_halves = widest(GetParam());
  EXPECT_GT(in_halves, widest(family_of(GetParam())));
  if (takes_all() && GetParam() != Kernel::half_grid)
    expect_right(demanding_case(GetParam(), cell, Precision::tf32, in_halves, 2));
}

INSTANTIATE_TEST_SUITE_P(Each, InHalves, testing::Values(Kernel::half_block, Kernel::half_cluster, Kernel::half_grid),
                         name_for_test);

}  // namespace
}  // namespace elman::test

// What only the sLSTM, layer norm and clipping have. The other tests of the stack take these cells too.

#include <algorithm>
#include <cmath>

#include "engine/stack_support.h"

namespace elman::test {
namespace {

/// Every gate of every step is near 100 or -100, in runs of steps, so that the past and the input both lead for long.
TEST(Slstm, StaysRightWithGateInputsOfAHundredOverTenThousandSteps) {
  StackCase base = small_case(thorough() ? 10'000 : 300, 2);
  base.description.cell = Cell::slstm;
  base.description.hidden = 16;
  base.description.gate_inputs = true;
  on_each_kernel(base, [](const StackCase& tested) {
    StackData data = make_data(tested);
    data.input.initial = {};
    // The float64 m is not rounded as it goes, and c and n have the other half of any difference.
    std::fill(data.d_final.begin() + 1, data.d_final.end(), reference::Array{});
    SeededRandom random(3);
    reference::Array& gates = data.input.x;
    for (Index column = 0; column < gates.rows * gates.width; ++column) {
      const Index run = Index{1} << random.below(15);
      double size = 0;
      for (Index step = 0; step < gates.steps; ++step) {
        if (step % run == 0) size = std::array{100.0, -100.0, 100.0, 6.0, 0.0}.at(random.below(5));
        gates.values[step * gates.rows * gates.width + column] = size;
      }
    }
    Results got = run(tested, data), wanted = expected_results(tested, data, got);
    for (const char* name : {"c_n", "n_n", "m_n", "d_c0", "d_n0", "d_m0"}) {
      EXPECT_TRUE(std::ranges::none_of(got.at(name).values, [](double value) { return std::isnan(value); })) << name;
      got.erase(name);
      wanted.erase(name);
    }
    expect_within(check::compare(got, wanted), tested.tolerance());
  });
}

/// With one side far ahead no rounding can change the leader, so every state may have a gradient.
TEST(Slstm, TakesGradientsForAllItsStates) {
  for (const double offset : {-7.0, 7.0}) {
    StackCase base = small_case(offset < 0 ? 3 : 1, 9);
    base.description.cell = Cell::slstm;
    base.description.gives_step_states = base.avoids_ties = true;
    base.saturation = {.gate = 0, .offset = offset};
    on_each_kernel(base, [](const StackCase& tested) { expect_right(tested); });
  }
}

TEST(CellClip, HoldsCAndStopsItsGradient) {
  constexpr float kClip = 0.25F;
  for (const bool layer_norm : {false, true}) {
    StackCase base = small_case(5, 9);
    base.description.cell = form_of(Cell::lstm, layer_norm, true);
    base.description.cell_clip = kClip;
    base.description.bidirectional = base.description.gives_step_states = base.ragged = base.resets = true;
    const auto test = [&](const StackCase& tested) {
      const StackData data = make_data(tested);
      const Results got = run(tested, data);
      const reference::Vector& c = got.at("c_steps").values;
      EXPECT_GT(std::ranges::count(c, kClip), std::ssize(c) / 50);
      EXPECT_EQ(std::ranges::min(c), -kClip);
      expect_right(tested, data, got);
    };
    for (const Precision precision : kPrecisions) {
      base.description.precision = precision;
      on_each_kernel(base, test);
    }
    base.description.precision = device().info().default_precision;
    base.description.projection = 11;
    test(base);
  }
}

TEST(CellForms, AreOnlyForTheCellsThatHaveThem) {
  expect_error(Error::Kind::invalid_argument, "gru cell has no clipping", [] { form_of(Cell::gru, true, true); });
  expect_error(Error::Kind::invalid_argument, "slstm cell has no layer norm",
               [] { form_of(Cell::slstm, true, false); });
  StackCase tested = small_case(1, 1);
  tested.description.cell_clip = 1;
  expect_error(Error::Kind::invalid_argument, "does not clip", [&] { const Stack stack(device(), tested.planned()); });
}

TEST(LayerNorm, ServesAGroupOfAnyWidth) {
  for (const Cell named : {Cell::lstm, Cell::gru}) {
    for (const Index hidden : {96, 530}) {
      StackCase tested = small_case(3, 3);
      tested.description.cell = form_of(named, true, false);
      tested.description.hidden = hidden;
      expect_right(tested);
    }
  }
}

/// These runs end before, on and after a step at which a CPU empties its sums, in plans with and without room for more.
TEST(LayerNorm, SumsItsGainsGradientsThroughAnyChunks) {
  if (device().info().gpu) GTEST_SKIP() << "only a CPU sums them in its time loop";
  constexpr Index kSpan = LayerBackwardOp::kNormSumSteps;
  for (const Cell named : {Cell::lstm, Cell::gru}) {
    for (const Index steps : {Index{1}, kSpan, kSpan + 1, 2 * kSpan + 3}) {
      for (const bool compact : {false, true}) {
        StackCase tested = small_case(steps, 5);
        tested.description.cell = form_of(named, true, false);
        tested.description.max_steps = compact ? steps : steps + 40;
        tested.description.max_real_steps = compact ? steps * tested.batch : 0;
        tested.description.bidirectional = tested.ragged = true;
        tested.resets = !compact;
        tested.options = {.shards = 2, .chunk_steps = 20, .checkpointed = steps == kSpan + 1, .compact = compact};
        expect_right(tested);
      }
    }
  }
}

/// All of a bias's terms have one sign, so a single running sum in fp32 would soon drop their last digits.
TEST(LayerNorm, KeepsItsGradientsDigitsOverALongSequence) {
  if (device().info().gpu) GTEST_SKIP() << "only a CPU sums them in its time loop";
  StackCase tested = small_case(50'000, 1);
  tested.description.cell = form_of(Cell::lstm, true, false);
  tested.description.hidden = 8;
  StackData data = make_data(tested);
  std::ranges::fill(data.input.x.values, 1);
  std::ranges::fill(data.d_y.values, 1);
  // Each step starts afresh, so all have the same terms, and none can magnify another's rounding.
  data.input.resets.assign(tested.steps, 1);
  expect_right(tested, data, run(tested, data));
}

/// The gates keep c as it is: near 100, with a variance that is about one last bit of its square.
TEST(LayerNorm, FindsASmallSpreadRoundALargeC) {
  StackCase base = small_case(2, 5);
  base.description.cell = form_of(Cell::lstm, true, false);
  base.description.training = false;
  base.saturation = {.gate = 1, .offset = 30, .balanced = true};
  on_each_kernel(base, [](const StackCase& tested) {
    StackData data = make_data(tested);
    for (double& c : data.input.initial[1].values) c = 100 + std::round(c * 64) / 1024;
    // Even an exact mean is rounded to fp32, which at 100 moves every unit by a ten-thousandth of that spread.
    expect_within(judge(tested, data, run(tested, data)), std::max(tested.tolerance(), 2e-4));
  });
}

/// From a zero state W h has no variance, and only the epsilon is left.
TEST(LayerNorm, StartsFromAZeroState) {
  for (const Cell named : {Cell::lstm, Cell::gru}) {
    StackCase base = small_case(3, 5);
    base.description.cell = form_of(named, true, false);
    on_each_kernel(base, [](const StackCase& tested) {
      StackData data = make_data(tested);
      data.input.initial = {};
      expect_right(tested, data, run(tested, data));
    });
  }
}

}  // namespace
}  // namespace elman::test

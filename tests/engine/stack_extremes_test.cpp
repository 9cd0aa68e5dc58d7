// What trained networks and real data hold, and fresh weights do not: saturated gates, long memories and infinities.

#include <algorithm>
#include <cmath>
#include <map>

#include "core/cell_list.h"
#include "core/gpu_kernels.h"
#include "engine/stack_support.h"

namespace elman::test {
namespace {

constexpr double kInfinite = std::numeric_limits<double>::infinity();
constexpr int kForgetGate = 1;

/// The cells whose activations level off, which a ReLU's does not.
std::vector<Cell> saturating_cells() {
  std::vector<Cell> cells(kCells.begin(), kCells.end());
  std::erase_if(cells, [](Cell cell) { return reference::equations_of(cell).switches(); });
  return cells;
}

/// Calls `test` with the case in each precision and on each kernel that has it.
void on_each_precision_and_kernel(StackCase base, const std::function<void(const StackCase&)>& test) {
  for (const Precision precision : kPrecisions) {
    base.description.precision = precision;
    if (supports(precision)) on_each_kernel(base, test);
  }
}

class Saturated : public testing::TestWithParam<Cell> {};

TEST_P(Saturated, EachGateKeepsItsGradientAtEitherEnd) {
  StackCase base = small_case(4, 16);
  base.description.cell = GetParam();
  int turn = 0;
  on_each_precision_and_kernel(base, [&](StackCase tested) {
    // Beyond 7, a closed gate leaves outputs that are too small for fp16 to hold.
    const bool has_range = tested.description.precision != Precision::fp16;
    for (int gate = 0; gate < std::ssize(reference::equations_of(GetParam()).curves); ++gate) {
      for (const double offset : {7.0, -7.0, 3.0, has_range ? 12.0 : 5.0, has_range ? -12.0 : -5.0}) {
        if (!thorough() && turn++ % 3 != 0) continue;
        tested.saturation = {gate, offset};
        expect_right(tested);
      }
    }
  });
}

INSTANTIATE_TEST_SUITE_P(Cells, Saturated, testing::ValuesIn(saturating_cells()),
                         [](const auto& tested) { return std::string(name_of(tested.param)); });

TEST(StackExtremes, LongMemoriesKeepTheirGradients) {
  StackCase base = small_case(300, 3);
  base.description.hidden = 32;
  int turn = 0;
  on_each_precision_and_kernel(base, [&](StackCase tested) {
    for (const Cell cell : kCells) {
      const auto& memory = reference::equations_of(cell).memory;
      tested.description.cell = cell;
      if (!memory || !offers(tested)) continue;
      for (const double offset : {3.0, 7.0}) {
        if (!thorough() && turn++ % 7 != 1) continue;
        tested.saturation = {.gate = memory->curve, .offset = memory->direction * offset, .balanced = true};
        expect_right(tested);
      }
    }
  });
}

/// How far each float64 result itself moves if the weights and inputs are off by the precision's rounding error.
std::map<std::string, double> sensitivities(const StackCase& tested, const StackData& data) {
  const Precision precision = tested.description.precision;
  const double roundoff = precision == Precision::fp32 ? 0x1p-24 : precision == Precision::bf16 ? 0x1p-8 : 0x1p-11;
  SeededRandom random(1);
  std::map<std::string, double> largest;
  for (int draw = 0; draw < 4; ++draw) {
    StackData moved = data;
    reference::SublayerWeights& weights = moved.input.weights.front();
    for (reference::Array* array : {&weights.weight_ih, &weights.weight_hh, &moved.input.x}) {
      for (double& value : array->values) value *= 1 + roundoff * (2 * random.uniform() - 1);
    }
    for (const auto& [name, error] : judge(tested, data, expected_results(tested, moved, {})).deviations) {
      largest[name] = std::max(largest[name], error);
    }
  }
  return largest;
}

/// With only its forget gate held open, an LSTM sums hundreds of steps in c, and so magnifies the rounding of its own
/// weights, which no kernel can avoid. The kernels may add the usual limit to that.
TEST(StackExtremes, AnLstmThatSumsItsInputsIsAsRightAsItsRoundedWeightsAllow) {
  StackCase base = small_case(300, 3);
  base.description.cell = Cell::lstm;
  base.description.hidden = 32;
  int turn = 0;
  on_each_precision_and_kernel(base, [&](StackCase tested) {
    for (const double offset : {3.0, 7.0}) {
      if (!thorough() && turn++ % 7 != 1) continue;
      tested.saturation = {kForgetGate, offset};
      const StackData data = make_data(tested);
      const auto unavoidable = sensitivities(tested, data);
      for (const auto& [name, error] : judge(tested, data, run(tested, data)).deviations) {
        ASSERT_LT(unavoidable.at(name), 0.25) << name << " is too sensitive to tell anything";
        EXPECT_LE(error, unavoidable.at(name) + tested.tolerance()) << name << " with a bias of " << offset;
      }
    }
  });
}

/// Past the range of their exponentials the gates are just open or shut.
TEST(StackExtremes, GatesOfAnySizeStayFinite) {
  on_each_kernel_and_cell(small_case(3, 9), [](const StackCase& tested) {
    if (reference::equations_of(tested.description.cell).switches()) return;
    StackData data = make_data(tested);
    constexpr std::array kSizes{0.0, 20.0, 44.5, 80.0, 87.5, 88.5, 0.0, 177.0, 200.0, 1e30, 0.0};
    for (std::size_t i = 0; double& bias : data.input.weights.front().bias_ih.values) {
      bias += (i % 2 == 0 ? 1 : -1) * kSizes.at(i % kSizes.size());
      ++i;
    }
    expect_right(tested, data, run(tested, data));
  });
}

/// With no gradient for the final c, all of the first c's comes through the slope of a saturated tanh.
TEST(StackExtremes, AnLstmsLargeCellStateKeepsItsOwnGradient) {
  StackCase base = small_case(3, 9);
  base.description.cell = Cell::lstm;
  base.saturation = {.gate = kForgetGate, .offset = 7, .balanced = true};
  on_each_precision_and_kernel(base, [](const StackCase& tested) {
    for (const double size : {2.0, 5.0, 9.0, 20.0}) {
      if (size > 5 && tested.description.precision == Precision::fp16) break;
      if (size != (tested.description.precision == Precision::fp16 ? 5 : 9) &&
          tested.options.kernel != Kernel::plain_step)
        continue;
      StackData data = make_data(tested);
      for (double& c : data.input.initial[1].values) c += std::copysign(size, c);
      std::ranges::fill(data.d_final[1].values, 0);
      expect_right(tested, data, run(tested, data));
    }
  });
}

/// fp16 ends at 65504, and a c that has summed a long stream need not.
TEST(StackExtremes, AnLstmsHugeCellStateKeepsItsForgetGatesGradient) {
  StackCase base = small_case(3, 9);
  base.description.cell = Cell::lstm;
  base.description.precision = supports(Precision::fp16) ? Precision::fp16 : Precision::fp32;
  on_each_kernel(base, [](const StackCase& tested) {
    StackData data = make_data(tested);
    for (double& c : data.input.initial[1].values) c = std::copysign(3e4 + 3e5 * std::abs(c), c);
    // The gate's gradient is about c times this, and must itself fit fp16.
    for (double& d_c : data.d_final[1].values) d_c /= 512;
    expect_right(tested, data, run(tested, data));
  });
}

TEST(StackExtremes, AnInfiniteInputSaturatesItsStepAndSpreadsNoFurther) {
  StackCase base = small_case(4, 3);
  base.description.layers = 2;
  base.description.bidirectional = true;
  for (const Cell cell : saturating_cells()) {
    // An exponential gate does not level off, and an infinity has no norm.
    if (cell == Cell::slstm || description_of(cell).normalises) continue;
    base.description.cell = cell;
    on_each_kernel(base, [](StackCase tested) {
      for (const bool fuses_input : {false, true}) {
        if (fuses_input && !may_fuse_input(tested)) continue;
        tested.options.fuses_input = fuses_input;
        StackData data = make_data(tested);
        data.input.x.at(1, 0)[5] = kInfinite;
        data.input.x.at(2, 2)[12] = -kInfinite;
        const Results wanted = expected_results(tested, data, {});
        for (const char* name : {"y", "d_x", "d_weight_hh_l0"}) {
          ASSERT_TRUE(std::ranges::all_of(wanted.at(name).values, [](double value) { return std::isfinite(value); }));
        }
        expect_right_where_finite(tested, data);
      }
    });
  }
}

TEST(StackExtremes, AnInfiniteInitialStateSpreadsNoFurtherThanItMust) {
  StackCase base = small_case(3, 3);
  base.description.cell = Cell::lstm;
  const auto test = [](const StackCase& tested) {
    StackData data = make_data(tested);
    data.input.initial[0].at(0, 1)[4] = kInfinite;
    expect_right_where_finite(tested, data);
  };
  on_each_kernel(base, test);
  base.description.projection = 11;
  test(base);
}

TEST(StackExtremes, ANanReachesAllThatDependsOnItAndNothingElse) {
  for (const Cell cell : kCells) {
    StackCase base = small_case(4, 3);
    base.description.cell = cell;
    on_each_kernel(base, [](const StackCase& tested) {
      StackData data = make_data(tested);
      data.input.x.at(2, 1)[0] = kNotANumber;
      expect_right_where_finite(tested, data);
    });
  }
}

TEST(StackExtremes, ReluOfNanLetsTheGradientThrough) {
  StackCase base = small_case(1, 1);
  base.description.cell = Cell::relu;
  on_each_kernel(base, [](const StackCase& tested) {
    StackData data = make_data(tested);
    data.input.x.values.front() = kNotANumber;
    reference::Vector wanted = data.d_y.values;
    reference::add(data.d_final[0].values, wanted);
    EXPECT_LE(check::relative_error(run(tested, data).at("d_bias_ih_l0").values, wanted), tested.tolerance());
  });
}

}  // namespace
}  // namespace elman::test

// Every build of the vector code that this processor can run, and every way in which threads share the work.

#include <gtest/gtest.h>

#include <cmath>
#include <limits>
#include <tuple>

#include "backend/cpu/instruction_sets.h"
#include "backend/cpu/open.h"
#include "backend/cpu/row_kernels.h"
#include "support/cells.h"
#include "verify/loss_case.h"
#include "verify/stack_case.h"

namespace elman::cpu {
namespace {

using check::StackCase;

constexpr double kTolerance = check::tolerance(Precision::fp32);

class Cpu {
 public:
  explicit Cpu(int threads) : backend_(open_cpu_backend(threads)), stream_(backend_->create_stream(Priority::normal)) {}

  Backend& backend() { return *backend_; }
  Stream& stream() { return *stream_; }

  void expect_right(const StackCase& tested) {
    expect_within(describe(tested), check_stack(*backend_, *stream_, tested));
  }
  void expect_right(const check::LossCase& tested) {
    expect_within(describe(tested), check_loss(*backend_, *stream_, tested));
  }

 private:
  static void expect_within(const std::string& name, const check::Report& report) {
    EXPECT_TRUE(report.within(kTolerance)) << name << '\n' << describe(report);
  }

  std::unique_ptr<Backend> backend_;
  std::unique_ptr<Stream> stream_;
};

class InstructionSet : public testing::TestWithParam<std::string> {
 protected:
  Cpu& cpu() { return cpu_; }

 private:
  InstructionSetScope scope_{GetParam()};
  Cpu cpu_{1};
};

TEST_P(InstructionSet, IsTheOneInUse) {
  EXPECT_EQ(cpu().backend().info().description, "cpu (1 thread, " + GetParam() + ")");
}

TEST_P(InstructionSet, RunsEveryCellAndTileShape) {
  for (const Cell cell : kCells) {
    // Rows end one by one, so tiles of every height occur, and the widths leave one, two and three strips over.
    for (const Index hidden : {75, 91, 107}) {
      cpu().expect_right({.description = {.cell = cell,
                                          .input = 19,
                                          .hidden = hidden,
                                          .projection = cell == Cell::lstm && hidden == 91 ? 40 : 0,
                                          .layers = 2,
                                          .dropout = 0.2F,
                                          .recurrent_dropout = 0.2F},
                          .steps = 14,
                          .batch = hidden == 75 ? 17 : 8,
                          .ragged = true,
                          .resets = true});
    }
  }
}

TEST_P(InstructionSet, ComputesTheLoss) {
  for (const Index classes : {3, 16, 1100}) {
    cpu().expect_right(check::LossCase{.shape = {.width = 37, .classes = classes, .chunk_rows = 150},
                                       .rows = 310,
                                       .row_weights = true,
                                       .ignored_share = 0.2,
                                       .smoothing = 0.1F});
  }
}

TEST_P(InstructionSet, MultipliesATransposedMatrixAcrossEveryBlockEdge) {
  constexpr Index kRows = 203, kColumns = 277, kDepth = 263;
  SeededRandom random(1);
  const reference::Array a = check::uniform_array(random, DType::f32, 1, kDepth, kRows, 1);
  for (const bool transpose_b : {false, true}) {
    const Index b_rows = transpose_b ? kColumns : kDepth, b_width = transpose_b ? kDepth : kColumns;
    const reference::Array b = check::uniform_array(random, DType::f32, 1, b_rows, b_width, 1);
    reference::Array c = check::uniform_array(random, DType::f32, 1, kRows, kColumns, 1);
    const auto placed = [&](const reference::Array& array) {
      check::PlacedArray result(cpu().backend(), cpu().stream(), array, DType::f32, check::Arrangement::strided);
      result.upload(array);
      return result;
    };
    const check::PlacedArray left = placed(a), right = placed(b), sums = placed(c);
    cpu().backend().gemm({Precision::fp32, left.view(), true, right.view(), transpose_b, sums.view(), true},
                         cpu().stream());
    for (Index k = 0; k < kDepth; ++k) {
      reference::Vector b_row(kColumns);
      for (Index j = 0; j < kColumns; ++j) b_row[j] = transpose_b ? b.at(0, j)[k] : b.at(0, k)[j];
      reference::add_outer_product(a.at(0, k), b_row, c);
    }
    EXPECT_LE(check::relative_error(sums.download().values, c.values), kTolerance);
  }
}

TEST_P(InstructionSet, TanhIsAccurateAtEverySizeAndKeepsNan) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  std::vector<float> x{0, kInfinity, -kInfinity, 3e38F};
  for (int i = -8000; i < 700; ++i) x.push_back(std::exp2(static_cast<float>(i) / 100) * (i % 2 == 0 ? 1.0F : -1.0F));
  x.push_back(std::numeric_limits<float>::quiet_NaN());
  std::vector<float> y(x.size());
  row_kernels().activate(Activation::tanh, x.data(), nullptr, std::ssize(x), y.data());
  for (std::size_t i = 0; i + 1 < x.size(); ++i) {
    const double wanted = std::tanh(double{x[i]});
    ASSERT_NEAR(y[i], wanted, 1e-6 * std::abs(wanted)) << x[i];
  }
  EXPECT_TRUE(std::isnan(y.back()));
  row_kernels().activate(Activation::relu, x.data(), nullptr, std::ssize(x), y.data());
  EXPECT_TRUE(std::isnan(y.back()));
}

TEST_P(InstructionSet, GatesSaturateWithoutOverflow) {
  for (const Cell cell : {Cell::lstm, Cell::gru}) {
    const StackCase tested{.description = {.cell = cell, .input = 5, .hidden = 40}, .steps = 3, .batch = 4};
    check::StackData data = make_data(tested);
    reference::Vector& bias = data.input.weights[0].bias_ih.values;
    for (std::size_t i = 0; i < bias.size(); i += 3)
      bias[i] = std::ldexp(i % 2 == 0 ? 1 : -1, 5 + static_cast<int>(i % 100));
    const check::Report report = judge(tested, data, run_stack(cpu().backend(), cpu().stream(), tested, data));
    EXPECT_TRUE(report.within(kTolerance)) << describe(report);
  }
}

TEST_P(InstructionSet, ReadsUnpackedWeights) {
  Cpu cpu(1);
  for (const auto& [cell, input, batch] : {std::tuple{Cell::gru, 3, 5}, {Cell::tanh, 37, 64}, {Cell::lstm, 32, 1}}) {
    const StackCase tested{.description = {.cell = cell,
                                           .input = input,
                                           .hidden = 70,
                                           .backward_takes_weights = true,
                                           .fp32_weights = true},
                           .batch = batch};
    EXPECT_TRUE(Stack(cpu.backend(), tested.planned()).layers().front().reads_callers_matrices);
    cpu.expect_right(tested);
  }
}

INSTANTIATE_TEST_SUITE_P(AtHand, InstructionSet, testing::ValuesIn(instruction_sets()), [](const auto& tested) {
  std::string name = tested.param;
  std::erase(name, '-');
  return name;
});

TEST(InstructionSets, EndWithPortableCode) {
  // On Arm, NEON is always there, so no plainer code is built.
  EXPECT_TRUE(instruction_sets().back() == "portable" || instruction_sets().back().starts_with("N"));
}

TEST(Threads, ShareOutGroups) {
  Cpu cpu(3);
  for (const Cell cell : {Cell::gru, form_of(Cell::lstm, true, false)}) {
    for (const auto& [groups, units, batch] : {std::tuple{2, 70, 53}, {7, 90, 1}, {45, 8, 3}}) {
      const StackCase tested{
          .description = {.cell = cell, .input = 19, .hidden = Index{groups} * units, .groups = groups},
          .steps = 24,
          .batch = batch,
          .resets = true};
      EXPECT_NE(Stack(cpu.backend(), tested.planned()).layers().front().summary.find("own groups"), std::string::npos)
          << describe(tested);
      cpu.expect_right(tested);
    }
  }
}

TEST(Threads, ShareOutRowsOrUnits) {
  Cpu cpu(3);
  for (const Cell cell : kCells) {
    for (const auto& [batch, hidden, division] : {std::tuple{53, 70, "own rows"}, std::tuple{1, 600, "own units"}}) {
      if (batch == 1 && description_of(cell).normalises) continue;
      const StackCase tested{.description = {.cell = cell,
                                             .input = 19,
                                             .hidden = hidden,
                                             .projection = cell == Cell::lstm ? hidden / 2 : 0,
                                             .bidirectional = true,
                                             .recurrent_dropout = 0.2F},
                             .steps = 12,
                             .batch = batch,
                             .resets = true};
      EXPECT_NE(Stack(cpu.backend(), tested.planned()).layers().front().summary.find(division), std::string::npos)
          << describe(tested);
      cpu.expect_right(tested);
      StackCase inference = tested;
      inference.description.training = false;
      cpu.expect_right(inference);
    }
  }
  cpu.expect_right(check::LossCase{.shape = {.width = 64, .classes = 700}, .rows = 600, .ignored_share = 0.1});
}

TEST(TimeLoop, LeavesALargeUUnpackedForFewRows) {
  Cpu cpu(2);
  for (const Cell cell : test::cells_without_norms()) {
    for (const Index steps : {19, 43}) {
      const StackCase tested{
          .description = {.cell = cell, .input = 3300 / gate_count(cell), .hidden = 75, .bidirectional = true},
          .steps = steps,
          .batch = 3,
          .ragged = true};
      EXPECT_EQ(Stack(cpu.backend(), tested.planned()).layers().front().fuses_input, steps == 43) << describe(tested);
      cpu.expect_right(tested);
    }
  }
}

TEST(Threads, LeaveTheCallersFloatingPointModeAlone) {
  Cpu(2).expect_right(StackCase{.description = {.input = 64, .hidden = 64}, .steps = 20, .batch = 32});
  const volatile float smallest = std::numeric_limits<float>::min();
  EXPECT_GT(smallest / 4, 0);
}

}  // namespace
}  // namespace elman::cpu

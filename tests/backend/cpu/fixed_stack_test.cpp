// A streamer on every build of the vector code, in every kind of integers, and with every way of sharing its work.

#include <gtest/gtest.h>

#include <cmath>
#include <optional>

#include "backend/cpu/fixed/products.h"
#include "backend/cpu/instruction_sets.h"
#include "backend/cpu/scripted_governor.h"
#include "core/cell_list.h"
#include "support/streamer_case.h"

namespace elman::cpu {
namespace {

using check::StackCase;
using test::Floats;

constexpr double kInt8Tolerance = 2e-2;

double limit_of(std::int32_t precision) {
  return precision == ELMAN_INT8 ? kInt8Tolerance : check::tolerance(Precision::fp32);
}

test::StreamerCase streamer_for(const StackCase& tested, std::int32_t precision, int threads = 1) {
  elman_device* device = nullptr;
  EXPECT_EQ(elman_device_open("cpu", threads, &device), ELMAN_OK);
  const std::unique_ptr<elman_device, void (*)(elman_device*)> held(device, elman_device_destroy);
  return {device, tested, precision};
}

StackCase case_of(Cell cell, Index input, Index hidden, Index steps, Index batch, int layers = 2) {
  return {.description = {.cell = cell, .input = input, .hidden = hidden, .layers = layers, .training = false},
          .steps = steps,
          .batch = batch,
          .ragged = batch > 1};
}

/// Calls `test` with each instruction set that the processor has, with and without VNNI.
void on_each_instruction_set(const std::function<void()>& test) {
  for (const std::string& name : instruction_sets()) {
    const InstructionSetScope scope(name);
    SCOPED_TRACE(name);
    test();
    if (!uses_vnni()) continue;
    const WithoutVnni without;
    SCOPED_TRACE("without VNNI");
    test();
  }
}

TEST(FixedStack, EveryInstructionSetRunsEveryCellAndTileShape) {
  on_each_instruction_set([] {
    Index turn = 0;
    for (const Cell cell : named_cells()) {
      for (const Index hidden : {1, 18, 67}) {
        // The first layer's U stays in fp32 for the narrow inputs, and has 8 bits for the wide one.
        StackCase tested = case_of(cell, std::array{1, 70, 23, 70}.at(turn % 4), hidden, 4, 1 + turn % 8);
        if (cell == Cell::lstm && hidden == 67) tested.description.projection = 21;
        ++turn;
        for (const std::int32_t precision : {std::int32_t{ELMAN_FP32}, std::int32_t{ELMAN_INT8}}) {
          test::StreamerCase streamer = streamer_for(tested, precision);
          const std::vector<Floats> whole = streamer.run({tested.steps});
          EXPECT_LE(streamer.error_of(whole), limit_of(precision)) << describe(tested) << ", precision " << precision;
          streamer.restart();
          EXPECT_TRUE(streamer.run({1}) == whole) << describe(tested) << ", precision " << precision;
        }
      }
    }
  });
}

TEST(FixedStack, CutsLongCallsAndLargeBatchesWithNoChangeOfBits) {
  for (const StackCase& tested : {case_of(Cell::gru, 3, 5, 1700, 1, 4), case_of(Cell::lstm, 3, 5, 37, 101, 3)}) {
    test::StreamerCase streamer = streamer_for(tested, ELMAN_FP32);
    const std::vector<Floats> whole = streamer.run({tested.steps});
    EXPECT_LE(streamer.error_of(whole), limit_of(ELMAN_FP32)) << describe(tested);
    streamer.restart();
    EXPECT_TRUE(streamer.run({1, 5, 18}) == whole) << describe(tested);
  }
}

TEST(FixedStack, ThreadsChangeNoBitEvenIfTheirTeamBreaksUp) {
  StackCase by_units = case_of(Cell::lstm, 40, 900, 8, 1, 1), by_rows = case_of(Cell::gru, 40, 70, 40, 50);
  StackCase by_directions = case_of(Cell::lstm, 40, 150, 120, 1);
  by_units.description.projection = 600;
  by_directions.description.bidirectional = true;
  for (const StackCase& tested : {by_units, by_rows, by_directions}) {
    for (const std::int32_t precision : {std::int32_t{ELMAN_FP32}, std::int32_t{ELMAN_INT8}}) {
      SCOPED_TRACE(describe(tested) + ", precision " + std::to_string(precision));
      const std::vector<Floats> alone = streamer_for(tested, precision).run({tested.steps});
      test::StreamerCase streamer = streamer_for(tested, precision, 4);
      for (const auto& [most, patience] : {std::pair{4, kNever}, {3, 0}, {2, 7}}) {
        ScriptedGovernor governor(most, patience);
        const GovernorScope scope(governor);
        streamer.restart();
        EXPECT_TRUE(streamer.run({tested.steps}) == alone) << most << " threads";
        EXPECT_GT(governor.largest_team, 1);
      }
    }
  }
}

/// One row of inputs times a matrix whose weights are all the same, as the first of its results.
float product_of(Numbers numbers, float weight, const Floats& inputs) {
  const Index depth = std::ssize(inputs);
  Floats weights(depth, weight), result(kLine);
  const Tensor view = Tensor::matrix(weights.data(), DType::f32, 1, depth);
  FixedMatrix matrix(view, numbers);
  const Memory memory = allocate(matrix.bytes()), scratch = allocate(matrix.scratch_bytes());
  std::fill_n(static_cast<std::byte*>(memory.get()), matrix.bytes(), std::byte{0});
  const std::array<Index, 1> first{0};
  matrix.lay_out(view, first, memory.get());
  matrix.multiply(
      {inputs.data(), first, {0, kLine}, false, result.data(), kLine, static_cast<std::byte*>(scratch.get())});
  return result.front();
}

TEST(FixedStack, IntegerSumsDoNotOverflowAndHideNoNan) {
  on_each_instruction_set([] {
    constexpr Index kDepth = 4099;
    for (const Numbers numbers : {Numbers::int8, Numbers::int16}) {
      for (const float input : {1.0F, -1.0F, 1e25F, -1e-25F}) {
        for (const float weight : {2.0F, -2.0F}) {
          EXPECT_NEAR(product_of(numbers, weight, Floats(kDepth, input)) / (weight * input * kDepth), 1, 2e-3)
              << name_of(numbers) << ' ' << input;
        }
      }
      EXPECT_EQ(product_of(numbers, 1, Floats(kDepth, 0)), 0);
      EXPECT_EQ(product_of(numbers, 0, Floats(kDepth, 1)), 0);
      for (const float bad : {test::StreamerCase::kPoison, std::numeric_limits<float>::infinity()}) {
        EXPECT_TRUE(std::isnan(product_of(numbers, 1, {1, bad, 2})));
      }
    }
  });
}

}  // namespace
}  // namespace elman::cpu

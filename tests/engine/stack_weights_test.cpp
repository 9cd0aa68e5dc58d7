// Stacks whose backward pass is given the weights again, and those that read them where they are.

#include "core/cell_list.h"
#include "engine/stack_support.h"

namespace elman::test {
namespace {

StackCase with_weights_given_again(StackCase tested) {
  tested.description.backward_takes_weights = true;
  return tested;
}

TEST(StackWeights, GivenAgainTheyGiveTheBitsOfSavedOnes) {
  StackCase tested = small_case(5, 3);
  tested.description.layers = 2;
  tested.description.bidirectional = true;
  tested.ragged = true;
  // Once they must be staged, and once they can be read in place.
  for (const bool staged : {true, false}) {
    tested.description.input = tested.description.hidden = staged ? 21 : 32;
    tested.weight_type = staged ? DType::f32 : storage_type(tested.description.precision);
    tested.options.checkpointed = staged;
    on_each_kernel_and_cell(tested, [](const StackCase& each) {
      const StackData data = make_data(each);
      const Results got = run(with_weights_given_again(each), data);
      expect_right(each, data, got);
      expect_same_bits(got, run(each, data));
    });
  }
}

TEST(StackWeights, GivenAgainTheyAreRightWithAProjectionAndInTf32) {
  StackCase tested = with_weights_given_again(small_case(5, 3));
  if (supports(Precision::tf32)) tested.description.precision = Precision::tf32;
  expect_right(tested);
  tested.description.cell = Cell::lstm;
  tested.description.projection = 9;
  expect_right(tested);
}

TEST(StackWeights, GivenAgainTheyAreNotSavedAndMustBeThere) {
  StackCase tested = with_weights_given_again(small_case(1, 1));
  tested.description.cell = Cell::lstm;
  const auto saved_bytes = [&](Index input) {
    StackDescription description = tested.planned();
    description.input = input;
    description.hidden = 512;
    return Stack(device(), description).saved_bytes();
  };
  EXPECT_EQ(saved_bytes(64), saved_bytes(512));
  EXPECT_LT(saved_bytes(512), 8 * 512 * Index{sizeof(float)});

  Fixture fixture(tested, make_data(tested));
  fixture.runner.backward.weights = {};
  expect_error(Error::Kind::invalid_argument, "weights has 0 entries", [&] { fixture.runner.run_passes(); });
}

TEST(StackWeights, FewRowsOnTheCpuReadThemInPlaceAtAnyWidth) {
  if (device().info().gpu) GTEST_SKIP() << "a GPU needs padded widths";
  struct Sizes {
    Index input, hidden, steps, batch;
    int layers;
  };
  for (const Cell cell : cells_without_norms()) {
    for (const Sizes& sizes : {Sizes{3, 5, 1, 1, 1}, {35, 70, 1, 61, 1}, {16, 48, 2, 3, 2}, {17, 277, 3, 7, 2}}) {
      StackCase tested = with_weights_given_again(small_case(sizes.steps, sizes.batch));
      tested.description.cell = cell;
      tested.description.input = sizes.input;
      tested.description.hidden = sizes.hidden;
      tested.description.layers = sizes.layers;
      tested.description.fp32_weights = true;
      tested.description.bidirectional = tested.ragged = tested.resets = sizes.steps > 1;
      tested.description.recurrent_dropout = sizes.steps > 1 ? 0.25F : 0;
      tested.arrangement = sizes.input % 2 == 0 ? check::Arrangement::time_major : check::Arrangement::strided;
      EXPECT_TRUE(Stack(device(), tested.planned()).layers().front().reads_callers_matrices) << describe(tested);
      expect_right(tested);
    }
  }
  const Stack step(device(), {.cell = Cell::lstm,
                              .input = 500,
                              .hidden = 500,
                              .max_steps = 1,
                              .max_batch = 1,
                              .backward_takes_weights = true,
                              .fp32_weights = true});
  EXPECT_LT(step.workspace_bytes(), 4 * 500 * 500 * Index{sizeof(float)} / 50);
}

TEST(StackWeights, ASingleStepOnTheCpuInfersWithoutScratch) {
  if (device().info().gpu) GTEST_SKIP() << "it is the CPU's plan";
  for (const Cell cell : cells_without_norms()) {
    for (const bool training : {false, true}) {
      StackCase tested = with_weights_given_again(small_case(1, 7));
      tested.description.cell = cell;
      tested.description.hidden = 80;
      tested.description.layers = 2;
      tested.description.training = training;
      tested.description.fp32_weights = tested.description.bidirectional = tested.ragged = tested.resets = true;
      tested.description.recurrent_dropout = 0.25F;
      EXPECT_EQ(Stack(device(), tested.planned()).layers().back().scratch_bytes > 0, training) << describe(tested);
      expect_right(tested);
    }
  }
}

TEST(StackWeights, ThatBreakThePromiseOfFp32AreRefused) {
  StackCase tested = small_case(1, 1);
  tested.description.fp32_weights = true;
  tested.weight_type = DType::bf16;
  expect_error(Error::Kind::invalid_argument, "weights[0].weight_ih must be fp32",
               [&] { run(tested, make_data(tested)); });
}

}  // namespace
}  // namespace elman::test

// Every cell, kernel and precision against the reference.

#include <fmt/core.h>

#include <tuple>

#include "core/cell_list.h"
#include "engine/stack_support.h"

namespace elman::test {
namespace {

class StackGrid : public testing::TestWithParam<std::tuple<Cell, Kernel, Precision>> {};

/// No multiple of any tile, and for the kernels that split H between blocks, enough for several.
Index awkward_hidden(Kernel kernel) { return kernel == Kernel::block || kernel == Kernel::plain_step ? 43 : 139; }

TEST_P(StackGrid, MatchesTheReferenceOrIsRefused) {
  const auto [cell, kernel, precision] = GetParam();
  StackCase tested{.description = {.cell = cell, .precision = precision, .input = 27, .hidden = awkward_hidden(kernel)},
                   .options = {.kernel = kernel},
                   .steps = 5,
                   .batch = 19};
  if (!offers(tested)) {
    expect_error(Error::Kind::unsupported, "", [&] { const Stack stack(device(), tested.planned(), tested.options); });
    return;
  }
  for (const bool bidirectional : {false, true}) {
    for (const bool ragged : {false, true}) {
      if (bidirectional != ragged && !thorough()) continue;
      tested.description.bidirectional = bidirectional;
      tested.ragged = ragged;
      expect_right(tested);
    }
  }
}

std::string grid_name(const testing::TestParamInfo<StackGrid::ParamType>& tested) {
  const auto [cell, kernel, precision] = tested.param;
  std::string name = fmt::format("{}_{}_{}", name_of(cell), name_of(kernel), name_of(precision));
  std::erase_if(name, [](char letter) { return letter == '-' || letter == ' '; });
  return name;
}

INSTANTIATE_TEST_SUITE_P(Forced, StackGrid,
                         testing::Combine(testing::ValuesIn(kCells), testing::ValuesIn(kForcedKernels),
                                          testing::ValuesIn(kPrecisions)),
                         grid_name);
INSTANTIATE_TEST_SUITE_P(Chosen, StackGrid,
                         testing::Combine(testing::ValuesIn(kCells), testing::Values(Kernel::automatic),
                                          testing::ValuesIn(kPrecisions)),
                         grid_name);

TEST(StackKernels, ResetsAndBothDropoutsWorkOnEveryKernel) {
  StackCase base = small_case(6, 11);
  base.description.layers = 2;
  base.description.bidirectional = true;
  base.description.dropout = 0.25F;
  base.description.recurrent_dropout = 0.3F;
  base.ragged = base.resets = true;
  for (const Cell cell : kCells) {
    base.description.cell = cell;
    on_each_kernel(base, [](const StackCase& tested) { expect_right(tested); });
  }
}

TEST(StackKernels, BiasesAreOptional) {
  StackCase base = small_case(3, 5);
  base.description.bias = false;
  on_each_kernel_and_cell(base, [](const StackCase& tested) { expect_right(tested); });
}

TEST(StackKernels, LstmProjects) {
  StackCase tested = small_case(4, 11);
  tested.description = {.cell = Cell::lstm, .input = 13, .hidden = 43, .layers = 2, .bidirectional = true};
  tested.description.recurrent_dropout = 0.2F;
  tested.ragged = tested.resets = true;
  for (const Precision precision : kPrecisions) {
    if (!supports(precision)) continue;
    tested.description.precision = precision;
    tested.description.projection = precision == Precision::tf32 ? 71 : 19;
    expect_right(tested);
  }
}

TEST(StackKernels, EverySizeRunsOnAKernelThatThePlanNames) {
  const std::vector<std::pair<Index, Index>> sizes{{1, 33}, {100, 7}, {513, 1}, {1024, 1}, {1, 7}, {100, 33}, {513, 7}};
  for (std::size_t i = 0; i < (thorough() ? sizes.size() : 3); ++i) {
    StackCase tested = small_case(3, sizes[i].second);
    tested.description.hidden = sizes[i].first;
    for (const Cell cell : kCells) {
      if (!thorough() && cell != (i < 2 ? Cell::lstm : Cell::tanh)) continue;
      // One c has no variance, so its norm only magnifies the gradient's rounding, by the root of 1 / epsilon.
      if (sizes[i].first == 1 && cell == form_of(Cell::lstm, true, false)) continue;
      tested.description.cell = cell;
      expect_right(tested);
      const LayerPlan layer = Stack(device(), tested.planned()).layers().front();
      EXPECT_FALSE(layer.summary.empty());
      EXPECT_EQ(layer.kernel != Kernel::automatic, device().info().gpu);
    }
  }
}

TEST(StackKernels, ForcedKernelThatDoesNotFitIsRefusedByName) {
  StackCase tested = small_case(2, 2);
  tested.description.hidden = 16384;
  for (const Kernel kernel : {Kernel::block, Kernel::cluster, Kernel::grid}) {
    expect_error(Error::Kind::unsupported, name_of(kernel),
                 [&] { const Stack stack(device(), tested.planned(), {.kernel = kernel}); });
  }
}

TEST(StackKernels, LargeBatchesFillSeveralTiles) {
  StackCase base = small_case(3, 300);
  base.ragged = true;
  on_each_kernel_and_cell(base, [](const StackCase& tested) { expect_right(tested); });
}

template <class Choices>
auto pick(SeededRandom& random, const Choices& choices) {
  return choices[random.below(std::ssize(choices))];
}

StackCase random_case(std::uint64_t seed) {
  SeededRandom random(seed);
  const auto between = [&](Index least, Index most) { return least + random.below(most - least + 1); };
  const auto one_in = [&](Index count) { return random.below(count) == 0; };
  StackCase drawn{.seed = seed};
  StackDescription& description = drawn.description;
  StackOptions& options = drawn.options;
  do {
    description.precision = pick(random, kPrecisions);
    options.kernel = one_in(6) ? Kernel::automatic : pick(random, kForcedKernels);
    description.cell = pick(random, kCells);
    description.gate_inputs = one_in(5);
  } while (!offers(drawn));
  // A relative norm says little about a tensor of one or two numbers, which may nearly cancel.
  description.input = between(6, 70);
  description.hidden = between(6, options.kernel == Kernel::block || !one_in(4) ? 64 : 200);
  const bool may_project = options.kernel == Kernel::automatic || options.kernel == Kernel::plain_step;
  if (description_of(description.cell).can_project && may_project && one_in(3)) description.projection = between(6, 50);
  if (description.projection == 0 && (may_project || options.kernel == Kernel::block) && one_in(4)) {
    description.groups = between(2, 4);
    description.hidden = description.groups * between(6, 40);
  }
  description.layers = static_cast<int>(between(1, 3));
  description.bidirectional = one_in(2);
  description.bias = !one_in(5);
  description.dropout = one_in(3) ? 0.3F : 0;
  description.recurrent_dropout = one_in(3) ? 0.2F : 0;
  description.training = !one_in(6);
  drawn.steps = between(1, 9);
  drawn.batch = between(1, one_in(4) ? 70 : 20);
  if (one_in(3)) description.max_steps = drawn.steps + between(0, 9);
  if (one_in(3)) description.max_batch = drawn.batch + between(0, 40);
  if (one_in(2)) options.shards = static_cast<int>(between(1, 3));
  if (one_in(2)) options.chunk_steps = between(1, 5);
  if (one_in(2)) options.streams = static_cast<int>(between(1, 6));
  options.checkpointed = one_in(4);
  drawn.ragged = one_in(2);
  drawn.resets = one_in(3);
  drawn.dropout_acts = !one_in(5);
  drawn.arrangement = static_cast<check::Arrangement>(random.below(3));
  if (one_in(3)) drawn.sequence_type = storage_type(description.precision);
  if (options.kernel != Kernel::block && (may_project || may_fuse_input(drawn)) && one_in(2))
    options.fuses_input = true;
  options.joins_gradients = one_in(2);
  return drawn;
}

TEST(StackKernels, RandomShapesAndOptionsMatchTheReference) {
  const std::uint64_t count = thorough() ? 200 : 16;
  for (std::uint64_t seed = 1; seed <= count; ++seed) expect_right(random_case(seed));
}

class StackCorner : public testing::TestWithParam<std::tuple<Cell, Kernel, Precision>> {};

/// The widths up to which training stays persistent on an H100.
Index promised_hidden(Cell cell, Kernel kernel, Precision precision) {
  const std::array<Index, 3> widths =
      gate_count(cell) == 1 ? std::array<Index, 3>{256, 1024, 2560} : std::array<Index, 3>{128, 768, 2048};
  const Index width = widths.at(static_cast<int>(kernel) - static_cast<int>(Kernel::block));
  return precision == Precision::tf32 ? width * 65 / 100 : width;
}

TEST_P(StackCorner, StaysPersistentOnAnH100) {
  constexpr int kH100Multiprocessors = 132;
  if (device().info().arch != 90 || device().info().multiprocessors < kH100Multiprocessors) GTEST_SKIP() << "no H100";
  const auto [cell, kernel, precision] = GetParam();
  const Index hidden = promised_hidden(cell, kernel, precision);
  const StackCase tested{.description = {.cell = cell, .precision = precision, .input = 40, .hidden = hidden},
                         .options = {.kernel = kernel},
                         .steps = 3,
                         .batch = 5,
                         .ragged = true};
  EXPECT_EQ(Stack(device(), tested.planned(), tested.options).layers().front().kernel, kernel);
  if (full_run()) expect_right(tested);
}

INSTANTIATE_TEST_SUITE_P(Widest, StackCorner,
                         testing::Combine(testing::ValuesIn(full_cells()),
                                          testing::Values(Kernel::block, Kernel::cluster, Kernel::grid),
                                          testing::Values(Precision::tf32, Precision::bf16, Precision::fp16)),
                         grid_name);

}  // namespace
}  // namespace elman::test

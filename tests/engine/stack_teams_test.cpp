// The ways in which a kernel can divide a layer, which small layers and batches never reach.

#include <gtest/gtest.h>

#include <random>

#include "core/cell_list.h"
#include "core/gpu_kernels.h"
#include "engine/plan.h"
#include "engine/stack_support.h"
#include "recurrent/persistent_geometry.h"
#include "recurrent/step_geometry.h"

namespace elman::test {
namespace {

struct Trait {
  const char* name;
  /// Which kernels must be found to have it, on every GPU that offers them, and whether only where they multiply by U.
  std::vector<Kernel> kernels;
  bool needs_u = false;
  bool (*holds)(const LayerPlan&, const PersistentGeometry&);
};

std::vector<Trait> traits() {
  const std::vector all{Kernel::block, Kernel::cluster, Kernel::grid}, of_many_blocks{Kernel::cluster, Kernel::grid};
  return {{"W partly in shared memory", all, false,
           [](const LayerPlan&, const PersistentGeometry& g) { return g.layout(Pass::backward).shared_spans > 1; }},
          {"a second quad of rows", all, false,
           [](const LayerPlan&, const PersistentGeometry& g) { return g.tile_rows > kQuadRows; }},
          {"several products a step", of_many_blocks, false,
           [](const LayerPlan&, const PersistentGeometry& g) { return g.tile_rows > kProductRows; }},
          {"more tiles than teams", all, false,
           [](const LayerPlan& plan, const PersistentGeometry& g) { return plan.shape.rows > g.teams * g.tile_rows; }},
          {"several spans of U for a warp", all, true,
           [](const LayerPlan&, const PersistentGeometry& g) { return g.layout(Pass::forward).input.warp_spans > 1; }},
          {"warps with none of U", of_many_blocks, true,
           [](const LayerPlan&, const PersistentGeometry& g) {
             return g.layout(Pass::forward).input.spans < g.layout(Pass::forward).splits;
           }},
          {"a short last block", of_many_blocks, false, [](const LayerPlan& plan, const PersistentGeometry& g) {
             return plan.shape.hidden < Index{g.team_blocks} * g.block_bands * kBandUnits;
           }}};
}

bool has_trait(const StackCase& stack_case, const Trait& trait) {
  try {
    const LayerPlan plan =
        StackPlan::make(device(), stack_case.planned(), stack_case.options).layout().layers().front();
    return trait.holds(plan, std::any_cast<const PersistentGeometry&>(plan.geometry));
  } catch (const Error& error) {
    if (error.kind() != Error::Kind::unsupported) throw;
    return false;
  }
}

/// Draws layers of ever more work until the planner gives one the trait.
std::optional<StackCase> find_case(Kernel kernel, bool fuses_input, const Trait& trait, std::uint32_t seed) {
  std::mt19937 random(seed);
  const std::vector<Cell> cells = full_cells();
  const auto up_to_bits = [&](unsigned bits) { return static_cast<Index>(random() % (Index{4} << random() % bits)); };
  for (double most_work = 2e6; most_work < 2e9; most_work *= 1.002) {
    const Cell cell = cells.at(random() % cells.size());
    const Index hidden = 20 + up_to_bits(10), batch = 1 + up_to_bits(13), input = fuses_input ? 6 + up_to_bits(8) : 9;
    if (static_cast<double>(gate_count(cell) * (hidden + input + 64) * hidden * (batch + 8)) > most_work) continue;
    const StackCase drawn{.description = {.cell = cell,
                                          .precision = kPrecisions.at(1 + random() % 3),
                                          .input = input,
                                          .hidden = hidden,
                                          .recurrent_dropout = 0.2F},
                          .options = {.kernel = kernel,
                                      .variant = static_cast<int>(random() % 2),
                                      .fuses_input = fuses_input,
                                      .shards = 1},
                          .steps = fuses_input ? 5 : 4,
                          .batch = batch,
                          .ragged = true,
                          .resets = true};
    if (has_trait(drawn, trait)) return drawn;
  }
  return {};
}

TEST(StackTeams, EveryWayOfDividingALayerMatchesTheReference) {
  if (!offers(Kernel::block, Precision::fp16)) GTEST_SKIP() << "no persistent kernels";
  std::uint32_t seed = 0;
  for (const Trait& trait : traits()) {
    for (const Kernel kernel : trait.kernels) {
      for (int repeat = 0; repeat < (full_run() ? 8 : 2); ++repeat) {
        const bool fuses_input = repeat % 2 != 0;
        if (!offers(kernel, Precision::fp16) || (trait.needs_u && !fuses_input)) continue;
        SCOPED_TRACE(testing::Message() << name_of(kernel) << (fuses_input ? " with U: " : ": ") << trait.name);
        const std::optional<StackCase> tested = find_case(kernel, fuses_input, trait, ++seed);
        EXPECT_TRUE(tested) << "no layer was planned so";
        if (tested) expect_right(*tested);
      }
    }
  }
}

TEST(StackTeams, BlocksOfALargeBatchSumTheBiasesGradientsThemselves) {
  if (!offers(Kernel::block, Precision::fp16)) GTEST_SKIP() << "no block kernel";
  for (int turn = 0; const Cell cell : full_cells()) {
    // The run has fewer rows, and so fewer tiles, than the plan.
    StackCase tested = small_case(4, 37);
    tested.description.cell = cell;
    tested.description.max_batch = 16384;
    tested.description.groups = cell == Cell::gru ? 2 : 1;
    tested.description.hidden = 42;
    tested.options = {.kernel = Kernel::block, .joins_gradients = turn++ % 2 == 0, .shards = 1, .chunk_steps = 3};
    tested.ragged = tested.resets = true;
    EXPECT_GT(StackPlan::make(device(), tested.planned(), tested.options).layout().layers().front().partial_sum_rows,
              0);
    expect_right(tested);
  }
}

TEST(StackTeams, LongTilesGoRoundTheirResetsAndBuffers) {
  StackCase base = small_case(70, 6);
  base.description.bidirectional = true;
  base.options.chunk_steps = base.steps;
  base.ragged = base.resets = true;
  on_each_kernel_and_cell(base, [](StackCase tested) {
    if (!is_persistent(tested.options.kernel) && tested.options.kernel != Kernel::resident) return;
    for (const bool fuses_input : {false, true}) {
      if (fuses_input && !may_fuse_input(tested)) continue;
      tested.options.fuses_input = fuses_input;
      expect_right(tested);
    }
  });
}

TEST(StackTeams, ClustersShareTheDepthOfAFusedStep) {
  if (device().info().arch < 90) GTEST_SKIP() << "no clusters";
  if (device().info().multiprocessors < 100)
    GTEST_SKIP() << "on a small GPU, memory bounds the step and sharing gains nothing";
  constexpr Index kWidest = 1700;
  for (int turn = 0; const Cell cell : {Cell::gru, Cell::tanh, Cell::lstm}) {
    for (const Pass pass : {Pass::forward, Pass::backward}) {
      StackCase tested{.description = {.cell = cell, .precision = kPrecisions.at(1 + turn % 3), .hidden = 30},
                       .options = {.kernel = Kernel::fused_step, .variant = turn++ / 2 % 2, .shards = 1},
                       .steps = 3,
                       .batch = 5,
                       .ragged = true,
                       .resets = true};
      const auto splits = [&] {
        const LayerPlan plan = StackPlan::make(device(), tested.planned(), tested.options).layout().layers().front();
        return std::any_cast<const StepGeometry&>(plan.geometry).of(pass).split_bits > 0;
      };
      // Forward, a wide input makes the product deep at little cost.
      Index& grown = pass == Pass::forward ? tested.description.input : tested.description.hidden;
      tested.description.input = 9;
      while (grown < kWidest && !splits()) grown += 75;
      ASSERT_TRUE(splits()) << describe(tested);
      expect_right(tested);
    }
  }
}

}  // namespace
}  // namespace elman::test

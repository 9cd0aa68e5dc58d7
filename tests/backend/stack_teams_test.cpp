// The ways in which a kernel can divide a layer, which small layers and batches never reach.

#include <gtest/gtest.h>

#include <random>

#include "backend/stack_support.h"
#include "core/gpu_kernels.h"
#include "gpu_plan/persistent_geometry.h"
#include "gpu_plan/step_geometry.h"
#include "model/stack/plan.h"

namespace elman::test {
namespace {

struct Trait {
  const char* name;
  bool (*holds)(const LayerPlan&, const PersistentGeometry&);
};

constexpr std::array kTraits{
    Trait{"W partly in shared memory",
          [](const LayerPlan&, const PersistentGeometry& g) { return g.layout(Pass::backward).shared_spans > 1; }},
    Trait{"a second quad of rows",
          [](const LayerPlan&, const PersistentGeometry& g) { return g.tile_rows > kQuadRows; }},
    Trait{"several products a step",
          [](const LayerPlan&, const PersistentGeometry& g) { return g.tile_rows > kProductRows; }},
    Trait{"more tiles than teams",
          [](const LayerPlan& plan, const PersistentGeometry& g) { return plan.shape.rows > g.teams * g.tile_rows; }},
    Trait{"several spans of U for a warp",
          [](const LayerPlan&, const PersistentGeometry& g) { return g.layout(Pass::forward).input.warp_spans > 1; }},
    Trait{"warps with none of U",
          [](const LayerPlan&, const PersistentGeometry& g) {
            return g.fuses_input && g.layout(Pass::forward).input.spans < g.layout(Pass::forward).splits;
          }},
    Trait{"a short last block",
          [](const LayerPlan& plan, const PersistentGeometry& g) {
            return plan.shape.hidden < Index{g.team_blocks} * g.block_groups * kGroupUnits;
          }},
};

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

/// Draws ever larger layers until the planner gives one the trait. Some teams never have some traits.
std::optional<StackCase> find_case(Kernel kernel, Cell cell, bool fuses_input, const Trait& trait,
                                   std::mt19937& random) {
  const double most_work = full_run() ? 2e8 : 2e7;
  for (Index draw = 0; draw < 300; ++draw) {
    const Index hidden = 20 + static_cast<Index>(random() % (60 + 4 * draw));
    const Index batch = 1 + static_cast<Index>(random() % (Index{4} << random() % 10));
    const Index input = fuses_input ? 1 + static_cast<Index>(random() % (10 + draw)) : 9;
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
  std::mt19937 random(11);
  int found = 0, turn = 0;
  for (const Kernel kernel : {Kernel::block, Kernel::cluster, Kernel::grid}) {
    for (const Trait& trait : kTraits) {
      SCOPED_TRACE(trait.name);
      ++turn;
      for (int repeat = 0; repeat < (full_run() ? 8 : 2); ++repeat) {
        const Cell cell = kCells.at((turn + repeat / 2 + repeat % 2) % kCells.size());
        const std::optional<StackCase> tested = find_case(kernel, cell, repeat % 2 != 0, trait, random);
        if (!tested) continue;
        ++found;
        expect_right(*tested);
      }
    }
  }
  RecordProperty("cases", found);
  EXPECT_GE(found, 8);
}

TEST(StackTeams, LongTilesGoRoundTheirResetsAndBuffers) {
  StackCase base = small_case(70, 6);
  base.description.bidirectional = true;
  base.options.chunk_steps = base.steps;
  base.ragged = base.resets = true;
  on_each_kernel_and_cell(base, [](StackCase tested) {
    if (!is_persistent(tested.options.kernel)) return;
    for (const bool fuses_input : {false, true}) {
      tested.options.fuses_input = fuses_input;
      expect_right(tested);
    }
  });
}

TEST(StackTeams, ClustersShareTheDepthOfAFusedStep) {
  if (device().info().arch < 90) GTEST_SKIP() << "no clusters";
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

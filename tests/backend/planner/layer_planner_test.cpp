#include "backend/planner/layer_planner.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <functional>
#include <random>

#include "backend/planner/divisions.h"
#include "core/gpu_kernels.h"
#include "elman/error.h"
#include "recurrent/persistent_geometry.h"
#include "recurrent/warpgroup_geometry.h"
#include "support/cells.h"

namespace elman {
namespace {

LayerShape shape_of(Cell cell, Precision precision, Index hidden, Index rows, Kernel kernel = Kernel::automatic) {
  const Index padded = round_up(hidden, 32);
  return {.cell = cell,
          .precision = precision,
          .input = padded,
          .hidden = padded,
          .output = padded,
          .rows = rows,
          .steps = 128,
          .kernel = kernel};
}

Kernel chosen(std::string_view gpu, const LayerShape& shape) {
  return plan_layers(known_gpu(gpu), shape).front().kernel;
}

std::string refusal(std::string_view gpu, const LayerShape& shape) {
  try {
    chosen(gpu, shape);
  } catch (const Error& error) {
    EXPECT_EQ(error.kind(), Error::Kind::unsupported);
    return error.what();
  }
  return "none";
}

TEST(LayerPlanner, EveryWidthUpToThePromisedOnesStaysPersistentOnAnH100) {
  for (const Cell cell : test::full_cells()) {
    const bool gated = gate_count(cell) > 1;
    for (const auto& [kernel, widest] : {std::pair<Kernel, Index>{Kernel::block, gated ? 128 : 256},
                                         {Kernel::cluster, gated ? 768 : 1024},
                                         {Kernel::grid, gated ? 2048 : 2560}}) {
      for (const Precision precision : {Precision::bf16, Precision::tf32}) {
        const Index limit = precision == Precision::tf32 ? widest * 65 / 100 : widest;
        for (Index hidden = 1; hidden <= limit; hidden += 32) {
          EXPECT_EQ(refusal("h100", shape_of(cell, precision, hidden, 16, kernel)), "none");
        }
        EXPECT_TRUE(is_persistent(chosen("h100", shape_of(cell, precision, limit, 8)))) << name_of(cell) << limit;
      }
    }
  }
}

TEST(LayerPlanner, ChoiceFollowsSizeBatchAndGpu) {
  const auto lstm = [](Index hidden, Index rows) { return shape_of(Cell::lstm, Precision::fp16, hidden, rows); };
  EXPECT_EQ(chosen("h100", lstm(64, 32)), Kernel::block);
  EXPECT_EQ(chosen("h100", lstm(384, 16)), Kernel::cluster);
  EXPECT_EQ(chosen("h100", lstm(1536, 16)), Kernel::grid);
  EXPECT_EQ(chosen("h100", lstm(1024, 2048)), Kernel::fused_step);
  EXPECT_FALSE(is_persistent(chosen("h100", lstm(4096, 16))));
  EXPECT_EQ(chosen("a100", lstm(768, 16)), Kernel::grid);
  EXPECT_EQ(chosen("rtx4090", lstm(64, 16)), Kernel::block);
  EXPECT_EQ(chosen("rtx5090", lstm(64, 16)), Kernel::block);
  EXPECT_TRUE(is_persistent(chosen("rtx5090", lstm(1024, 16))));
  EXPECT_EQ(chosen("t4", lstm(64, 32)), Kernel::plain_step);
  EXPECT_EQ(chosen("h100", shape_of(Cell::tanh, Precision::fp32, 64, 32)), Kernel::plain_step);
}

TEST(LayerPlanner, InputTermsStayOnChipAtLargeBatchesAndNarrowInputs) {
  const auto fuses = [](Cell cell, Index input, Index hidden, Index rows, Kernel kernel) {
    LayerShape shape = shape_of(cell, Precision::bf16, hidden, rows, kernel);
    shape.input = input;
    return plan_layers(known_gpu("h100"), shape).front().fuses_input;
  };
  for (const Cell cell : test::full_cells()) {
    for (const Index hidden : {64, 128, 512, 1024}) {
      EXPECT_TRUE(fuses(cell, hidden, hidden, 4096, Kernel::automatic)) << name_of(cell) << hidden;
    }
  }
  EXPECT_TRUE(fuses(Cell::lstm, 64, 256, 256, Kernel::grid));
  EXPECT_FALSE(fuses(Cell::lstm, 256, 256, 16, Kernel::automatic));
}

TEST(LayerPlanner, ACardIsPricedAsItselfWhateverCodeItRuns) {
  const GpuModel native = known_gpu("rtx4090");
  GpuModel older_code = native;
  older_code.arch = 80;
  const LayerShape shape = shape_of(Cell::lstm, Precision::bf16, 512, 256);
  EXPECT_EQ(plan_layers(older_code, shape).front().reasons, plan_layers(native, shape).front().reasons);
  EXPECT_EQ(describe_gpu(native, "cuda:0").description, "cuda:0 (NVIDIA RTX 4090, sm_89)");
  EXPECT_EQ(describe_gpu(older_code, "cuda:0").description, "cuda:0 (NVIDIA RTX 4090, sm_89, running sm_80 code)");
}

TEST(LayerPlanner, ACardThatReportsNoClocksKeepsEveryKernel) {
  GpuModel gpu = known_gpu("h100");
  gpu.clock_ghz = gpu.memory_bytes_per_ns = 0;
  gpu.l2_bytes = 0;
  guess_unreported(gpu);
  const std::vector<LayerPlan> plans = plan_layers(gpu, shape_of(Cell::lstm, Precision::bf16, 64, 32));
  EXPECT_EQ(std::ssize(plans), std::ranges::count_if(kGpuKernels, std::not_fn(is_candidate)));
  EXPECT_EQ(plans.front().kernel, Kernel::block);
}

TEST(LayerPlanner, RefusalNamesTheCauseAndTheRemedy) {
  EXPECT_EQ(refusal("h100", shape_of(Cell::lstm, Precision::bf16, 512, 8, Kernel::block)),
            "the block kernel cannot run lstm at width 512 in bf16 on the NVIDIA H100: W (2.0 MiB) is more than one "
            "block can hold; use `kernel=\"auto\"`");
  EXPECT_NE(refusal("a100", shape_of(Cell::gru, Precision::bf16, 64, 8, Kernel::cluster)).find("sm_90"),
            std::string::npos);
  EXPECT_NE(refusal("h100", shape_of(Cell::gru, Precision::fp32, 64, 8, Kernel::grid)).find("fp32"), std::string::npos);
  EXPECT_NE(refusal("t4", shape_of(Cell::gru, Precision::bf16, 64, 8)).find("`precision=\"fp16\"`"), std::string::npos);
}

void expect_launchable(const GpuModel& gpu, const LayerPlan& plan) {
  const auto& geometry = std::any_cast<const PersistentGeometry&>(plan.geometry);
  const Index block_units = Index{geometry.block_bands} * kBandUnits;
  EXPECT_EQ(geometry.team_blocks, ceil_div(plan.shape.hidden, block_units))
      << "each block has a unit, and each unit a block";
  EXPECT_GE(geometry.teams, 1);
  EXPECT_LE(plan.kernel == Kernel::grid ? geometry.teams * geometry.team_blocks : 0, gpu.multiprocessors);
  EXPECT_TRUE(plan.kernel != Kernel::cluster || gpu.resident_clusters.at(geometry.team_blocks) > 0);
  for (const Pass pass : {Pass::forward, Pass::backward}) {
    const BlockLayout& block = geometry.layout(pass);
    EXPECT_LE(block.shared_bytes, gpu.shared_bytes);
    EXPECT_LE(32 * block.warps,
              register_tile(plan.kernel, geometry.variant, description_of(plan.shape.cell), pass).threads);
    EXPECT_LE(block.item_warps, block.warps);
  }
}

TEST(LayerPlanner, RandomLayersGetOnlyPlansThatCanLaunch) {
  std::mt19937 random(3);
  const auto spread_up_to = [&](int bits) { return static_cast<Index>(random() % (2U << random() % bits)) + 1; };
  int persistent = 0;
  for (int round = 0; round < 300; ++round) {
    GpuModel gpu = known_gpu(known_gpu_names().at(round % 4));
    if (round % 7 == 0) gpu.multiprocessors = 20;
    LayerShape shape = shape_of(kCells.at(random() % kCells.size()), random() % 2 ? Precision::bf16 : Precision::tf32,
                                16 * spread_up_to(8), spread_up_to(13));
    if (round % 5 == 0) shape.fuses_input = true;
    if (round % 9 < 2) shape.input = 32 * spread_up_to(4);
    shape.side_by_side = static_cast<int>(spread_up_to(3));
    for (const LayerPlan& plan : plan_layers(gpu, shape)) {
      SCOPED_TRACE(plan.summary);
      EXPECT_GT(plan.step_microseconds, 0);
      if (!is_persistent(plan.kernel)) continue;
      ++persistent;
      expect_launchable(gpu, plan);
    }
  }
  EXPECT_GT(persistent, 300);
}

TEST(LayerPlanner, ResidentLaunchesThatTheSchedulerRunsTogetherAllFit) {
  const GpuModel gpu = known_gpu("h100");
  for (const Index hidden : {256, 512, 1024}) {
    const LayerShape shape = shape_of(Cell::lstm, Precision::bf16, hidden, 48, Kernel::resident);
    const std::vector<Way> ways = ways_to_run(gpu, shape).front();
    for (std::size_t i = 0; i < ways.size(); i += 7) {
      const LayerPlan plan = weigh(gpu, shape, ways[i]).plan.value_or(LayerPlan{});
      for (const Pass pass : {Pass::forward, Pass::backward}) {
        const ResidentPass& way = std::any_cast<const ResidentGeometry&>(plan.geometry).of(pass);
        const int units = warpgroup_columns(Kernel::resident, way.variant, description_of(Cell::lstm), pass).units;
        const Index clusters = way.teams * hidden / units / way.sharers;
        EXPECT_LE(gpu.multiprocessors / plan.multiprocessors * clusters, gpu.resident_clusters.at(way.sharers));
      }
    }
  }
}

}  // namespace
}  // namespace elman

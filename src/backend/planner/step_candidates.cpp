#include <fmt/core.h>

#include <vector>

#include "backend/planner/pass_ways.h"
#include "recurrent/step_geometry.h"

namespace elman {
namespace {

/// Blocks that share an SM hide all but this share of each other's cells.
constexpr double kExposedCells = 0.36;
constexpr double kTensorEfficiency = 0.9, kOverlapEfficiency = 0.6;

/// Weights that outgrow L2 come from memory in every step. Only about half of it serves any one SM.
double weights_microseconds(const GpuModel& gpu, Index bytes) {
  return transfer_microseconds(gpu, bytes) * (2 * bytes > gpu.l2_bytes ? 1 : 0.7);
}

Index fused_blocks(const LayerShape& shape, const StepTile& tile) {
  return ceil_div(shape.rows, tile.rows) * ceil_div(shape.hidden, tile.units);
}

/// The fused kernel's time for one step of `copies` recurrences at once.
double fused_microseconds(const GpuModel& gpu, const FusedStepPrices& price, const LayerShape& shape, Pass pass,
                          const StepPass& way, int copies) {
  const StepTile tile = step_tile(way.variant, description_of(shape.cell), pass);
  const Index early = pass == Pass::forward ? shape.input : 0;
  const Index late = pass == Pass::forward ? shape.hidden : gate_count(shape.cell) * shape.hidden;
  const auto stages = [&](Index depth) {
    return real(ceil_div(depth * element_bytes(shape), kStageDepthBytes << way.split_bits));
  };
  const int splits = 1 << way.split_bits;
  const Index usable = splits > 1 ? splits * gpu.resident_clusters.at(splits) : gpu.multiprocessors;
  const Index blocks = copies * fused_blocks(shape, tile) * splits, busy = lesser(blocks, usable);
  const Index per_sm = ceil_div(blocks, busy), rows = lesser<Index>(tile.rows, shape.rows);
  const Index resident = lesser<Index>(tile.blocks_per_sm, gpu.shared_bytes / tile.shared_bytes(way.slots));

  const double waves = real(ceil_div(per_sm, resident)), all_stages = stages(early) + stages(late);

  const double stage_flops = 2.0 * tile.rows * tile.units * tile.gates * kStageDepthBytes / element_bytes(shape);
  const Index loaded_bytes = tile.stage_bytes() - (tile.rows - rows) * kStageDepthBytes;
  const double stage =
      greater(stage_flops / kTensorEfficiency / flops_per_sm_cycle(gpu, shape.precision, Instruction::best),
              real(loaded_bytes) / l2_bytes_per_sm_cycle(gpu, real(busy)));
  const double latency = price.load / (way.slots - 1) + (gpu.arch < 90 ? price.copied_stage : 0);
  const double product = all_stages * greater(real(per_sm) * stage, waves * latency);

  const double cell = cell_cycles(price, shape, pass);
  const double gathering =
      price.split + real(rows * tile.units * tile.gates * 4) / price.gathered_bytes_per_cycle * (splits - 1) / splits;
  const double cells = real(rows * tile.units) * cell / splits + (splits > 1 ? gathering : 0);
  const double exposed = waves * price.wave + cells * (waves + kExposedCells * (real(per_sm) - waves));
  // The next step's U x runs in this one's shadow, if there is room for its blocks.
  const bool overlaps = gpu.arch >= 90 && per_sm < resident;
  const double hidden = overlaps ? kOverlapEfficiency * lesser(product * stages(early) / all_stages, exposed) : 0;
  const double memory = weights_microseconds(gpu, tile.gates * shape.hidden * (early + late) * element_bytes(shape)) +
                        traffic_microseconds(gpu, shape, pass);
  return greater(microseconds_of(gpu, product + exposed - hidden), price.drain_microseconds + copies * memory);
}

/// Every way in which the fused kernel could run a pass.
std::vector<PassWay<StepPass>> fused_ways(const GpuModel& gpu, const Prices& prices, const LayerShape& shape,
                                          Pass pass) {
  std::vector<PassWay<StepPass>> ways;
  const auto add = [&](const StepPass& way) {
    ways.push_back({way,
                    {way.variant, way.slots, way.split_bits},
                    fused_microseconds(gpu, prices.fused_step, shape, pass, way, shape.side_by_side)});
  };
  for (int variant = 0; variant < kStepTileVariants; ++variant) {
    const StepTile tile = step_tile(variant, description_of(shape.cell), pass);
    if (!allows_variant(shape, variant) || tile.shared_bytes(tile.stages) > gpu.shared_bytes) continue;
    for (int bits = 0; bits <= (gpu.arch >= 90 ? kMostSplitBits : 0); ++bits) {
      if (bits > 0 && gpu.resident_clusters.at(1 << bits) == 0) break;
      add({variant, tile.stages, bits});
      // A deeper pipeline, at the price of fewer blocks on an SM.
      if (gpu.arch >= 90 && tile.shared_bytes(2 * tile.stages) <= gpu.shared_bytes)
        add({variant, 2 * tile.stages, bits});
    }
  }
  return ways;
}

double plain_microseconds(const GpuModel& gpu, const Prices& prices, const LayerShape& shape, Pass pass, int copies) {
  const Index gates = gate_count(shape.cell);
  const Index weights = (gates + (shape.projected ? 1 : 0)) * shape.hidden * shape.depth();
  // cuBLAS streams weights at the memory's full rate.
  const double streaming = real(weights * element_bytes(shape)) / (1e3 * gpu.memory_bytes_per_ns);
  const double product = greater(library_microseconds(gpu, shape.precision, shape.rows * weights), streaming);
  const Index sums_bytes = 4 * shape.rows * (pass == Pass::forward ? gates : 1) * shape.hidden;
  const bool in_two_runs = pass == Pass::backward && description_of(shape.cell).product_runs()[1].gates > 0;
  const int products =
      shape.groups > 1 ? gate_count(shape.cell) : 1 + (in_two_runs ? 1 : 0) + (shape.projected ? 1 : 0);
  const int launches = products + (shape.projected ? 2 : 1);
  return launches * kLaunchMicroseconds + products * prices.library_microseconds +
         copies * (product + transfer_microseconds(gpu, sums_bytes) + traffic_microseconds(gpu, shape, pass));
}

LayerPlan step_plan(const GpuModel& gpu, const LayerShape& shape, Kernel kernel, const StepTile& tile) {
  LayerPlan plan = blank_plan(shape, kernel);
  plan.geometry = StepGeometry{.sm_90 = gpu.arch >= 90};
  plan.scratch_bytes = carve_step_scratch(shape, kernel, shape.rows, Arena()).bytes;
  plan.multiprocessors = static_cast<int>(lesser<Index>(fused_blocks(shape, tile), gpu.multiprocessors));
  return plan;
}

}  // namespace

Candidate fused_step_candidate(const GpuModel& gpu, const LayerShape& shape, const Inquiry& inquiry) {
  const auto choose_for = [&](Index rows, const Inquiry& asked) {
    LayerShape batch = shape;
    batch.rows = rows;
    return choose_ways(batch, asked, fused_ways(gpu, asked.prices, batch, Pass::forward),
                       fused_ways(gpu, asked.prices, batch, Pass::backward));
  };
  const auto chosen = choose_for(shape.rows, inquiry);
  if (!chosen) return {.refusal = "its tile needs more shared memory"};
  // Kernels are compared on the whole batch. But tiles that suit it would be mostly padding in a ragged one's later
  // steps.
  const bool is_ragged = shape.usual_rows > 0 && !inquiry.only;
  const auto ways =
      (is_ragged ? choose_for(shape.usual_rows, {.prices = inquiry.prices}) : chosen).value_or(*chosen).ways;
  StepGeometry geometry{.passes = ways, .sm_90 = gpu.arch >= 90};
  const StepPass& forward = geometry.of(Pass::forward);
  const StepTile tile = step_tile(forward.variant, description_of(shape.cell), Pass::forward);
  LayerPlan plan = step_plan(gpu, shape, Kernel::fused_step, tile);
  geometry.prefetches = 3 * shape.side_by_side * shape.rows * plan.saved_row_bytes < gpu.l2_bytes;
  plan.summary =
      fmt::format("fused step: a launch a step, {} tiles of {} rows x {} units{}", fused_blocks(shape, tile), tile.rows,
                  tile.units, forward.split_bits > 0 ? fmt::format(", {} blocks each", 1 << forward.split_bits) : "");
  plan.step_microseconds = fused_microseconds(gpu, inquiry.prices.fused_step, shape, Pass::forward, forward, 1);
  plan.geometry = geometry;
  return {.plan = plan,
          .division = chosen->division,
          .microseconds = real(shape.steps) * chosen->microseconds + kLaunchMicroseconds};
}

Candidate plain_step_candidate(const GpuModel& gpu, const LayerShape& shape, const Inquiry& inquiry) {
  if (inquiry.only && !inquiry.only->empty()) return {.refusal = "it does not divide a layer"};
  if (inquiry.all) inquiry.all->emplace_back();
  LayerPlan plan = step_plan(gpu, shape, Kernel::plain_step, step_tile(0, description_of(shape.cell), Pass::forward));
  plan.summary = "plain step: cuBLAS and a pointwise kernel, each step";
  plan.step_microseconds = plain_microseconds(gpu, inquiry.prices, shape, Pass::forward, 1);
  const double step =
      shape.side_by_side * input_term_microseconds(gpu, shape) +
      plain_microseconds(gpu, inquiry.prices, shape, Pass::forward, shape.side_by_side) +
      (shape.training ? plain_microseconds(gpu, inquiry.prices, shape, Pass::backward, shape.side_by_side) : 0);
  return {.plan = plan, .microseconds = real(shape.steps) * step + 2 * kLaunchMicroseconds};
}

}  // namespace elman

#include <fmt/core.h>

#include <cmath>
#include <limits>

#include "gpu_plan/candidate.h"
#include "gpu_plan/step_geometry.h"

namespace elman {
namespace {

// In SM cycles.
constexpr double kFillCycles = 800, kStageCycles = 120, kEpilogueCycles = 1500;
/// A small product in cuBLAS, less its launch.
constexpr double kLibraryMicroseconds = 2;
constexpr double kLibraryEfficiency = 0.65;

/// Weights that outgrow L2 come from memory in every step. Only about half of it serves any one SM.
double weights_microseconds(const GpuModel& gpu, Index bytes) {
  return real(bytes) / (1e3 * gpu.memory_bytes_per_ns) * (2 * bytes > gpu.l2_bytes ? 1 : 0.4);
}

Index fused_blocks(const LayerShape& shape, const StepTile& tile) {
  return ceil_div(shape.rows, tile.rows) * ceil_div(shape.hidden, tile.units);
}

/// One step of `copies` recurrences at once.
double fused_microseconds(const GpuModel& gpu, const LayerShape& shape, Pass pass, const StepTile& tile, int copies) {
  const Index depth = pass == Pass::forward ? shape.input + shape.hidden : gate_count(shape.cell) * shape.hidden;
  const double stages = real(ceil_div(depth * element_bytes(shape), kStageDepthBytes));
  const Index blocks = copies * fused_blocks(shape, tile), busy = lesser<Index>(blocks, gpu.multiprocessors);
  const Index per_sm = ceil_div(blocks, busy);
  const Index resident = lesser<Index>(tile.blocks_per_sm, gpu.shared_bytes / tile.shared_bytes());
  const double stage_flops = 2.0 * tile.rows * tile.units * tile.gates * kStageDepthBytes / element_bytes(shape);
  const Index loaded_bytes = tile.stage_bytes() - (tile.rows - lesser<Index>(tile.rows, shape.rows)) * kStageDepthBytes;
  const double stage = greater(stage_flops / flops_per_sm_cycle(gpu, shape.precision, Instruction::best),
                               real(loaded_bytes) / l2_bytes_per_sm_cycle(gpu, real(busy)));
  const double exposed = kFillCycles + stages * kStageCycles + kEpilogueCycles;
  const double cycles = real(per_sm) * stages * stage + real(ceil_div(per_sm, resident)) * exposed;
  const double memory = weights_microseconds(gpu, tile.gates * shape.hidden * depth * element_bytes(shape)) +
                        traffic_microseconds(gpu, shape, pass);
  return kLaunchMicroseconds + greater(microseconds_of(gpu, cycles), copies * memory);
}

double plain_microseconds(const GpuModel& gpu, const LayerShape& shape, Pass pass, int copies) {
  const Index gates = gate_count(shape.cell);
  const Index weights = (gates + (shape.projected ? 1 : 0)) * shape.hidden * shape.output;
  const double rate =
      kLibraryEfficiency * gpu.multiprocessors * flops_per_sm_cycle(gpu, shape.precision, Instruction::best);
  const double product = greater(microseconds_of(gpu, 2 * real(shape.rows * weights) / rate),
                                 weights_microseconds(gpu, weights * element_bytes(shape)));
  const Index sums_bytes = 4 * shape.rows * (pass == Pass::forward ? gates : 1) * shape.hidden;
  const int products = shape.projected || (shape.cell == Cell::gru && pass == Pass::backward) ? 2 : 1;
  const int launches = products + (shape.projected ? 2 : 1);
  return launches * kLaunchMicroseconds + products * kLibraryMicroseconds + microseconds_of(gpu, kEpilogueCycles) +
         copies * (product + 2 * weights_microseconds(gpu, sums_bytes) + traffic_microseconds(gpu, shape, pass));
}

LayerPlan step_plan(const GpuModel& gpu, const LayerShape& shape, Kernel kernel, const StepTile& tile) {
  LayerPlan plan = blank_plan(shape, kernel);
  plan.scratch_bytes = carve_step_scratch(shape, kernel, shape.rows, Arena()).bytes;
  plan.multiprocessors = static_cast<int>(lesser<Index>(fused_blocks(shape, tile), gpu.multiprocessors));
  return plan;
}

}  // namespace

Candidate fused_step_candidate(const GpuModel& gpu, const LayerShape& shape) {
  StepGeometry geometry;
  double step = 0;
  for (const Pass pass : {Pass::forward, Pass::backward}) {
    double least = std::numeric_limits<double>::infinity();
    for (int variant = 0; variant < kStepTileVariants; ++variant) {
      const StepTile tile = step_tile(variant, shape.cell, pass);
      if (!allows_variant(shape, variant) || tile.shared_bytes() > gpu.shared_bytes) continue;
      const double time = fused_microseconds(gpu, shape, pass, tile, shape.side_by_side);
      if (time < least) geometry.variants.at(static_cast<std::size_t>(pass)) = variant;
      least = lesser(least, time);
    }
    if (std::isinf(least)) return {.refusal = "its tile needs more shared memory"};
    if (pass == Pass::forward || shape.training) step += least;
  }
  const StepTile tile = step_tile(geometry.variant(Pass::forward), shape.cell, Pass::forward);
  LayerPlan plan = step_plan(gpu, shape, Kernel::fused_step, tile);
  plan.summary = fmt::format("fused step: a launch a step, {} tiles of {} rows x {} units", fused_blocks(shape, tile),
                             tile.rows, tile.units);
  plan.step_microseconds = fused_microseconds(gpu, shape, Pass::forward, tile, 1);
  plan.geometry = geometry;
  return {.plan = plan, .microseconds = real(shape.steps) * step + kLaunchMicroseconds};
}

Candidate plain_step_candidate(const GpuModel& gpu, const LayerShape& shape) {
  LayerPlan plan = step_plan(gpu, shape, Kernel::plain_step, step_tile(0, shape.cell, Pass::forward));
  plan.summary = "plain step: cuBLAS and a pointwise kernel, each step";
  plan.step_microseconds = plain_microseconds(gpu, shape, Pass::forward, 1);
  const double step = shape.side_by_side * input_term_microseconds(gpu, shape) +
                      plain_microseconds(gpu, shape, Pass::forward, shape.side_by_side) +
                      (shape.training ? plain_microseconds(gpu, shape, Pass::backward, shape.side_by_side) : 0);
  return {.plan = plan, .microseconds = real(shape.steps) * step + 2 * kLaunchMicroseconds};
}

}  // namespace elman

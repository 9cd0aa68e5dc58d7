#include "engine/folding.h"

#include <fmt/core.h>

#include "elman/error.h"

namespace elman {
namespace {

constexpr Index kFewestChunks = 4;
/// The estimates take a network to forget in so many steps. Trained ones mostly do.
constexpr Index kForgettingSteps = 256;

struct Limits {
  Index leg_steps, least_chunk_steps, reach_steps, most_rows;
};
/// A GPU's legs are long, to spread the cost of their launches. A CPU's are short, to repeat few steps.
constexpr Limits kGpuLimits{kLegMultiple, 256, 2048, 2048}, kCpuLimits{16, 512, 1024, 24};
/// More rows than this keep a core busy by themselves.
constexpr Index kMostCpuBatch = 3;
/// A CPU takes each row's chunks through a product of their own, and wants so many even if that exceeds `most_rows`.
constexpr Index kCpuChunks = 12;

// Rough figures for a GPU, as those that order the tasks are.
constexpr double kLegMicroseconds = 12, kIdleLegMicroseconds = 8, kMovedBytesPerSmMicrosecond = 8e3;
constexpr double kWorthwhileRatio = 0.7;

double real(Index count) { return static_cast<double>(count); }

Timeline largest_timeline(const LayerShape& shape) { return {.steps = shape.steps, .rows = shape.rows}; }

/// Of a forward pass.
double estimated_microseconds(const Folding& folding, const Fold& fold, const DeviceInfo& device) {
  const LayerPlan& leg = folding.leg;
  const Index legs = fold.legs + ceil_div(kForgettingSteps, fold.leg_steps);
  const double steps = real(legs * fold.leg_steps) * leg.step_microseconds;
  if (!device.gpu) return steps;
  const Index input = leg.fuses_input ? leg.shape.input : gate_count(leg.shape.cell) * leg.shape.hidden;
  const Index row_bytes = (input + leg.shape.output) * size_of(storage_type(leg.shape.precision)) + leg.saved_row_bytes;
  const double moving = real(fold.leg_steps * fold.rows() * row_bytes) / kMovedBytesPerSmMicrosecond;
  const Index idle_legs = greater((1 + folding.sweeps(fold)) * fold.legs - legs, Index{0});
  return steps + real(legs) * (kLegMicroseconds + leg.start_microseconds + moving / device.multiprocessors) +
         real(idle_legs) * kIdleLegMicroseconds;
}

/// Whether the device can decide to skip all of it. A step kernel is launched for every step regardless.
bool can_be_skipped(const LayerPlan& plan) {
  return plan.kernel == Kernel::automatic || (is_persistent(plan.kernel) && !is_candidate(plan.kernel));
}

/// Whether one tape and one copy of the weights serve both plans.
bool share_memory(const LayerPlan& a, const LayerPlan& b) {
  const auto layout_of = [](const LayerPlan& plan) {
    return std::tuple(plan.fuses_input, plan.backward_reads_y, plan.packs_forward, plan.recalls_fed,
                      plan.reads_callers_matrices, plan.packed_bytes, plan.saved_row_bytes);
  };
  return layout_of(a) == layout_of(b);
}

std::optional<LayerPlan> plan_leg(const Planner& planner, const LayerPlan& layer, Index chunks, Index leg_steps,
                                  int directions) {
  LayerShape shape = layer.shape;
  shape.rows *= chunks;
  shape.steps = leg_steps;
  shape.fuses_input = layer.fuses_input;
  shape.side_by_side = directions;
  shape.spare_scratch_bytes = shape.spare_scratch_bytes ? std::optional<Index>(0) : std::nullopt;
  shape.offers_callers_matrices = false;
  try {
    LayerPlan leg = planner.plan_layer(shape);
    leg.sums_norm_gradients = false;
    if (can_be_skipped(leg) && share_memory(leg, layer)) return leg;
  } catch (const Error& error) {
    // A forced kernel may not take so many rows.
    if (error.kind() != Error::Kind::unsupported) throw;
  }
  return {};
}

void stand_for_folded_run(LayerPlan& layer, const Folding& folding, const Fold& fold, double microseconds) {
  const double gain = layer.step_microseconds * real(layer.shape.steps) / microseconds;
  layer.summary += fmt::format(
      "; parallel time in {} chunks of {} steps, an estimated {:.1f} times as fast if the layer forgets within {} "
      "steps, on {}",
      fold.chunks, fold.chunk_steps(), gain, kForgettingSteps, folding.leg.summary);
  layer.step_microseconds = microseconds / real(layer.shape.steps);
  layer.multiprocessors = greater(layer.multiprocessors, folding.leg.multiprocessors);
  layer.cooperative = layer.cooperative || folding.leg.cooperative;
  // The chunks start from, and end in, the engine's own state.
  layer.takes_callers_tensors = false;
  layer.most_copied_bytes = 0;
  // Steps that run twice would count twice.
  layer.partial_sum_rows = 0;
  layer.sums_norm_gradients = false;
}

}  // namespace

std::optional<Fold> Folding::fold(const Timeline& timeline) const {
  const Index chunks = lesser(leg.shape.rows / timeline.rows, timeline.steps / least_chunk_steps);
  if (chunks < kFewestChunks) return {};
  const Index legs = ceil_div(timeline.steps, chunks * leg.shape.steps);
  return Fold{timeline, ceil_div(timeline.steps, legs * leg.shape.steps), legs, leg.shape.steps};
}

Index Folding::sweeps(const Fold& fold) const {
  return lesser(ceil_div(reach_steps, fold.chunk_steps()), ceil_div(fold.chunks, kFewestChunks));
}

std::optional<Folding> plan_folding(const Planner& planner, const StackDescription& description,
                                    const StackOptions& options, LayerPlan& layer, std::string& why_not) {
  const DeviceInfo& device = planner.info();
  const LayerShape& shape = layer.shape;
  Limits limits = device.gpu ? kGpuLimits : kCpuLimits;
  const bool forced = options.leg_steps > 0;
  if (forced) {
    limits.leg_steps = options.leg_steps;
    limits.least_chunk_steps = options.leg_steps * options.chunk_legs;
  }
  const auto refuse = [&](std::string reason) {
    why_not = std::move(reason);
    return std::nullopt;
  };
  if (!can_be_skipped(layer)) return refuse(fmt::format("the {} kernel cannot be folded", name_of(layer.kernel)));
  if (shape.steps < kFewestChunks * limits.least_chunk_steps) {
    return refuse(fmt::format("it needs {} steps at once", kFewestChunks * limits.least_chunk_steps));
  }
  if (shape.steps < description.max_steps && shape.steps % limits.leg_steps != 0) {
    return refuse(fmt::format("the partition's chunks are no multiple of {} steps", limits.leg_steps));
  }

  // On a CPU the shape alone decides. The number of threads must not change the layout of the saved state.
  const bool estimates = device.gpu && !forced;
  Index chunks = shape.steps / limits.least_chunk_steps;
  if (!forced) {
    const Index most = greater(limits.most_rows / shape.rows, device.gpu ? 0 : kCpuChunks);
    chunks = device.gpu || shape.rows <= kMostCpuBatch ? lesser(chunks, most) : 0;
  }
  std::optional<Folding> best;
  double least = kWorthwhileRatio * layer.step_microseconds * real(shape.steps);
  for (; chunks >= kFewestChunks && (estimates || !best); chunks = chunks * 3 / 4) {
    std::optional<LayerPlan> leg = plan_leg(planner, layer, chunks, limits.leg_steps, description.directions());
    if (!leg) continue;
    Folding folding{std::move(*leg), limits.least_chunk_steps, limits.reach_steps};
    const double microseconds =
        estimated_microseconds(folding, folding.fold(largest_timeline(shape)).value_or(Fold{}), device);
    if (estimates && microseconds >= least) continue;
    least = microseconds;
    best = std::move(folding);
  }
  if (!best) return refuse("the batch already fills the device");
  stand_for_folded_run(layer, *best, best->fold(largest_timeline(shape)).value_or(Fold{}), least);
  return best;
}

}  // namespace elman

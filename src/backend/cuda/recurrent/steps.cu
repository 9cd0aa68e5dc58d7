// The time loop on the host: a launch or a few for every step, which a captured graph replays.

#include "backend/cuda/launch.h"
#include "backend/cuda/operations.h"
#include "backend/cuda/recurrent/launchers.h"
#include "backend/cuda/recurrent/stretches.h"
#include "recurrent/pointwise_step.cuh"
#include "recurrent/step_geometry.h"

namespace elman::cuda {
namespace {

using kernels::kNoStep;
using kernels::LayerArguments;

/// Narrows every sequence to `step`.
kernels::StepArguments at_steps(const LayerArguments& layer, int step, int other = kNoStep) {
  kernels::StepArguments arguments{layer, step, other};
  for (kernels::Sequence* sequence : {&arguments.input, &arguments.y, &arguments.saved, &arguments.d_preactivations}) {
    const bool exists = sequence->data && step != kNoStep;
    sequence->data = exists ? sequence->data + step * layer.timeline.rows * sequence->row_bytes : nullptr;
  }
  return arguments;
}

/// What the two passes share.
class StepLauncher {
 public:
  StepLauncher(const LayerPlan& plan, Pass pass, const Timeline& timeline, void* scratch, CudaStream& stream)
      : plan_(plan),
        geometry_(std::any_cast<const StepGeometry&>(plan.geometry)),
        instance_{plan.shape.cell, plan.shape.precision, pass},
        timeline_(timeline),
        scratch_(carve_step_scratch(plan.shape, plan.kernel, timeline.rows, Arena(scratch))),
        stream_(stream) {}

  const StepScratch& scratch() const { return scratch_; }
  bool fused() const { return family_of(plan_.kernel) == Kernel::fused_step; }

  /// The step that the pass takes in an iteration, or kNoStep before the first and after the last.
  int step_of(Index iteration) const {
    if (iteration < 0 || iteration >= timeline_.steps) return kNoStep;
    const bool ascending = timeline_.reverse != (instance_.pass == Pass::forward);
    return static_cast<int>(ascending ? iteration : timeline_.steps - 1 - iteration);
  }

  /// Runs the cell that has the state's h: the layer's own, or the one that follows its projection.
  void run_outer(const kernels::StepArguments& step, const Tensor& products) const {
    if (!plan_.shape.projected) return run_cell(step, products);
    run_pointwise(projection_kernel(instance_), by_items(step), step, products);
  }
  void run_cell(const kernels::StepArguments& step, const Tensor& products) const {
    run_pointwise(pointwise_kernel(instance_), description_of(instance_.cell).normalises ? by_groups() : by_items(step),
                  step, products);
  }

  void run_fused(const kernels::StepArguments& step, const Stretch& first, const Stretch& second) const {
    if (plan_.kernel == Kernel::multicast) return run_multicast(step, first, second);
    const StepPass& pass = geometry_.of(instance_.pass);
    const StepTile tile = step_tile(pass.variant, description_of(instance_.cell), instance_.pass);
    const Index tiles = ceil_div(timeline_.rows, tile.rows) * ceil_div(plan_.shape.hidden, tile.units);
    const StretchBoxes boxes{tile.rows, tile.units, tile.gates, 1 << pass.split_bits, geometry_.sm_90};
    launch(fused_step_kernel({instance_.cell, instance_.precision, instance_.pass, pass.variant}),
           {.blocks_x = tiles << pass.split_bits,
            .threads = tile.threads() + (geometry_.sm_90 ? kLoaderThreads : 0),
            .shared_bytes = tile.shared_bytes(pass.slots),
            .cluster_blocks = pass.split_bits > 0 ? 1 << pass.split_bits : 0,
            .overlaps = geometry_.sm_90},
           {describe(first, boxes, stream_), describe(second, boxes, stream_), step, pass.slots, pass.split_bits,
            geometry_.prefetches},
           stream_);
  }

  /// Returns `op.c`, which is the scratch for fp32 products unless it is given.
  Tensor multiply(GemmOp op) const {
    op.precision = instance_.precision;
    if (!op.c) op.c = Tensor::matrix(scratch_.products, DType::f32, op.a.rows, op.transpose_b ? op.b.rows : op.b.width);
    gemm(op, stream_);
    return op.c;
  }

  /// The fp32 products of `fed` with W. Each group's are a product of their own, in each gate.
  Tensor multiply_forward(const Tensor& fed, const Tensor& matrix) const {
    if (plan_.shape.groups == 1) return multiply({.a = fed, .b = matrix, .transpose_b = true});
    const Tensor products = Tensor::matrix(scratch_.products, DType::f32, fed.rows, matrix.rows);
    for (Index first = 0; first < matrix.rows; first += plan_.shape.hidden) {
      multiply_groups(
          {.a = fed, .b = matrix.row_range(first, 0), .transpose_b = true, .c = products.column_range(first, 0)});
    }
    return products;
  }

  /// Those of one step's gradients with W.
  Tensor multiply_backward(const Tensor& gradients, const Tensor& matrix) const {
    const Index hidden = plan_.shape.hidden;
    const Tensor products = Tensor::matrix(scratch_.products, DType::f32, gradients.rows, plan_.shape.output);
    for (const GateRun& run : description_of(instance_.cell).product_runs()) {
      const int together = plan_.shape.groups == 1 ? run.gates : 1;
      for (int gate = 0; gate < run.gates; gate += together) {
        const GemmOp op{.a = gradients.column_range((run.first_preactivation + gate) * hidden, together * hidden),
                        .b = matrix.row_range((run.first_gate + gate) * hidden, together * hidden),
                        .c = products,
                        .accumulate = run.first_gate + gate > 0};
        plan_.shape.groups == 1 ? multiply(op) : multiply_groups(op);
      }
    }
    return products;
  }

 private:
  /// Only the starts of the op's views count.
  Tensor multiply_groups(GemmOp op) const {
    const Index units = plan_.shape.group_units();
    op.a.width = op.b.rows = op.c.width = op.a_pitch = op.c_pitch = units;
    op.b_pitch = units * units;
    op.count = plan_.shape.groups;
    return multiply(op);
  }

  LaunchShape by_items(const kernels::StepArguments& step) const {
    const Index items = timeline_.rows * step.hidden / kernels::kStepUnits;
    return {.blocks_x = ceil_div(items, kernels::kPointwiseThreads), .threads = kernels::kPointwiseThreads};
  }
  LaunchShape by_groups() const {
    const Index items = round_up(plan_.shape.group_units() / kernels::kStepUnits, kernels::kWarpLanes);
    return {.blocks_x = timeline_.rows * plan_.shape.groups,
            .threads = static_cast<int>(lesser<Index>(items, kernels::kPointwiseThreads)),
            .shared_bytes = kernels::kNormalisedStepBytes};
  }

  void run_multicast(const kernels::StepArguments& step, const Stretch& first, const Stretch& second) const {
    const StepPass& pass = geometry_.of(instance_.pass);
    const WarpgroupColumns columns =
        warpgroup_columns(Kernel::multicast, pass.variant, description_of(instance_.cell), instance_.pass);
    const int row_blocks = timeline_.rows > kMulticastRows ? pass.row_blocks : 1;
    const StretchBoxes boxes{kMulticastRows / pass.unit_blocks, columns.units / columns.parts, columns.gates};
    launch(
        fused_step_kernel({instance_.cell, instance_.precision, instance_.pass, pass.variant, true, Kernel::multicast}),
        {.blocks_x = ceil_div(plan_.shape.hidden, columns.units * pass.unit_blocks) * pass.unit_blocks * row_blocks,
         .blocks_y = ceil_div(timeline_.rows, kMulticastRows * row_blocks),
         .threads = kWarpgroupBlockThreads,
         .shared_bytes = multicast_shared_bytes(columns, pass.slots),
         .cluster_blocks = row_blocks * pass.unit_blocks,
         .overlaps = true},
        {.first = describe(first, boxes, stream_),
         .second = describe(second, boxes, stream_),
         .step = step,
         .slots = pass.slots,
         .row_blocks = row_blocks,
         .unit_blocks = pass.unit_blocks},
        stream_);
  }

  /// A launch without products is the first of a pass's launches, and overlaps nothing: the fused step after it reads x
  /// and U without waiting.
  void run_pointwise(PointwiseKernel kernel, LaunchShape shape, const kernels::StepArguments& step,
                     const Tensor& products) const {
    shape.overlaps = geometry_.sm_90 && products;
    launch(kernel, shape, {step, static_cast<const float*>(products.data)}, stream_);
  }

  const LayerPlan& plan_;
  const StepGeometry& geometry_;
  Instance instance_;
  Timeline timeline_;
  StepScratch scratch_;
  CudaStream& stream_;
};

/// A layer that projects runs two cells a step: its own, which has no h, and a Projection of width R, which has it.
LayerArguments before_projection(LayerArguments layer) {
  layer.keep = nullptr;
  for (LayerState* states : {&layer.state, &layer.reset_states, &layer.d_reset_states}) states->of[kH] = nullptr;
  return layer;
}

LayerArguments after_projection(LayerArguments layer, const LayerShape& shape) {
  layer.hidden = static_cast<int>(shape.output);
  layer.bias = nullptr;
  layer.saved = {};
  return layer;
}

}  // namespace

void run_steps(const LayerPlan& plan, const LayerForwardOp& op, LayerArguments layer, CudaStream& stream) {
  const StepLauncher launcher(plan, Pass::forward, op.timeline, op.scratch, stream);
  const bool projected = plan.shape.projected;
  const LayerArguments cell = before_projection(layer);
  if (projected) {
    layer = after_projection(layer, plan.shape);
    layer.input = {};
  }
  keep_first_h(plan, op, stream);
  Tensor fed;
  for (Index iteration = -1; iteration < op.timeline.steps; ++iteration) {
    const int step = launcher.step_of(iteration), next = launcher.step_of(iteration + 1);
    // A fused step writes the next one's operand while other blocks still read its own.
    const Tensor next_fed =
        op.tape.fed && next != kNoStep ? op.tape.fed.step(next) : launcher.scratch().fed.step((iteration + 1) % 2);
    layer.fed = sequence_of(next_fed);
    if (step == kNoStep) {
      launcher.run_outer(at_steps(layer, step, next), {});
    } else if (launcher.fused()) {
      launcher.run_fused(at_steps(layer, step, next), {op.input.step(step), op.weights.input},
                         {fed, op.weights.recurrent});
    } else {
      Tensor products = launcher.multiply_forward(fed, op.weights.recurrent);
      if (projected) {
        const Tensor unprojected =
            op.tape.unprojected ? op.tape.unprojected.step(step) : launcher.scratch().unprojected;
        kernels::StepArguments inner = at_steps(cell, step);
        inner.y = sequence_of(unprojected);
        launcher.run_cell(inner, products);
        products = launcher.multiply({.a = unprojected, .b = op.weights.projection, .transpose_b = true});
      }
      launcher.run_outer(at_steps(layer, step, next), products);
    }
    fed = next_fed;
  }
}

void run_steps(const LayerPlan& plan, const LayerBackwardOp& op, const LayerArguments& layer, CudaStream& stream) {
  const StepLauncher launcher(plan, Pass::backward, op.timeline, op.scratch, stream);
  const LayerShape& shape = plan.shape;
  const LayerArguments cell = before_projection(layer);
  LayerArguments outer = layer;
  if (shape.projected) {
    outer = after_projection(layer, shape);
    outer.d_preactivations = sequence_of(op.d_projected);
  }
  const auto runs = description_of(shape.cell).recurrent_runs();
  for (Index iteration = 0; iteration <= op.timeline.steps; ++iteration) {
    const int step = launcher.step_of(iteration), last = launcher.step_of(iteration - 1);
    outer.fed = sequence_of(last == kNoStep ? Tensor{} : op.fed.step(last));
    const auto stretch_of = [&](const GateRun& run) {
      return backward_stretch(plan, op, run, op.d_preactivations.step(last));
    };
    if (last == kNoStep) {
      launcher.run_outer(at_steps(outer, step, last), {});
    } else if (launcher.fused()) {
      launcher.run_fused(at_steps(outer, step, last), stretch_of(runs[0]), stretch_of(runs[1]));
    } else {
      launcher.run_outer(at_steps(outer, step, last),
                         launcher.multiply_backward(op.d_preactivations.step(last), op.weights.recurrent));
    }
    if (shape.projected && step != kNoStep) {
      launcher.multiply(
          {.a = op.d_projected.step(step), .b = op.weights.projection, .c = launcher.scratch().unprojected});
      kernels::StepArguments inner = at_steps(cell, step);
      inner.input = sequence_of(launcher.scratch().unprojected);
      launcher.run_cell(inner, {});
    }
  }
}

}  // namespace elman::cuda

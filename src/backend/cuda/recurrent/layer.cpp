#include <algorithm>

#include "backend/cuda/recurrence.h"
#include "backend/cuda/recurrent/launchers.h"
#include "core/gpu_kernels.h"

namespace elman::cuda {
namespace {

kernels::LayerArguments common_arguments(const LayerPlan& plan, const Timeline& timeline, const LayerTape& tape) {
  const kernels::Sequence saved{static_cast<std::byte*>(tape.saved), static_cast<int>(plan.saved_row_bytes)};
  const auto units = static_cast<int>(plan.shape.group_units()),
             real = units - static_cast<int>(plan.shape.group_padding);
  return {.timeline = timeline,
          .hidden = static_cast<int>(plan.shape.hidden),
          .y = sequence_of(tape.y),
          .fed = sequence_of(tape.fed),
          .first_h = tape.first_h,
          .saved = saved,
          .cell_clip = plan.shape.cell_clip,
          .group_units = units,
          .real_units = real,
          .unit_share = 1 / static_cast<float>(real)};
}

bool has_any(const StepStates& states) {
  return std::ranges::any_of(states.of, [](const float* each) { return each != nullptr; });
}

template <class Op>
void run_layer(const LayerPlan& plan, const Op& op, kernels::LayerArguments layer, CudaStream& stream) {
  layer.bias = op.weights.bias;
  layer.keep = op.keep;
  layer.reset_states = op.reset_states;
  layer.exchanges_states = has_any(layer.reset_states) || has_any(layer.d_reset_states) || has_any(layer.step_states);
  if (is_persistent(plan.kernel)) return run_persistent(plan, op, layer, stream);
  if (plan.kernel == Kernel::resident) return run_resident(plan, op, layer, stream);
  run_steps(plan, op, layer, stream);
}

}  // namespace

void pack_layer(const LayerPlan& plan, Pass pass, const LayerWeights& weights, std::vector<CopyOp>& copies,
                CudaStream& stream) {
  if ((pass == Pass::forward && !plan.packs_forward) || plan.packed_bytes == 0) return;
  if (plan.shape.groups > 1) return pack_bundles(plan, pass, weights, stream);
  const Tensor& matrix = weights.recurrent;
  copies.push_back({.from = matrix,
                    .to = Tensor::matrix(weights.packed, matrix.type, matrix.width, matrix.rows),
                    .transposes = true});
}

void layer_forward(const LayerPlan& plan, const LayerForwardOp& op, CudaStream& stream) {
  kernels::LayerArguments layer = common_arguments(plan, op.timeline, op.tape);
  layer.state = op.state;
  layer.step_states = op.step_states;
  layer.input = sequence_of(op.input);
  run_layer(plan, op, layer, stream);
}

void layer_backward(const LayerPlan& plan, const LayerBackwardOp& op, CudaStream& stream) {
  kernels::LayerArguments layer = common_arguments(plan, op.timeline, op.tape);
  layer.state = op.d_state;
  layer.step_states = op.d_step_states;
  layer.d_reset_states = op.d_reset_states;
  layer.input = sequence_of(op.d_y);
  layer.fed = sequence_of(op.fed);
  layer.d_preactivations = sequence_of(op.d_preactivations);
  run_layer(plan, op, layer, stream);
}

}  // namespace elman::cuda

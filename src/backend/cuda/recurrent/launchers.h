#pragma once

// How each kind of kernel runs a layer's operation.

#include "backend/cuda/recurrent/instances.h"
#include "backend/cuda/runtime.h"

namespace elman::cuda {

/// An absent tensor gives an absent sequence.
inline kernels::Sequence sequence_of(const Tensor& tensor) {
  return {static_cast<std::byte*>(tensor.data), static_cast<int>(tensor.row_stride * size_of(tensor.type))};
}

/// Packs W for a persistent kernel, in a layer that has groups.
void pack_bundles(const LayerPlan& plan, Pass pass, const LayerWeights& weights, CudaStream& stream);
void run_persistent(const LayerPlan& plan, const LayerForwardOp& op, const kernels::LayerArguments& layer,
                    CudaStream& stream);
void run_persistent(const LayerPlan& plan, const LayerBackwardOp& op, const kernels::LayerArguments& layer,
                    CudaStream& stream);

void run_resident(const LayerPlan& plan, const LayerForwardOp& op, kernels::LayerArguments layer, CudaStream& stream);
void run_resident(const LayerPlan& plan, const LayerBackwardOp& op, const kernels::LayerArguments& layer,
                  CudaStream& stream);

void run_steps(const LayerPlan& plan, const LayerForwardOp& op, kernels::LayerArguments layer, CudaStream& stream);
void run_steps(const LayerPlan& plan, const LayerBackwardOp& op, const kernels::LayerArguments& layer,
               CudaStream& stream);

}  // namespace elman::cuda

#pragma once

// Runs a layer on the kernel that its plan names. Contracts are in core/layer.h.

#include "backend/cuda/runtime.h"
#include "backend/planner/layer_planner.h"

namespace elman::cuda {

/// Fills `gpu.resident_clusters` from the occupancy API.
void count_resident_clusters(int device, GpuModel& gpu);

void pack_layer(const LayerPlan& plan, Pass pass, const LayerWeights& weights, std::vector<CopyOp>& copies,
                CudaStream& stream);
void layer_forward(const LayerPlan& plan, const LayerForwardOp& op, CudaStream& stream);
void layer_backward(const LayerPlan& plan, const LayerBackwardOp& op, CudaStream& stream);

}  // namespace elman::cuda

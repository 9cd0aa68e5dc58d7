#pragma once

// The backend's operations, each defined beside the kernels that it launches. Contracts are in core/.

#include <span>

#include "backend/cuda/runtime.h"
#include "backend/planner/gpu_model.h"
#include "core/backend.h"
#include "gemm_factors.h"

namespace elman::cuda {

/// The compute capability of the code that this build runs on the GPU; zero if it has none for it.
int code_arch(int device);
/// Whether that code is for sm_90a.
bool code_has_warpgroups(int device);

void copy(std::span<const CopyOp> ops, CudaStream& stream);
void gemm(const GemmOp& op, CudaStream& stream);
/// `factors` is in device memory.
void scaled_gemm(const GemmOp& op, const kernels::GemmFactors* factors, CudaStream& stream);
void normalise(const NormOp& op, CudaStream& stream);
void sum_columns(const ColumnSumOp& op, CudaStream& stream);
void check_lengths(const CheckLengthsOp& op, CudaStream& stream);
void write_integers(std::span<const std::int32_t> values, std::int32_t* to, CudaStream& stream);
void draw_random(RandomState* state, RandomState* drawn, CudaStream& stream);
void move_leg(const FoldOp& op, CudaStream& stream);
void settle_borders(const BorderOp& op, CudaStream& stream);

void embed(const EmbeddingOp& op, CudaStream& stream);
void embed_backward(const EmbeddingOp& op, CudaStream& stream);

LossPlan plan_loss(const GpuModel& gpu, const LossShape& shape);
void softmax_nll(const GpuModel& gpu, const LossPlan& plan, const LossOp& op, CudaStream& stream);

void activate(const ActivationOp& op, CudaStream& stream);
void activate_backward(const ActivationBackwardOp& op, CudaStream& stream);
void feed_back(const FeedbackOp& op, CudaStream& stream);
void feed_back_backward(const FeedbackBackwardOp& op, CudaStream& stream);
void squared_error(const SquaredErrorOp& op, CudaStream& stream);
void beam_step(const BeamStepOp& op, CudaStream& stream);

void optimizer_step(const OptimizerOp& op, CudaStream& stream);

}  // namespace elman::cuda

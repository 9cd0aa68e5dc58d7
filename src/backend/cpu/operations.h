#pragma once

// Backend's operations on the CPU. Each is done when it returns, and uses at most `threads` threads.

#include "core/backend.h"

namespace elman {
struct Fold;
}  // namespace elman

namespace elman::cpu {

/// The floats in a cache line, and in the widest vector.
inline constexpr Index kLine = 16;

Memory allocate(Index bytes);
std::unique_ptr<Stream> create_stream();
std::unique_ptr<Event> create_event();

/// Throws an `unsupported` Error for any precision but fp32.
void require_fp32(Precision precision);

void copy(const CopyOp& op, int threads);
void copy_all(std::span<const CopyOp> ops, int threads);
void gemm(const GemmOp& op, int threads);
void normalise(const NormOp& op, int threads);
void sum_columns(const ColumnSumOp& op, int threads);
void embed(const EmbeddingOp& op, int threads);
void embed_backward(const EmbeddingOp& op, int threads);

LayerPlan plan_layer(const LayerShape& shape, int threads);
void pack_layer(const LayerPlan& plan, Pass pass, const LayerWeights& weights, int threads);
void layer_forward(const LayerPlan& plan, const LayerForwardOp& op, int threads);
void layer_backward(const LayerPlan& plan, const LayerBackwardOp& op, int threads);
void move_leg(const FoldOp& op, int threads);
void settle_borders(const BorderOp& op);
bool sweeps_in_place(const LayerPlan& leg, const Fold& fold, int threads);
void sweep(const LayerPlan& leg, const LayerForwardOp& op, const BorderOp& borders, int threads);
void sweep(const LayerPlan& leg, const LayerBackwardOp& op, const BorderOp& borders, int threads);

LossPlan plan_loss(const LossShape& shape);
void softmax_nll(const LossPlan& plan, const LossOp& op, int threads);

void optimizer_step(const OptimizerOp& op, int threads);

/// Where an element of a tensor of any type lies.
inline void* address_of(const Tensor& tensor, Index step, Index row, Index column) {
  return static_cast<std::byte*>(tensor.data) +
         (step * tensor.step_stride + row * tensor.row_stride + column) * size_of(tensor.type);
}

}  // namespace elman::cpu

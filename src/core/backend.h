#pragma once

#include <memory>
#include <span>
#include <string>

#include "core/decoding.h"
#include "core/layer.h"
#include "core/loss.h"
#include "core/ops.h"
#include "core/stream.h"

namespace elman {

struct BorderOp;
struct FoldOp;

struct DeviceInfo {
  std::string description;  ///< For people: "cuda:0 (NVIDIA H100, sm_90)".
  bool gpu = false;
  int arch = 0;              ///< The compute capability of the code that runs on a GPU, as in 80.
  int multiprocessors = 1;   ///< SMs, or CPU threads.
  Index width_multiple = 1;  ///< What a layer's widths are padded to.
  Precision default_precision = Precision::fp32;
};

/// Decides how a device would run things. It may describe a device that is not there.
class Planner : public Resource {
 public:
  virtual const DeviceInfo& info() const = 0;

  /// Throws an `unsupported` Error, with the reason, if the precision or a forced kernel cannot run.
  virtual LayerPlan plan_layer(const LayerShape& shape) const = 0;
};

/// A device. Operations queue on a stream of this backend, allocate no device memory, never wait, and can be captured.
/// Several threads may use one backend, each with its own streams. It must outlive all that it has made.
class Backend : public Planner {
 public:
  /// Throws an `out_of_memory` Error that says how much was needed. Zero bytes give a null pointer.
  virtual Memory allocate(Index bytes) = 0;
  /// Host memory that a stream can copy from and to without making the host wait.
  virtual Memory allocate_staging(Index bytes) = 0;
  /// False if operations certainly cannot use the memory at `pointer`: it is the host's, or another device's.
  virtual bool can_address(const void* /*pointer*/) const { return true; }
  virtual std::unique_ptr<Stream> create_stream(Priority priority) = 0;
  virtual std::unique_ptr<Event> create_event() = 0;

  /// The copies must be independent of each other: a backend may run them at once.
  virtual void copy(std::span<const CopyOp> ops, Stream& stream) = 0;
  virtual void gemm(const GemmOp& op, Stream& stream) = 0;
  virtual void normalise(const NormOp& op, Stream& stream) = 0;
  virtual void sum_columns(const ColumnSumOp& op, Stream& stream) = 0;
  virtual void check_lengths(const CheckLengthsOp& op, Stream& stream) = 0;
  /// Takes `values` from the host during the call, so a captured graph keeps them.
  virtual void write_integers(std::span<const std::int32_t> values, std::int32_t* to, Stream& stream) = 0;
  /// Copies `*state` to `*drawn`, then advances its offset by one.
  virtual void draw_random(RandomState* state, RandomState* drawn, Stream& stream) = 0;

  virtual void embed(const EmbeddingOp& op, Stream& stream) = 0;
  virtual void embed_backward(const EmbeddingOp& op, Stream& stream) = 0;

  /// Fills `weights.packed` from the other weights. Shards and chunks share the result. What is a mere copy, a backend
  /// with streams adds to `copies`, for the caller to queue together with its own.
  virtual void pack_layer(const LayerPlan& plan, Pass pass, const LayerWeights& weights, std::vector<CopyOp>& copies,
                          Stream& stream) = 0;
  /// Both need at least one step and one row.
  virtual void layer_forward(const LayerPlan& plan, const LayerForwardOp& op, Stream& stream) = 0;
  virtual void layer_backward(const LayerPlan& plan, const LayerBackwardOp& op, Stream& stream) = 0;
  /// These two are described in core/fold.h.
  virtual void move_leg(const FoldOp& op, Stream& stream) = 0;
  virtual void settle_borders(const BorderOp& op, Stream& stream) = 0;

  /// Throws an `unsupported` Error if the precision or a forced form cannot run.
  virtual LossPlan plan_loss(const LossShape& shape) const = 0;
  virtual void softmax_nll(const LossPlan& plan, const LossOp& op, Stream& stream) = 0;

  virtual void activate(const ActivationOp& op, Stream& stream) = 0;
  virtual void activate_backward(const ActivationBackwardOp& op, Stream& stream) = 0;
  virtual void feed_back(const FeedbackOp& op, Stream& stream) = 0;
  virtual void feed_back_backward(const FeedbackBackwardOp& op, Stream& stream) = 0;
  virtual void squared_error(const SquaredErrorOp& op, Stream& stream) = 0;
  virtual void beam_step(const BeamStepOp& op, Stream& stream) = 0;

  virtual void optimizer_step(const OptimizerOp& op, Stream& stream) = 0;

  void copy_one(const CopyOp& op, Stream& stream) { copy({&op, 1}, stream); }
};

}  // namespace elman

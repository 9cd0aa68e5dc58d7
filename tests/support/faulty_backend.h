#pragma once

#include <functional>

#include "support/device.h"

namespace elman::test {

/// The device under test, with a fault planted in its recurrences: to show that a check would notice one.
class FaultyBackend final : public Backend {
 public:
  /// Asked after each recurrence. If it says so, the last row's results become zeros.
  std::function<bool(const LayerPlan&, Pass)> spoils = [](const LayerPlan&, Pass) { return false; };
  /// Stands in for the device's planner.
  std::function<LayerPlan(const LayerShape&)> replans = [](const LayerShape& shape) {
    return device().plan_layer(shape);
  };
  Index multiplications = 0;  ///< Counts those of the products outside the recurrences.

  void layer_forward(const LayerPlan& plan, const LayerForwardOp& op, Stream& on) override {
    device().layer_forward(plan, op, on);
    if (spoils(plan, Pass::forward)) clear_last_row(op.tape.y, on);
  }
  void layer_backward(const LayerPlan& plan, const LayerBackwardOp& op, Stream& on) override {
    device().layer_backward(plan, op, on);
    if (spoils(plan, Pass::backward)) clear_last_row(op.d_preactivations, on);
  }

  const DeviceInfo& info() const override { return device().info(); }
  LayerPlan plan_layer(const LayerShape& shape) const override { return replans(shape); }
  LossPlan plan_loss(const LossShape& shape) const override { return device().plan_loss(shape); }
  Memory allocate(Index bytes) override { return device().allocate(bytes); }
  Memory allocate_staging(Index bytes) override { return device().allocate_staging(bytes); }
  std::unique_ptr<Stream> create_stream(Priority priority) override { return device().create_stream(priority); }
  std::unique_ptr<Event> create_event() override { return device().create_event(); }
  void copy(std::span<const CopyOp> ops, Stream& on) override { device().copy(ops, on); }
  void gemm(const GemmOp& op, Stream& on) override {
    multiplications += op.count * op.c.size() * (op.transpose_a ? op.a.rows : op.a.width);
    device().gemm(op, on);
  }
  void normalise(const NormOp& op, Stream& on) override { device().normalise(op, on); }
  void sum_columns(const ColumnSumOp& op, Stream& on) override { device().sum_columns(op, on); }
  void check_lengths(const CheckLengthsOp& op, Stream& on) override { device().check_lengths(op, on); }
  void write_integers(std::span<const std::int32_t> values, std::int32_t* to, Stream& on) override {
    device().write_integers(values, to, on);
  }
  void draw_random(RandomState* state, RandomState* drawn, Stream& on) override {
    device().draw_random(state, drawn, on);
  }
  void embed(const EmbeddingOp& op, Stream& on) override { device().embed(op, on); }
  void embed_backward(const EmbeddingOp& op, Stream& on) override { device().embed_backward(op, on); }
  void pack_layer(const LayerPlan& plan, Pass pass, const LayerWeights& weights, std::vector<CopyOp>& copies,
                  Stream& on) override {
    device().pack_layer(plan, pass, weights, copies, on);
  }
  void move_leg(const FoldOp& op, Stream& on) override { device().move_leg(op, on); }
  void settle_borders(const BorderOp& op, Stream& on) override { device().settle_borders(op, on); }
  void softmax_nll(const LossPlan& plan, const LossOp& op, Stream& on) override { device().softmax_nll(plan, op, on); }
  void activate(const ActivationOp& op, Stream& on) override { device().activate(op, on); }
  void activate_backward(const ActivationBackwardOp& op, Stream& on) override { device().activate_backward(op, on); }
  void feed_back(const FeedbackOp& op, Stream& on) override { device().feed_back(op, on); }
  void feed_back_backward(const FeedbackBackwardOp& op, Stream& on) override { device().feed_back_backward(op, on); }
  void squared_error(const SquaredErrorOp& op, Stream& on) override { device().squared_error(op, on); }
  void beam_step(const BeamStepOp& op, Stream& on) override { device().beam_step(op, on); }
  void optimizer_step(const OptimizerOp& op, Stream& on) override { device().optimizer_step(op, on); }

 private:
  static void clear_last_row(const Tensor& sequence, Stream& on) {
    device().copy_one({.to = sequence.row_range(sequence.rows - 1, 1)}, on);
  }
};

}  // namespace elman::test

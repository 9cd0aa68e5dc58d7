#include <omp.h>

#include <algorithm>

#include "backend/cpu/decoding.h"
#include "backend/cpu/fixed/stack.h"
#include "backend/cpu/instruction_sets.h"
#include "backend/cpu/open.h"
#include "backend/cpu/operations.h"
#include "base/message.h"
#include "core/sweeper.h"

namespace elman {
namespace cpu {
namespace {

class CpuBackend final : public Backend, public FixedStackMaker, public Sweeper {
 public:
  explicit CpuBackend(int threads)
      : threads_(threads),
        info_{.description =
                  fmt::format("cpu ({} thread{}, {})", threads, threads == 1 ? "" : "s", instruction_sets().front()),
              .multiprocessors = threads,
              .width_multiple = kLine} {}

  const DeviceInfo& info() const override { return info_; }
  LayerPlan plan_layer(const LayerShape& shape) const override { return cpu::plan_layer(shape, threads_); }
  LossPlan plan_loss(const LossShape& shape) const override { return cpu::plan_loss(shape); }

  Memory allocate(Index bytes) override { return cpu::allocate(bytes); }
  Memory allocate_staging(Index bytes) override { return cpu::allocate(bytes); }
  std::unique_ptr<Stream> create_stream(Priority) override { return cpu::create_stream(); }
  std::unique_ptr<Event> create_event() override { return cpu::create_event(); }

  void copy(std::span<const CopyOp> ops, Stream&) override { cpu::copy_all(ops, threads_); }
  void gemm(const GemmOp& op, Stream&) override { cpu::gemm(op, threads_); }
  void normalise(const NormOp& op, Stream&) override { cpu::normalise(op, threads_); }
  void sum_columns(const ColumnSumOp& op, Stream&) override { cpu::sum_columns(op, threads_); }
  void check_lengths(const CheckLengthsOp& op, Stream&) override {
    for (Index row = 0; row < op.rows && (op.lengths || op.wide_lengths); ++row) {
      if (op.flags(row)) *op.status |= kBadLength;
    }
  }
  void write_integers(std::span<const std::int32_t> values, std::int32_t* to, Stream&) override {
    std::ranges::copy(values, to);
  }
  void draw_random(RandomState* state, RandomState* drawn, Stream&) override {
    *drawn = *state;
    ++state->offset;
  }
  void embed(const EmbeddingOp& op, Stream&) override { cpu::embed(op, threads_); }
  void embed_backward(const EmbeddingOp& op, Stream&) override { cpu::embed_backward(op, threads_); }
  void pack_layer(const LayerPlan& plan, Pass pass, const LayerWeights& weights, std::vector<CopyOp>& /*copies*/,
                  Stream&) override {
    cpu::pack_layer(plan, pass, weights, threads_);
  }
  void layer_forward(const LayerPlan& plan, const LayerForwardOp& op, Stream&) override {
    cpu::layer_forward(plan, op, threads_);
  }
  void layer_backward(const LayerPlan& plan, const LayerBackwardOp& op, Stream&) override {
    cpu::layer_backward(plan, op, threads_);
  }
  void move_leg(const FoldOp& op, Stream&) override { cpu::move_leg(op, threads_); }
  void settle_borders(const BorderOp& op, Stream&) override { cpu::settle_borders(op); }
  void softmax_nll(const LossPlan& plan, const LossOp& op, Stream&) override { cpu::softmax_nll(plan, op, threads_); }
  void activate(const ActivationOp& op, Stream&) override { cpu::activate(op, threads_); }
  void activate_backward(const ActivationBackwardOp& op, Stream&) override { cpu::activate_backward(op, threads_); }
  void feed_back(const FeedbackOp& op, Stream&) override { cpu::feed_back(op, threads_); }
  void feed_back_backward(const FeedbackBackwardOp& op, Stream&) override { cpu::feed_back_backward(op, threads_); }
  void squared_error(const SquaredErrorOp& op, Stream&) override { cpu::squared_error(op); }
  void beam_step(const BeamStepOp& op, Stream&) override { cpu::beam_step(op, threads_); }
  void optimizer_step(const OptimizerOp& op, Stream&) override { cpu::optimizer_step(op, threads_); }

  std::unique_ptr<FixedStack> make_fixed_stack(const FixedStackDescription& description) override {
    return cpu::make_fixed_stack(description, threads_);
  }

  bool sweeps_in_place(const LayerPlan& leg, const Fold& fold) const override {
    return cpu::sweeps_in_place(leg, fold, threads_);
  }
  void sweep(const LayerPlan& leg, const LayerForwardOp& op, const BorderOp& borders) override {
    cpu::sweep(leg, op, borders, threads_);
  }
  void sweep(const LayerPlan& leg, const LayerBackwardOp& op, const BorderOp& borders) override {
    cpu::sweep(leg, op, borders, threads_);
  }

 private:
  int threads_;
  DeviceInfo info_;
};

}  // namespace

void require_fp32(Precision precision) {
  if (precision == Precision::fp32) return;
  fail(Error::Kind::unsupported, message("the CPU computes in fp32 only, not {}", name_of(precision))
                                     .remedy("use {}", Setting{"precision", {"fp32"}})
                                     .remedy("{}", Setting{"device", {"cuda"}}));
}

}  // namespace cpu

std::unique_ptr<Backend> open_cpu_backend(int threads) {
  constexpr int kMostThreads = 1024;
  require(threads >= 0 && threads <= kMostThreads, "cannot run on {} threads; give 1 to {}, or 0 for one a core",
          threads, kMostThreads);
  return std::make_unique<cpu::CpuBackend>(threads > 0 ? threads : omp_get_max_threads());
}

}  // namespace elman

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "core/device_array.h"
#include "inference/streaming/runner.h"

namespace elman {
namespace {

/// A Stack for up to so many steps, with memory of its own at addresses that a graph can keep.
struct Plan {
  Plan(Backend& backend, const StackDescription& description, const StackOptions& options)
      : stack(backend, description, options),
        workspace(backend.allocate(stack.workspace_bytes())),
        x(backend, DType::f32, description.max_steps, description.max_batch, description.input),
        y(backend, DType::f32, description.max_steps, description.max_batch,
          description.directions() * description.output()) {}

  Index steps() const { return stack.description().max_steps; }

  Stack stack;
  Memory workspace;
  DeviceTensor x, y;
};

/// A single step has a plan of its own, since the best kernel for many may take long to start. That plan is captured.
class PlannedRunner final : public Runner {
 public:
  PlannedRunner(Backend& backend, const StackDescription& description, std::span<const SublayerWeights> weights,
                const StackState& state, Stream& stream)
      : backend_(backend),
        stream_(stream),
        description_(description),
        state_(state),
        lengths_(backend, description.max_batch),
        written_lengths_(description.max_batch, -1) {
    for (int index = 0; index < description.sublayers(); ++index) {
      SublayerWeights& copies = weights_.emplace_back();
      for (const WeightShape& shape : weight_shapes(description, index / description.directions())) {
        if (!shape.exists()) continue;
        DeviceTensor& copy = weight_memory_.emplace_back(backend, DType::f32, 1, shape.rows, shape.width);
        copy.upload(std::span((weights[index].*shape.member).at<const float>(0, 0), shape.rows * shape.width), stream);
        copies.*shape.member = copy.view();
      }
    }
    single_ = plan_for(1);
    step_ = stream.capture([this](Stream& captured) { queue(*single_, 1, captured); });
    if (description.max_steps > 1) several_ = plan_for(description.max_steps);
  }

  void run(const StreamCall& call) override {
    // In one direction a longer call goes in pieces. Two directions need room for all of it.
    constexpr Index kUsualSteps = 256;
    const bool may_grow = description_.bidirectional || description_.max_steps == 0;
    const Index wanted = description_.bidirectional ? call.steps : lesser(call.steps, kUsualSteps);
    if (const Index room = (several_ ? several_ : single_)->steps(); may_grow && wanted > room) {
      stream_.synchronize();
      several_.reset();
      several_ = plan_for(greater(wanted, lesser(2 * room, kUsualSteps)));
    }
    const Index piece = (several_ ? several_ : single_)->steps();
    for (Index first = 0; first < call.steps; first += piece) run_piece(call, first, lesser(piece, call.steps - first));
  }

  std::string describe() const override {
    std::string text;
    for (const Plan* plan : {single_.get(), several_.get()}) {
      for (int layer = 0; plan && layer < description_.layers; ++layer) {
        text +=
            fmt::format("layer {}, for T up to {}: {}\n", layer, plan->steps(), plan->stack.layers()[layer].summary);
      }
    }
    return text;
  }

 private:
  /// Also stages the weights, by a step that every row sits out.
  std::unique_ptr<Plan> plan_for(Index steps) {
    StackDescription planned = description_;
    planned.max_steps = steps;
    auto plan = std::make_unique<Plan>(backend_, planned, StackOptions{.streams = steps == 1 ? 1 : 0});
    stream_.fill_bytes(plan->x.view().data, 0, plan->x.view().size() * size_of(DType::f32));
    write_lengths([](Index /*row*/) { return Index{0}; });
    queue(*plan, steps, stream_);
    stream_.synchronize();
    return plan;
  }

  /// Most calls have the lengths of the one before, and then nothing is queued.
  template <class LengthOf>
  void write_lengths(const LengthOf& length_of) {
    bool changed = false;
    for (Index row = 0; row < description_.max_batch; ++row) {
      const auto length = static_cast<std::int32_t>(length_of(row));
      changed = std::exchange(written_lengths_[row], length) != length || changed;
    }
    if (changed) backend_.write_integers(written_lengths_, lengths_.data(), stream_);
  }

  void queue(Plan& plan, Index steps, Stream& stream) {
    plan.stack.forward(
        {.x = plan.x.view().step_range(0, steps), .lengths = lengths_.data(), .workspace = plan.workspace.get()},
        {.weights = weights_,
         .initial = state_,
         .y = plan.y.view().step_range(0, steps),
         .final = state_,
         .weights_unchanged = true},
        stream);
  }

  void run_piece(const StreamCall& call, Index first, Index steps) {
    Plan& plan = steps == 1 ? *single_ : *several_;
    const Tensor &x = plan.x.view(), &y = plan.y.view();
    write_lengths(
        [&](Index row) { return call.lengths ? std::clamp<Index>(call.lengths[row] - first, 0, steps) : steps; });
    stream_.copy_bytes(x.data, call.x + first * x.step_stride, steps * x.step_stride * size_of(x.type));
    steps == 1 ? step_->launch(stream_) : queue(plan, steps, stream_);
    if (call.y) stream_.copy_bytes(call.y + first * y.step_stride, y.data, steps * y.step_stride * size_of(y.type));
  }

  Backend& backend_;
  Stream& stream_;
  const StackDescription description_;
  const StackState state_;
  std::vector<DeviceTensor> weight_memory_;
  std::vector<SublayerWeights> weights_;
  DeviceArray<std::int32_t> lengths_;
  std::vector<std::int32_t> written_lengths_;  ///< What `lengths_` holds once the stream has caught up.
  std::unique_ptr<Plan> single_, several_;
  std::unique_ptr<Replay> step_;
};

}  // namespace

std::unique_ptr<Runner> make_planned_runner(Backend& backend, const StackDescription& description,
                                            std::span<const SublayerWeights> weights, const StackState& state,
                                            Stream& stream) {
  return std::make_unique<PlannedRunner>(backend, description, weights, state, stream);
}

}  // namespace elman

#include "inference/streaming/streamer.h"

#include <algorithm>
#include <limits>

#include "base/fail.h"
#include "engine/checks.h"
#include "engine/fixed_weights.h"
#include "model/parts.h"

namespace elman {
namespace {

class FixedRunner final : public Runner {
 public:
  FixedRunner(Backend& backend, const StackDescription& description, std::span<const SublayerWeights> weights,
              const StackState& state, bool int8)
      : description_(description), state_(state), stack_(fix_weights(backend, description, weights, int8)) {}

  void run(const StreamCall& call) override {
    const Index rows = description_.max_batch;
    // A Tensor has no const form, and nothing writes to x.
    stack_->forward(
        {Tensor::dense(const_cast<float*>(call.x), DType::f32, call.steps, rows, description_.input), call.lengths,
         state_, state_,
         Tensor::dense(call.y, DType::f32, call.steps, rows, description_.directions() * description_.output())});
  }

  std::string describe() const override { return stack_->describe(); }

 private:
  const StackDescription description_;
  const StackState state_;
  const std::unique_ptr<FixedStack> stack_;
};

}  // namespace

Streamer::Streamer(Backend& backend, const NamedStack& stack, const StreamerOptions& options)
    : description_(stack.description), stream_(backend.create_stream(Priority::normal)) {
  description_.precision = options.precision;
  description_.max_steps = options.max_steps;
  description_.max_batch = options.batch;
  require(options.batch >= 1, "the batch is {}, and must be at least 1", options.batch);
  check_description(description_, {});
  if (options.int8) require_int8(backend, description_);

  StackState state;
  for (int which = 0; which < description_of(description_.cell).state_count(); ++which) {
    state_.at(which) = {backend, DType::f32, description_.sublayers(), options.batch, description_.state_width(which)};
    state.at(which) = state_.at(which).view();
  }
  has_ended_.resize(options.batch);
  reset(std::nullopt);
  stream_->synchronize();
  const bool is_planned = backend.info().gpu || !unfixable_feature(description_).empty();
  runner_ = is_planned ? make_planned_runner(backend, description_, stack.weights, state, *stream_)
                       : std::make_unique<FixedRunner>(backend, description_, stack.weights, state, options.int8);
}

Streamer::~Streamer() {
  try {
    stream_->synchronize();
  } catch (const Error&) {
    return;  // A device that has failed runs no more work on the memory that is about to be freed.
  }
}

void Streamer::queue(const StreamCall& call) {
  constexpr Index kMostSteps = std::numeric_limits<std::int32_t>::max();
  const Index rows = description_.max_batch;
  require(call.steps >= 0 && call.steps <= kMostSteps, "there are {} steps, and a call takes from 0 to {}", call.steps,
          kMostSteps);
  if (call.lengths) check_host_lengths(std::span(call.lengths, rows), call.steps, rows);
  if (call.steps == 0) return;
  require(call.x != nullptr, "x is a null pointer");
  const auto is_aligned = [](const float* pointer) {
    return reinterpret_cast<std::uintptr_t>(pointer) % alignof(float) == 0;
  };
  require(is_aligned(call.x) && is_aligned(call.y), "x and y must be aligned to their elements");
  if (description_.bidirectional) start_sequences(call.lengths);
  runner_->run(call);
}

void Streamer::start_sequences(const std::int32_t* lengths) {
  const auto starts = [lengths](Index row) { return !lengths || lengths[row] > 0; };
  // One fill for all rows spares a GPU many small ones.
  bool all_from_zero = true;
  for (Index row = 0; row < description_.max_batch; ++row)
    all_from_zero = all_from_zero && starts(row) && has_ended_[row];
  if (all_from_zero) reset(std::nullopt);
  for (Index row = 0; row < description_.max_batch; ++row) {
    if (!starts(row)) continue;
    if (has_ended_[row]) reset(row);
    has_ended_[row] = true;
  }
}

Tensor Streamer::part_of_state(int which, std::optional<Index> row) const {
  const CellDescription& cell = description_of(description_.cell);
  require(which >= 0 && which < cell.state_count(), "there is no state {}: those of the {} cell go from 0 to {}", which,
          cell.name, cell.state_count() - 1);
  const Tensor& whole = state_.at(which).view();
  if (!row) return Tensor::vector(whole.data, whole.type, whole.size());
  require(*row >= 0 && *row < whole.rows, "the row is {}, and must be from 0 to {}", *row, whole.rows - 1);
  return whole.row_range(*row, 1);
}

template <class Copy>
void Streamer::copy_state(int which, std::optional<Index> row, std::size_t count, const Copy& copy) {
  const Tensor part = part_of_state(which, row);
  require(static_cast<Index>(count) == part.size(), "count is {}, and must be {}", count, part.size());
  for (Index step = 0; step < part.steps; ++step)
    copy(part.at<float>(step, 0), step * part.width, part.width * size_of(part.type));
  stream_->synchronize();
}

void Streamer::read_state(int which, std::optional<Index> row, std::span<float> values) {
  copy_state(which, row, values.size(),
             [&](const float* own, Index first, Index bytes) { stream_->copy_bytes(&values[first], own, bytes); });
}

void Streamer::write_state(int which, std::optional<Index> row, std::span<const float> values) {
  copy_state(which, row, values.size(),
             [&](float* own, Index first, Index bytes) { stream_->copy_bytes(own, &values[first], bytes); });
  keep_for_next_call(row);
}

void Streamer::reset(std::optional<Index> row) {
  for (int which = 0; which < description_of(description_.cell).state_count(); ++which) {
    const Tensor part = part_of_state(which, row);
    for (Index step = 0; step < part.steps; ++step)
      stream_->fill_bytes(part.at<float>(step, 0), 0, part.width * size_of(part.type));
  }
  keep_for_next_call(row);
}

void Streamer::keep_for_next_call(std::optional<Index> row) {
  std::fill_n(has_ended_.begin() + row.value_or(0), row ? 1 : description_.max_batch, false);
}

}  // namespace elman

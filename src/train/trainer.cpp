#include "train/trainer.h"

#include <bit>
#include <memory>
#include <utility>

#include "core/fail.h"

namespace elman {
namespace {

constexpr int kGpuStepsInFlight = 4;
constexpr float kFirstLossScale = 4096;
constexpr std::int32_t kScaleGrowthInterval = 200;

/// Four buckets to each doubling: few captures, and under a quarter of a long batch is padding.
Index bucket_length(Index steps, Index most) {
  const auto granule = static_cast<Index>(std::bit_floor(static_cast<std::uint64_t>(steps)) / 4);
  return lesser(round_up(steps, greater(granule, Index{2})), most);
}

Index count_tokens(const ModelDescription& model, const Batch& batch) {
  const bool decodes = model.architecture == Architecture::encoder_decoder;
  Index tokens = 0;
  for (const Sequence& row : batch.rows) tokens += decodes ? std::ssize(row.targets) + 1 : length_of(model, row);
  return tokens;
}

}  // namespace

Trainer::Trainer(Model& model, const TrainerOptions& options)
    : model_(model),
      options_(options),
      gradients_(model.backend(), model.description(), model.stream()),
      network_(make_network(model, options.network, &gradients_)),
      first_moments_(model.backend(), gradients_.size()),
      second_moments_(model.backend(), options.optimizer.kind == OptimizerKind::sgd ? 0 : gradients_.size()),
      state_(model.backend(), 1),
      batch_(model.backend(), PackedBatch(model.description(), options.network.largest, nullptr).bytes),
      slots_(model.backend().info().gpu ? kGpuStepsInFlight : 1),
      copy_stream_(model.backend().create_stream(Priority::normal)) {
  Backend& backend = model.backend();
  for (Slot& slot : slots_) {
    slot = {.exchange = backend.allocate_staging(sizeof(Exchange)),
            .staged_batch = backend.allocate_staging(batch_.bytes()),
            .landed_batch = backend.allocate(batch_.bytes()),
            .landed = backend.create_event(),
            .done = backend.create_event()};
    std::construct_at(static_cast<Exchange*>(slot.exchange.get()));
    std::uninitialized_fill_n(static_cast<std::byte*>(slot.staged_batch.get()), batch_.bytes(), std::byte{});
  }
  State first{.random = {.seed = options.seed}};
  if (options.network.precision == Precision::fp16) {
    first.optimizer.loss_scale = kFirstLossScale;
    options_.optimizer.scale_growth_interval = kScaleGrowthInterval;
  }
  for (const auto* moments : {&first_moments_, &second_moments_}) {
    model.stream().fill_bytes(moments->data(), 0, moments->bytes());
  }
  state_.upload({&first, 1}, model.stream());
}

Trainer::~Trainer() { model_.wait_quietly(); }

BatchShape Trainer::bucket_of(BatchShape shape) const {
  const BatchShape& largest = options_.network.largest;
  require_fit(shape, largest);
  // The CPU's capture costs nothing, and its padding does.
  if (!model_.backend().info().gpu) return shape;
  return {bucket_length(shape.steps, largest.steps), largest.rows,
          bucket_length(shape.target_steps, largest.target_steps)};
}

void Trainer::queue_step(const BatchShape& shape, Stream& stream) {
  State* const state = state_.data();
  network_->run({.batch = PackedBatch(model_.description(), shape, batch_.data()),
                 .random = &state->random,
                 .gradient_scale = &state->optimizer.loss_scale,
                 .totals = &state->totals,
                 .status = &state->status},
                stream);
  model_.backend().optimizer_step({.settings = options_.optimizer,
                                   .count = gradients_.size(),
                                   .parameters = model_.parameters().data(),
                                   .gradients = gradients_.data(),
                                   .first_moments = first_moments_.data(),
                                   .second_moments = second_moments_.data(),
                                   .state = &state->optimizer},
                                  stream);
}

Replay& Trainer::replay_for(const BatchShape& shape) {
  std::unique_ptr<Replay>& replay = replays_[shape];
  if (!replay) replay = model_.stream().capture([this, shape](Stream& stream) { queue_step(shape, stream); });
  return *replay;
}

std::optional<StepResult> Trainer::collect(Slot& slot) {
  std::optional<StepResult> result = std::exchange(slot.pending, std::nullopt);
  if (!result) return result;
  slot.done->synchronize();
  const State& state = static_cast<const Exchange*>(slot.exchange.get())->state;
  require_clean_status(state.status);
  result->loss = state.totals.sum / state.totals.weight;
  result->learning_rate = state.optimizer.learning_rate;
  result->gradient_norm = state.optimizer.gradient_norm;
  result->skipped_in_a_row = state.optimizer.skipped_in_a_row;
  return result;
}

std::optional<StepResult> Trainer::step(const Batch& batch, float progress) {
  const ModelDescription& description = model_.description();
  const BatchShape shape = bucket_of(shape_of(description, batch.rows));
  Replay& replay = replay_for(shape);
  Slot& slot = slots_[steps_ % std::ssize(slots_)];
  const std::optional<StepResult> earlier = collect(slot);

  const PackedBatch staged(description, shape, slot.staged_batch.get());
  pack(description, batch, kIgnoredTarget, staged);
  auto& exchange = *static_cast<Exchange*>(slot.exchange.get());
  exchange.progress = progress;
  copy_stream_->copy_bytes(slot.landed_batch.get(), slot.staged_batch.get(), staged.bytes);
  copy_stream_->record(*slot.landed);

  Stream& stream = model_.stream();
  stream.wait(*slot.landed);
  stream.copy_bytes(batch_.data(), slot.landed_batch.get(), staged.bytes);
  if (progress > 0) stream.copy_bytes(&state_.data()->optimizer.least_progress, &exchange.progress, sizeof(float));
  if (!batch.continues) network_->reset_state(stream);
  replay.launch(stream);
  stream.copy_bytes(&exchange.state, state_.data(), sizeof(State));
  stream.record(*slot.done);
  slot.pending = StepResult{.step = ++steps_, .tokens = count_tokens(description, batch)};
  return earlier;
}

std::vector<StepResult> Trainer::finish() {
  std::vector<StepResult> results;
  for (Index i = 0; i < std::ssize(slots_); ++i) {
    if (const auto result = collect(slots_[(steps_ + i) % std::ssize(slots_)])) results.push_back(*result);
  }
  return results;
}

}  // namespace elman

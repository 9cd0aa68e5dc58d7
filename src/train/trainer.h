#pragma once

#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "model/network.h"

namespace elman {

struct TrainerOptions {
  NetworkOptions network;
  OptimizerSettings optimizer;  ///< In fp16 the trainer switches loss scaling on.
  std::uint64_t seed = 0;       ///< Of dropout and scheduled sampling.
};

struct StepResult {
  Index step = 0;    ///< From 1.
  Index tokens = 0;  ///< The batch's input steps or, for an encoder-decoder, its target steps, without padding.
  double loss = 0;   ///< The mean over the batch's targets, before the update. NaN if it had none.
  float learning_rate = 0;
  float gradient_norm = 0;  ///< Before clipping.
  /// If not zero, the gradient was not finite and the weights stayed as they were.
  std::int32_t skipped_in_a_row = 0;
};

/// Takes optimiser steps on a model. A step is captured once for each bucket of lengths and then replayed. The host
/// runs a few steps ahead of the device, so a batch is copied in while earlier ones compute, and results come late.
class Trainer : public Resource {
 public:
  Trainer(Model& model, const TrainerOptions& options);
  ~Trainer() override;

  /// Queues a step; the batch is not needed afterwards. Gives the result of an earlier step, if one was due.
  /// The learning rate's decay is at least as far along as `progress`, from 0 to 1.
  std::optional<StepResult> step(const Batch& batch, float progress = 0);
  /// Waits for every queued step, and gives the results that have not been given yet, in order.
  std::vector<StepResult> finish();

  Model& model() const { return model_; }
  std::vector<LayerPlan> layers() const { return network_->layers(); }

 private:
  /// What a step changes on the device, besides the weights and their moments.
  struct State {
    OptimizerState optimizer;
    RandomState random;
    LossTotals totals;
    std::uint32_t status = 0;
  };

  /// In pinned memory.
  struct Exchange {
    float progress = 0;
    State state;
  };

  /// The memory of one step that is under way.
  struct Slot {
    Memory exchange, staged_batch, landed_batch;
    std::unique_ptr<Event> landed, done;
    std::optional<StepResult> pending;
  };

  BatchShape bucket_of(BatchShape shape) const;
  Replay& replay_for(const BatchShape& shape);
  void queue_step(const BatchShape& shape, Stream& stream);
  static std::optional<StepResult> collect(Slot& slot);

  Model& model_;
  TrainerOptions options_;
  Parameters gradients_;
  std::unique_ptr<Network> network_;
  DeviceArray<float> first_moments_, second_moments_;
  DeviceArray<State> state_;
  DeviceArray<std::byte> batch_;  ///< Where the captured steps read their batch.
  std::vector<Slot> slots_;
  std::map<BatchShape, std::unique_ptr<Replay>> replays_;
  std::unique_ptr<Stream> copy_stream_;
  Index steps_ = 0;
};

}  // namespace elman

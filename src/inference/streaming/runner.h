#pragma once

// What takes a Streamer's state through a call's steps, on one kind of device.

#include <memory>
#include <string>

#include "engine/stack.h"

namespace elman {

/// x is [steps, B, I] and y [steps, B, D R], both dense. On a GPU each may be in host or device memory.
struct StreamCall {
  const float* x = nullptr;
  Index steps = 0;
  const std::int32_t* lengths = nullptr;  ///< [B] in host memory, or null.
  float* y = nullptr;                     ///< Optional.
};

class Runner : public Resource {
 public:
  /// The call has been checked, and has at least one step. On a GPU this only queues it.
  virtual void run(const StreamCall& call) = 0;
  /// For people.
  virtual std::string describe() const = 0;
};

/// Runs an ordinary Stack, on any device. Copies the weights from the host. The state and the stream must outlive the
/// result. If the description has no `max_steps`, memory for several steps is taken when a call first needs it.
std::unique_ptr<Runner> make_planned_runner(Backend& backend, const StackDescription& description,
                                            std::span<const SublayerWeights> weights, const StackState& state,
                                            Stream& stream);

}  // namespace elman

#pragma once

// What the architectures are put together from. Each part owns its memory, and queues work without waiting.

#include <string_view>
#include <vector>

#include "core/fixed_stack.h"
#include "model/network.h"

namespace elman {

/// What every part of one network is built from.
struct Blueprint {
  const Model& model;
  NetworkOptions options;
  const Parameters* gradients = nullptr;  ///< Null in inference.

  Backend& backend() const { return model.backend(); }
  const ModelDescription& description() const { return model.description(); }
  DType storage() const { return storage_type(options.precision); }
  Index positions() const { return options.largest.steps * options.largest.rows; }
  Tensor weight(std::string_view name) const { return model.parameters().tensor(name); }
  /// Absent in inference.
  Tensor gradient(std::string_view name) const { return gradients ? gradients->tensor(name) : Tensor{}; }
};

/// Room for so many rows of one width, which each run views densely in its own shape.
class Buffer {
 public:
  Buffer() = default;
  Buffer(Backend& backend, DType type, Index rows, Index width)
      : memory_(backend.allocate(rows * width * size_of(type))), type_(type), width_(width) {}

  /// Absent if there is no room at all.
  Tensor view(Index steps, Index rows) const { return Tensor::dense(memory_.get(), type_, steps, rows, width_); }
  Tensor matrix(Index rows) const { return view(1, rows); }

 private:
  Memory memory_;
  DType type_ = DType::f32;
  Index width_ = 0;
};

/// Activations in the network's storage type and, if it trains, their gradient.
struct Activations {
  Activations(const Blueprint& blueprint, Index rows, Index width)
      : value(blueprint.backend(), blueprint.storage(), rows, width),
        gradient(blueprint.backend(), blueprint.storage(), blueprint.gradients ? rows : 0, width) {}

  Buffer value, gradient;
};

/// The fp32 state of so many sublayers, or its gradient.
class StateBuffer {
 public:
  StateBuffer(const Blueprint& blueprint, Index sublayers);

  /// The first rows of each sublayer, which stay in place whatever their number.
  StackState view(Index rows) const;
  StackState whole() const { return view(rows_); }
  void clear(Stream& stream) const;

 private:
  Index sublayers_, rows_;
  std::array<Buffer, kMostStates> states_;
};

/// The masks of a network's own, outside its stacks.
class Masks {
 public:
  enum Site : std::uint32_t { kInput, kDecoderInput, kHead };

  explicit Masks(const Blueprint& blueprint);

  /// Fixes this run's masks, if there is any use for them, and advances `random`.
  void draw(RandomState* random, Stream& stream);
  const RandomState* drawn() const { return drawn_.data(); }
  Dropout at(Site site) const { return {probability_, drawn_.data(), site}; }
  /// Drops elements of `values` in place, going forward or backward.
  void apply(Site site, const Tensor& values, Stream& stream, Index first_step = 0) const;

 private:
  Backend& backend_;
  float training_probability_, probability_ = 0;
  bool tosses_coins_;
  DeviceArray<RandomState> drawn_;
};

/// A table with a vector for each token.
class Embedding {
 public:
  Embedding(const Blueprint& blueprint, std::string_view name);

  /// `vectors` is [steps, rows, width], with evenly spaced rows.
  void forward(const std::int32_t* tokens, const Tensor& vectors, std::uint32_t* status, Stream& stream) const;
  void backward(const std::int32_t* tokens, const Tensor& d_vectors, Stream& stream) const;

 private:
  Backend& backend_;
  Tensor table_, d_table_;
};

/// A batch's input: its tokens' embeddings, with dropout if there are masks, or its frames.
class InputLayer {
 public:
  InputLayer(const Blueprint& blueprint, std::string_view name, const Masks* masks);

  /// Gives [steps, rows, input] in the storage type, zero in padding.
  Tensor forward(const PackedBatch& batch, std::uint32_t* status, Stream& stream) const;
  /// Where `backward` expects the gradient of that. Absent if there is nothing to learn.
  Tensor gradient(const PackedBatch& batch) const;
  void backward(const PackedBatch& batch, Stream& stream) const;

 private:
  Backend& backend_;
  const Masks* masks_;
  std::unique_ptr<Embedding> embedding_;
  Activations x_;
};

/// A Stack with its weights, their gradients, and the memory that it runs in.
class Recurrence {
 public:
  struct Shape {
    std::string_view name = "rnn";
    Index input = 0;
    bool bidirectional = false;
    Index max_steps = 0;
  };

  Recurrence(const Blueprint& blueprint, const Shape& shape);
  /// The stack that reads the batch's input.
  Recurrence(const Blueprint& blueprint, std::string_view name);

  /// `arguments` need no weights.
  void forward(const Tensor& x, const std::int32_t* lengths, RandomState* random, StackForward arguments,
               Stream& stream);
  /// Of the latest forward pass. `arguments` need no weights' gradients.
  void backward(const NetworkRun& run, StackBackward arguments, Stream& stream);
  const Stack& stack() const { return stack_; }
  /// In device memory. There are none unless the stack runs in parallel time.
  std::span<TimeRecord> time_records() const {
    return {time_records_.data(), static_cast<std::size_t>(time_records_.size())};
  }

 private:
  std::string name_;
  Stack stack_;
  Memory workspace_, saved_;
  DeviceArray<TimeRecord> time_records_;
  std::vector<SublayerWeights> weights_, d_weights_;
  StackRun latest_;
  std::unique_ptr<FixedStack> quantised_;  ///< In int8, this runs in the stack's place.
};

/// What a Recurrence plans its stack with.
StackDescription describe_stack(const ModelDescription& model, const NetworkOptions& options,
                                const Recurrence::Shape& shape, bool training);
StackOptions stack_options(const ModelDescription& model, const NetworkOptions& network);

/// What the layers have that no FixedStack serves, and so no int8, as in "layer norm". Empty if there is nothing.
std::string_view unfixable_feature(const StackDescription& stack);
/// Each throws an `unsupported` Error that names such a feature, or a device that lacks int8.
void require_int8(Backend& backend, const StackDescription& stack);
void require_int8(Backend& backend, const ModelDescription& model);

/// A stack's final `h`, or its gradient, for the top layer alone: [directions, rows, hidden].
Tensor top_layer(const Tensor& h, int directions);
/// A dense [rows, directions * hidden] matrix, viewed in that same shape.
Tensor by_direction(const Tensor& features, int directions);

}  // namespace elman

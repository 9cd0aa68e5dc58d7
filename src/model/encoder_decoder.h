#pragma once

#include "model/heads.h"

namespace elman {

/// Turns a source into a context, which is the top layer's final state with the directions side by side, and into the
/// decoder's first state, which is each layer's final state with the directions added. An sLSTM's c and n are in units
/// of its own m, so they do not add: the decoder takes those three from the reverse direction, which has just read the
/// source's start.
class Encoder {
 public:
  Encoder(const Blueprint& blueprint, const Masks* masks);

  void forward(const PackedBatch& batch, RandomState* random, std::uint32_t* status, Stream& stream);
  /// [rows, directions * hidden], fp32.
  Tensor context(Index rows) const { return context_.matrix(rows); }
  StackState handed_over(Index rows) const { return (directions_ == 1 ? final_ : summed_).view(rows); }

  /// `d_context` may have any row stride.
  void backward(const NetworkRun& run, const Tensor& d_context, const StackState& d_handed_over, Stream& stream);
  const Recurrence& recurrence() const { return recurrence_; }

 private:
  /// Whether the decoder starts from this one of a direction's states.
  bool hands_over(int which, int direction) const { return which == kH || states_add_ || direction == directions_ - 1; }

  Backend& backend_;
  int directions_;
  bool states_add_;
  InputLayer input_;
  Recurrence recurrence_;
  StateBuffer final_, d_final_, summed_;
  Buffer context_;
};

/// The decoder's stack. Each step reads the previous token's embedding, then the context.
Recurrence::Shape decoder_shape(const ModelDescription& model, Index max_steps);

/// The encoder and the decoder under teacher forcing. BeamSearch runs them on their own outputs.
class EncoderDecoder final : public Network {
 public:
  explicit EncoderDecoder(const Blueprint& blueprint);

  void run(const NetworkRun& run, Stream& stream) override;
  std::vector<const Recurrence*> recurrences() const override { return {&encoder_.recurrence(), &decoder_}; }

 private:
  Backend& backend_;
  Index embedding_width_;
  Masks masks_;
  Encoder encoder_;
  Embedding embedding_;
  Recurrence decoder_;
  Activations x_, y_;
  StateBuffer d_initial_;
  Buffer d_x_over_steps_;
  SoftmaxHead head_;
};

}  // namespace elman

#include "model/encoder_decoder.h"

namespace elman {
namespace {

/// Of a state [layers * directions, rows, hidden], one direction: [layers, rows, hidden].
Tensor one_direction(const Tensor& state, int direction, int directions) {
  Tensor part = state.step_range(direction, state.steps / directions);
  part.step_stride *= directions;
  return part;
}

Index target_positions(const Blueprint& blueprint) {
  return blueprint.options.largest.target_steps * blueprint.options.largest.rows;
}

Blueprint for_decoder(Blueprint blueprint) {
  blueprint.options.stack = blueprint.options.decoder_stack.value_or(blueprint.options.stack);
  return blueprint;
}

}  // namespace

Encoder::Encoder(const Blueprint& blueprint, const Masks* masks)
    : backend_(blueprint.backend()),
      directions_(blueprint.description().directions()),
      states_add_(description_of(blueprint.description().cell).states.find('m') == std::string_view::npos),
      input_(blueprint, "encoder.embedding.weight", masks),
      recurrence_(blueprint, "encoder.rnn"),
      final_(blueprint, Index{blueprint.description().layers} * directions_),
      d_final_(blueprint, blueprint.gradients ? blueprint.description().layers * directions_ : 0),
      summed_(blueprint, directions_ == 1 ? 0 : blueprint.description().layers),
      context_(backend_, DType::f32, blueprint.options.largest.rows, directions_ * blueprint.description().hidden) {}

void Encoder::forward(const PackedBatch& batch, RandomState* random, std::uint32_t* status, Stream& stream) {
  const Index rows = batch.shape.rows;
  const StackState final = final_.view(rows), summed = summed_.view(rows);
  recurrence_.forward(input_.forward(batch, status, stream), batch.lengths, random, {.final = final}, stream);
  std::vector<CopyOp> copies{
      {.from = top_layer(final[kH], directions_), .to = by_direction(context(rows), directions_)}};
  for (int which = 0; which < kMostStates; ++which) {
    if (!summed[which]) continue;
    copies.push_back({.from = one_direction(final[which], 1, 2),
                      .to = summed[which],
                      .addend = hands_over(which, 0) ? one_direction(final[which], 0, 2) : Tensor{}});
  }
  backend_.copy(copies, stream);
}

void Encoder::backward(const NetworkRun& run, const Tensor& d_context, const StackState& d_handed_over,
                       Stream& stream) {
  const PackedBatch& batch = run.batch;
  const StackState d_final = d_final_.view(batch.shape.rows);
  std::vector<CopyOp> spread, added;
  for (int direction = 0; direction < directions_; ++direction) {
    for (int which = 0; which < kMostStates; ++which) {
      if (!d_final[which]) continue;
      spread.push_back({.from = hands_over(which, direction) ? d_handed_over[which] : Tensor{},
                        .to = one_direction(d_final[which], direction, directions_)});
    }
    const Tensor d_top = top_layer(d_final[kH], directions_).step(direction);
    added.push_back(
        {.from = d_top, .to = d_top, .addend = d_context.column_range(direction * d_top.width, d_top.width)});
  }
  backend_.copy(spread, stream);
  backend_.copy(added, stream);
  recurrence_.backward(run, {.d_final = d_final, .d_x = input_.gradient(batch)}, stream);
  input_.backward(batch, stream);
}

Recurrence::Shape decoder_shape(const ModelDescription& model, Index max_steps) {
  return {.name = "decoder.rnn", .input = model.input + model.directions() * model.hidden, .max_steps = max_steps};
}

EncoderDecoder::EncoderDecoder(const Blueprint& blueprint)
    : backend_(blueprint.backend()),
      embedding_width_(blueprint.description().input),
      masks_(blueprint),
      encoder_(blueprint, &masks_),
      embedding_(blueprint, "decoder.embedding.weight"),
      decoder_(for_decoder(blueprint), decoder_shape(blueprint.description(), blueprint.options.largest.target_steps)),
      x_(blueprint, target_positions(blueprint), decoder_shape(blueprint.description(), 0).input),
      y_(blueprint, target_positions(blueprint), blueprint.description().hidden),
      d_initial_(blueprint, blueprint.gradients ? blueprint.description().layers : 0),
      d_x_over_steps_(backend_, DType::f32, blueprint.options.largest.rows,
                      decoder_shape(blueprint.description(), 0).input),
      head_(blueprint) {}

void EncoderDecoder::run(const NetworkRun& run, Stream& stream) {
  const PackedBatch& batch = run.batch;
  const Index steps = batch.shape.target_steps, rows = batch.shape.rows;
  const Tensor x = x_.value.view(steps, rows), d_x = x_.gradient.view(steps, rows);
  const Tensor y = y_.value.view(steps, rows), d_y = y_.gradient.view(steps, rows);
  const auto token_part = [this](const Tensor& input) { return input.column_range(0, embedding_width_); };
  const auto context_part = [this](const Tensor& input) {
    return input.column_range(embedding_width_, input.width - embedding_width_);
  };

  masks_.draw(run.random, stream);
  encoder_.forward(batch, run.random, run.status, stream);
  Tensor context_at_every_step = encoder_.context(rows);
  context_at_every_step.steps = steps;
  context_at_every_step.step_stride = 0;
  backend_.copy_one({.from = context_at_every_step, .to = context_part(x)}, stream);
  embedding_.forward(batch.previous, token_part(x), run.status, stream);
  masks_.apply(Masks::kDecoderInput, token_part(x), stream);
  decoder_.forward(x, batch.target_lengths, run.random, {.initial = encoder_.handed_over(rows), .y = y}, stream);
  masks_.apply(Masks::kHead, y, stream);
  head_.run(y, d_y, run, stream);
  if (!d_y) return;

  run.tell_gradients("head.weight", stream);
  masks_.apply(Masks::kHead, d_y, stream);
  decoder_.backward(run, {.d_y = d_y, .d_x = d_x, .d_initial = d_initial_.view(rows)}, stream);
  masks_.apply(Masks::kDecoderInput, token_part(d_x), stream);
  embedding_.backward(batch.previous, token_part(d_x), stream);
  run.tell_gradients("decoder.embedding.weight", stream);
  const Tensor d_x_over_steps = d_x_over_steps_.matrix(rows);
  backend_.sum_columns({Tensor::matrix(d_x.data, d_x.type, steps, rows * d_x.width), d_x_over_steps.at<float>(0, 0)},
                       stream);
  encoder_.backward(run, context_part(d_x_over_steps), d_initial_.view(rows), stream);
}

}  // namespace elman

#include "inference/streaming/model_stream.h"

#include <algorithm>

#include "base/fail.h"
#include "model/heads.h"

namespace elman {
namespace {

TensorFile tensors_of(const Model& model) {
  Weights weights = model.weights();
  TensorFile file;
  for (const ParameterInfo& info : list_parameters(model.description())) {
    file.tensors[info.name] = {info.shape, std::move(weights.at(info.name))};
  }
  return file;
}

/// Output recurrence is a plain cell whose W is zero, and whose input ends with the last step's probabilities.
void feed_outputs_as_inputs(const ModelDescription& model, TensorFile& file) {
  const std::vector<float>&from_x = file.tensors.at("rnn.weight_ih_l0").values,
        &from_output = file.tensors.at("rnn.weight_oh_l0").values;
  std::vector<float> joined;
  for (Index unit = 0; unit < model.hidden; ++unit) {
    std::copy_n(&from_x[unit * model.input], model.input, std::back_inserter(joined));
    std::copy_n(&from_output[unit * model.classes], model.classes, std::back_inserter(joined));
  }
  file.tensors["rnn.weight_ih_l0"] = {{model.hidden, model.input + model.classes}, std::move(joined)};
  file.tensors["rnn.weight_hh_l0"] = {{model.hidden, model.hidden}, std::vector<float>(model.hidden * model.hidden)};
  file.tensors["rnn.bias_hh_l0"] = {{model.hidden}, std::vector<float>(model.hidden)};
}

}  // namespace

ModelStream::ModelStream(const Model& model, const StreamerOptions& options)
    : backend_(model.backend()),
      description_(model.description()),
      head_weight_(backend_, DType::f32, 1, description_.head_output(), description_.head_input()),
      head_bias_(backend_, DType::f32, 1, 1, description_.head_output()) {
  require(description_.architecture != Architecture::encoder_decoder,
          "a seq2seq model answers only once it has its whole input; predict with it");
  require(!description_.bidirectional,
          "a model with two directions needs its whole input; predict with it, or train one that is not bidirectional");
  TensorFile file = tensors_of(model);
  const bool feeds_back = description_.architecture == Architecture::output_recurrence;
  if (feeds_back) feed_outputs_as_inputs(description_, file);
  StreamerOptions own = options;
  own.int8 = options.int8 && !feeds_back;  // As in the rest of the model's calls.
  streamer_ =
      std::make_unique<Streamer>(backend_, find_stack(file, "rnn.", {description_.cell, description_.heads}), own);
  if (feeds_back) fed_.resize(rows() * description_.classes);
  if (description_.vocabulary > 0) embedding_ = std::move(file.tensors.at("embedding.weight").values);
  head_weight_.upload(file.tensors.at("head.weight").values, streamer_->stream());
  head_bias_.upload(file.tensors.at("head.bias").values, streamer_->stream());
}

void ModelStream::reset(std::optional<Index> row) {
  streamer_->reset(row);
  const Index width = std::ssize(fed_) / rows();
  std::fill_n(fed_.begin() + row.value_or(0) * width, row ? width : std::ssize(fed_), 0.0F);
}

void ModelStream::gather(const Batch& batch, Index step, float* x) const {
  const Index width = description_.input;
  for (const Sequence& row : batch.rows) {
    if (step < length_of(description_, row)) {
      std::copy_n(embedding_.empty() ? &row.frames[step * width] : &embedding_[row.tokens[step] * width], width, x);
    }
    x += streamer_->description().input;
  }
}

std::vector<float> ModelStream::apply_head_to(Index count, const std::function<void(float*)>& fill) {
  const Tensor& weight = head_weight_.view();
  if (outputs_.size() < count * weight.rows) {
    features_ = {backend_, count * weight.width};
    outputs_ = {backend_, count * weight.rows};
  }
  fill(features_.data());
  Stream& stream = streamer_->stream();
  const Tensor outputs = Tensor::matrix(outputs_.data(), DType::f32, count, weight.rows);
  apply_head(backend_, weight, head_bias_.view(), Tensor::matrix(features_.data(), DType::f32, count, weight.width),
             outputs, stream);
  std::vector<float> values(outputs.size());
  stream.copy_bytes(values.data(), outputs.data, outputs.size() * size_of(outputs.type));
  stream.synchronize();
  return values;
}

std::vector<float> ModelStream::read_with_feedback(const Batch& batch, Index steps) {
  const Index classes = description_.classes, width = description_.input + classes;
  std::vector<float> x(rows() * width), logits;
  std::vector<std::int32_t> lengths(rows());
  for (Index step = 0; step < steps; ++step) {
    gather(batch, step, x.data());
    for (Index row = 0; row < rows(); ++row) {
      lengths[row] = step < length_of(description_, batch.rows[row]) ? 1 : 0;
      std::copy_n(&fed_[row * classes], classes, &x[row * width + description_.input]);
    }
    const std::vector<float> now =
        apply_head_to(rows(), [&](float* features) { streamer_->queue({x.data(), 1, lengths.data(), features}); });
    logits.insert(logits.end(), now.begin(), now.end());
    for (Index row = 0; row < rows(); ++row) {
      if (lengths[row] == 0) continue;
      std::copy_n(&now[row * classes], classes, &fed_[row * classes]);
      softmax_in_place(std::span(fed_).subspan(row * classes, classes));
    }
  }
  return logits;
}

std::vector<float> ModelStream::read(const Batch& batch, const BatchShape& shape) {
  if (!fed_.empty()) return read_with_feedback(batch, shape.steps);
  const Index step_size = rows() * description_.input;
  std::vector<float> x(shape.steps * step_size);
  for (Index step = 0; step < shape.steps; ++step) gather(batch, step, &x[step * step_size]);
  std::vector<std::int32_t> lengths;
  for (const Sequence& row : batch.rows) lengths.push_back(static_cast<std::int32_t>(length_of(description_, row)));

  if (description_.architecture != Architecture::final_output) {
    return apply_head_to(shape.steps * rows(),
                         [&](float* features) { streamer_->queue({x.data(), shape.steps, lengths.data(), features}); });
  }
  return apply_head_to(rows(), [&](float* features) {
    streamer_->queue({x.data(), shape.steps, lengths.data()});
    const Tensor top = top_layer(streamer_->state(kH), 1);
    streamer_->stream().copy_bytes(features, top.data, top.size() * size_of(top.type));
  });
}

}  // namespace elman

#include "model/parts.h"

#include "base/message.h"
#include "engine/fixed_weights.h"

namespace elman {
namespace {

std::vector<SublayerWeights> weights_of(const Parameters& parameters, std::string_view name,
                                        const StackDescription& stack) {
  std::vector<SublayerWeights> sublayers;
  for (int layer = 0; layer < stack.layers; ++layer) {
    for (int direction = 0; direction < stack.directions(); ++direction) {
      SublayerWeights& weights = sublayers.emplace_back();
      for (const WeightShape& shape : weight_shapes(stack, layer)) {
        if (!shape.exists()) continue;
        weights.*shape.member = parameters.tensor(sublayer_weight_name(name, shape.name, layer, direction));
      }
    }
  }
  return sublayers;
}

}  // namespace

StateBuffer::StateBuffer(const Blueprint& blueprint, Index sublayers)
    : sublayers_(sublayers), rows_(blueprint.options.largest.rows) {
  const ModelDescription& model = blueprint.description();
  for (int which = 0; which < description_of(model.cell).state_count(); ++which) {
    states_.at(which) = Buffer(blueprint.backend(), DType::f32, sublayers * rows_, model.hidden);
  }
  clear(blueprint.model.stream());
  blueprint.model.stream().synchronize();
}

StackState StateBuffer::view(Index rows) const {
  StackState views;
  for (int which = 0; which < kMostStates; ++which) {
    views.at(which) = states_.at(which).view(sublayers_, rows_).row_range(0, rows);
  }
  return views;
}

void StateBuffer::clear(Stream& stream) const {
  for (const Tensor& state : whole()) {
    if (state) stream.fill_bytes(state.data, 0, state.size() * size_of(state.type));
  }
}

Masks::Masks(const Blueprint& blueprint)
    : backend_(blueprint.backend()),
      training_probability_(blueprint.description().dropout),
      tosses_coins_(blueprint.options.feedback == Feedback::scheduled),
      drawn_(backend_, 1) {}

void Masks::draw(RandomState* random, Stream& stream) {
  probability_ = random ? training_probability_ : 0;
  if (random && (probability_ > 0 || tosses_coins_)) backend_.draw_random(random, drawn_.data(), stream);
}

void Masks::apply(Site site, const Tensor& values, Stream& stream, Index first_step) const {
  if (probability_ == 0) return;
  backend_.copy_one({.from = values, .to = values, .first_step = first_step, .dropout = at(site)}, stream);
}

Embedding::Embedding(const Blueprint& blueprint, std::string_view name)
    : backend_(blueprint.backend()), table_(blueprint.weight(name)), d_table_(blueprint.gradient(name)) {}

void Embedding::forward(const std::int32_t* tokens, const Tensor& vectors, std::uint32_t* status,
                        Stream& stream) const {
  backend_.embed({.tokens = tokens, .table = table_, .vectors = vectors.flat(), .status = status}, stream);
}

void Embedding::backward(const std::int32_t* tokens, const Tensor& d_vectors, Stream& stream) const {
  backend_.embed_backward({.tokens = tokens, .table = d_table_, .vectors = d_vectors.flat()}, stream);
}

InputLayer::InputLayer(const Blueprint& blueprint, std::string_view name, const Masks* masks)
    : backend_(blueprint.backend()),
      masks_(masks),
      embedding_(blueprint.description().vocabulary > 0 ? std::make_unique<Embedding>(blueprint, name) : nullptr),
      x_(blueprint, blueprint.positions(), blueprint.description().input) {}

Tensor InputLayer::forward(const PackedBatch& batch, std::uint32_t* status, Stream& stream) const {
  const Tensor x = x_.value.view(batch.shape.steps, batch.shape.rows);
  if (embedding_) {
    embedding_->forward(batch.tokens, x, status, stream);
    if (masks_) masks_->apply(Masks::kInput, x, stream);
    return x;
  }
  if (x.type == batch.frames.type) return batch.frames;
  backend_.copy_one({.from = batch.frames, .to = x}, stream);
  return x;
}

Tensor InputLayer::gradient(const PackedBatch& batch) const {
  return embedding_ ? x_.gradient.view(batch.shape.steps, batch.shape.rows) : Tensor{};
}

void InputLayer::backward(const PackedBatch& batch, Stream& stream) const {
  if (!embedding_) return;
  if (masks_) masks_->apply(Masks::kInput, gradient(batch), stream);
  embedding_->backward(batch.tokens, gradient(batch), stream);
}

StackDescription describe_stack(const ModelDescription& model, const NetworkOptions& options,
                                const Recurrence::Shape& shape, bool training) {
  return {.cell = model.form(),
          .precision = options.precision,
          .input = shape.input,
          .hidden = model.hidden,
          .layers = model.layers,
          .bidirectional = shape.bidirectional,
          .dropout = training && model.layers > 1 ? model.dropout : 0,
          .recurrent_dropout = training ? model.recurrent_dropout : 0,
          .max_steps = shape.max_steps,
          .max_batch = options.largest.rows,
          .training = training,
          .groups = model.heads};
}

StackOptions stack_options(const ModelDescription& model, const NetworkOptions& network) {
  StackOptions options = network.stack;
  if (model.architecture == Architecture::encoder_decoder) {
    options.memory_budget = ceil_div(options.memory_budget, 2);
  }
  return options;
}

std::string_view unfixable_feature(const StackDescription& stack) {
  const CellDescription& cell = description_of(stack.cell);
  return cell.normalises ? "layer norm" : cell.clips ? "cell clipping" : stack.groups > 1 ? "heads" : "";
}

void require_int8(Backend& backend, const StackDescription& stack) {
  require_int8(backend);
  if (const std::string_view feature = unfixable_feature(stack); !feature.empty()) {
    fail(Error::Kind::unsupported,
         message("int8 does not serve layers with {}", feature).remedy("choose another {}", Setting{"precision"}));
  }
}

void require_int8(Backend& backend, const ModelDescription& model) {
  require_int8(backend, describe_stack(model, {}, {}, false));
}

Recurrence::Recurrence(const Blueprint& blueprint, const Shape& shape)
    : name_(shape.name),
      stack_(blueprint.backend(),
             describe_stack(blueprint.description(), blueprint.options, shape, blueprint.gradients != nullptr),
             stack_options(blueprint.description(), blueprint.options)),
      workspace_(blueprint.backend().allocate(blueprint.options.int8 ? 0 : stack_.workspace_bytes())),
      saved_(blueprint.backend().allocate(stack_.saved_bytes())),
      weights_(weights_of(blueprint.model.parameters(), shape.name, stack_.description())) {
  if (stack_.folds()) {
    const std::vector<TimeRecord> fresh(2 * static_cast<std::size_t>(stack_.description().sublayers()));
    time_records_ = {blueprint.backend(), fresh, blueprint.model.stream()};
  }
  if (blueprint.gradients) d_weights_ = weights_of(*blueprint.gradients, shape.name, stack_.description());
  if (!blueprint.options.int8) return;
  require_int8(blueprint.backend(), stack_.description());
  quantised_ = fix_weights(blueprint.backend(), stack_.description(), weights_, true);
}

Recurrence::Recurrence(const Blueprint& blueprint, std::string_view name)
    : Recurrence(blueprint, Shape{name, blueprint.description().input, blueprint.description().bidirectional,
                                  blueprint.options.largest.steps}) {}

void Recurrence::forward(const Tensor& x, const std::int32_t* lengths, RandomState* random, StackForward arguments,
                         Stream& stream) {
  if (quantised_) return quantised_->forward({x, lengths, arguments.initial, arguments.final, arguments.y});
  const bool drops = stack_.description().dropout > 0 || stack_.description().recurrent_dropout > 0;
  latest_ = {.x = x,
             .lengths = lengths,
             .random = drops ? random : nullptr,
             .workspace = workspace_.get(),
             .saved = saved_.get(),
             .time_records = time_records_.data()};
  arguments.weights = weights_;
  stack_.forward(latest_, arguments, stream);
}

void Recurrence::backward(const NetworkRun& run, StackBackward arguments, Stream& stream) {
  arguments.d_weights = d_weights_;
  if (run.on_gradients) {
    arguments.on_weight_gradients = [&](int layer, Stream& done) {
      run.on_gradients(sublayer_weight_name(name_, "weight_ih", layer, 0), done);
    };
  }
  stack_.backward(latest_, arguments, stream);
}

Tensor top_layer(const Tensor& h, int directions) { return h.step_range(h.steps - directions, directions); }

Tensor by_direction(const Tensor& features, int directions) {
  return Tensor::batch_major(features.data, features.type, directions, features.rows, features.width / directions);
}

}  // namespace elman

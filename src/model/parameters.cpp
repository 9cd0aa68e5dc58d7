#include "model/parameters.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "base/fail.h"
#include "core/arena.h"
#include "engine/stack.h"

namespace elman {
namespace {

float fan_in_bound(Index width) { return 1 / std::sqrt(static_cast<float>(width)); }

/// The unit parameters of one head: its gains, and then its biases.
std::vector<float> neutral_norm(const CellDescription& cell, Index units) {
  std::vector<float> values(cell.unit_parameters * units);
  std::fill_n(values.begin(), cell.gains * units, 1.0F);
  return values;
}

void list_stack(const ModelDescription& model, std::string_view stack, Index input, int directions,
                std::vector<ParameterInfo>& list) {
  const StackDescription description{.cell = model.form(),
                                     .input = input,
                                     .hidden = model.hidden,
                                     .layers = model.layers,
                                     .bidirectional = directions == 2,
                                     .groups = model.heads};
  const CellDescription& cell = description_of(description.cell);
  const Index units = model.hidden / model.heads;
  for (int layer = 0; layer < model.layers; ++layer) {
    for (int direction = 0; direction < directions; ++direction) {
      for (const WeightShape& shape : weight_shapes(description, layer)) {
        if (!shape.exists()) continue;
        list.push_back({sublayer_weight_name(stack, shape.name, layer, direction),
                        shape.is_matrix ? std::vector{shape.rows, shape.width} : std::vector{shape.width},
                        fan_in_bound(shape.member == &SublayerWeights::weight_hh ? units : model.hidden)});
        if (cell.normalises && shape.member == &SublayerWeights::unit_parameters)
          list.back().pattern = neutral_norm(cell, units);
      }
    }
  }
}

/// The standard fixes the engine's bits but not its distributions', so these two use exact arithmetic alone.
double uniform(std::mt19937_64& engine) { return static_cast<double>(engine() >> 40) * 0x1p-24; }

/// The sum of twelve uniform numbers, which has unit variance and is close to normal.
double nearly_normal(std::mt19937_64& engine) {
  double sum = -6;
  for (int term = 0; term < 12; ++term) sum += uniform(engine);
  return sum;
}

}  // namespace

std::string sublayer_weight_name(std::string_view stack, std::string_view tensor, int layer, int direction) {
  return fmt::format("{}.{}_l{}{}", stack, tensor, layer, direction == 0 ? "" : "_reverse");
}

std::vector<ParameterInfo> list_parameters(const ModelDescription& description) {
  validate(description);
  const Index input = description.input, hidden = description.hidden, classes = description.classes;
  std::vector<ParameterInfo> list;
  if (description.architecture == Architecture::encoder_decoder) {
    list.push_back({"encoder.embedding.weight", {description.vocabulary, input}});
    list_stack(description, "encoder.rnn", input, description.directions(), list);
    list.push_back({"decoder.embedding.weight", {classes, input}});
    list_stack(description, "decoder.rnn", input + description.directions() * hidden, 1, list);
  } else {
    if (description.vocabulary > 0) list.push_back({"embedding.weight", {description.vocabulary, input}});
    if (description.architecture == Architecture::output_recurrence) {
      list.push_back({"rnn.weight_ih_l0", {hidden, input}, fan_in_bound(hidden)});
      list.push_back({"rnn.weight_oh_l0", {hidden, classes}, fan_in_bound(hidden)});
      list.push_back({"rnn.bias_ih_l0", {hidden}, fan_in_bound(hidden)});
    } else {
      list_stack(description, "rnn", input, description.directions(), list);
    }
  }
  const Index outputs = description.head_output(), features = description.head_input();
  list.push_back({"head.weight", {outputs, features}, fan_in_bound(features)});
  list.push_back({"head.bias", {outputs}, fan_in_bound(features)});
  return list;
}

Weights initial_weights(const ModelDescription& description, std::uint64_t seed) {
  std::mt19937_64 engine(seed);
  Weights weights;
  for (const ParameterInfo& info : list_parameters(description)) {
    std::vector<float>& values = weights[info.name];
    if (!info.pattern.empty()) {
      while (std::ssize(values) < info.size()) values.insert(values.end(), info.pattern.begin(), info.pattern.end());
      continue;
    }
    values.resize(info.size());
    for (float& value : values) {
      value = static_cast<float>(info.bound > 0 ? (2 * uniform(engine) - 1) * info.bound : nearly_normal(engine));
    }
  }
  return weights;
}

Parameters::Parameters(Backend& backend, const ModelDescription& description, Stream& stream)
    : infos_(list_parameters(description)) {
  constexpr Index kFloatBytes = sizeof(float);
  Arena arena;
  for (const ParameterInfo& info : infos_) offsets_.push_back(arena.reserve(info.size() * kFloatBytes) / kFloatBytes);
  values_ = DeviceArray<float>(backend, arena.bytes() / kFloatBytes);
  stream.fill_bytes(values_.data(), 0, values_.bytes());
  stream.synchronize();
}

Tensor Parameters::tensor(std::string_view name) const {
  const auto info = std::ranges::find(infos_, name, &ParameterInfo::name);
  require(info != infos_.end(), "the model has no parameter '{}'", name);
  const Index width = info->shape.back();
  return Tensor::matrix(data() + offsets_[info - infos_.begin()], DType::f32, info->size() / width, width);
}

std::vector<ParameterLayer> Parameters::layers() const {
  std::vector<ParameterLayer> layers;
  for (std::size_t i = 0; i < infos_.size(); ++i) {
    const std::string& name = infos_[i].name;
    const bool recurrent = name.find(".weight_ih") != std::string::npos && !name.ends_with("_reverse");
    if (recurrent || name.ends_with(".weight")) layers.push_back({name, recurrent, offsets_[i]});
    layers.back().size = (i + 1 < infos_.size() ? offsets_[i + 1] : size()) - layers.back().first;
  }
  return layers;
}

void Parameters::upload(const Weights& weights, Stream& stream) {
  require(weights.size() == infos_.size(), "{} tensors came for a model of {}", weights.size(), infos_.size());
  std::vector<float> flat(size());
  for (std::size_t i = 0; i < infos_.size(); ++i) {
    const auto found = weights.find(infos_[i].name);
    require(found != weights.end() && std::ssize(found->second) == infos_[i].size(), "'{}' must come, with {} values",
            infos_[i].name, infos_[i].size());
    std::ranges::copy(found->second, flat.begin() + offsets_[i]);
  }
  values_.upload(flat, stream);
}

Weights Parameters::download(Stream& stream) const {
  const std::vector<float> flat = values_.download(stream);
  Weights weights;
  for (std::size_t i = 0; i < infos_.size(); ++i) {
    const auto first = flat.begin() + offsets_[i];
    weights[infos_[i].name].assign(first, first + infos_[i].size());
  }
  return weights;
}

}  // namespace elman

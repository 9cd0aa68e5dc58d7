#include "model/network_support.h"

#include <algorithm>
#include <cmath>

#include "verify/reference/loss.h"

namespace elman::test {
namespace {

float coarse_uniform(SeededRandom& random) { return static_cast<float>(random.below(129) - 64) / 64; }

}  // namespace

Weights lively_weights(const ModelDescription& description, std::uint64_t seed, float bound) {
  SeededRandom random(seed);
  Weights weights = initial_weights(description, seed);
  for (auto& entry : weights) {
    for (float& value : entry.second) value = bound * coarse_uniform(random);
  }
  return weights;
}

reference::Network reference_of(const ModelDescription& description, const Weights& weights) {
  reference::Network network{.cell = description.form()};
  for (const ParameterInfo& info : list_parameters(description)) {
    const std::vector<float>& values = weights.at(info.name);
    network.weights[info.name] = {
        1, info.size() / info.shape.back(), info.shape.back(), {values.begin(), values.end()}};
  }
  return network;
}

reference::Network in_one_head(const ModelDescription& description, reference::Network network) {
  const Index hidden = description.hidden, units = hidden / description.heads, gates = gate_count(description.cell);
  for (auto& [name, array] : network.weights) {
    if (description.heads == 1 || name.find("rnn.") == std::string::npos) continue;
    const bool recurrent = name.find("weight_hh") != std::string::npos;
    const Index width = std::ssize(array.values) / (gates * hidden), whole_width = recurrent ? hidden : width;
    reference::Array whole = reference::Array::zeros(1, array.rows, recurrent ? hidden : array.width);
    for (Index row = 0; row < gates * hidden; ++row) {
      const Index first_unit = row / (gates * units) * units,
                  place = row / units % gates * hidden + first_unit + row % units;
      std::copy_n(&array.values[row * width], width, &whole.values[place * whole_width + (recurrent ? first_unit : 0)]);
    }
    array = whole;
  }
  return network;
}

reference::Input OwnedSequence::input(const ModelDescription& description) const {
  return {tokens, {std::ssize(frames) / description.input, 1, description.input, {frames.begin(), frames.end()}}};
}

std::vector<OwnedSequence> random_sequences(const ModelDescription& description, const std::vector<Index>& lengths,
                                            std::uint64_t seed) {
  SeededRandom random(seed);
  const auto draw = [&random](Index count, Index bound) {
    reference::Tokens ids(bound > 0 ? count : 0);
    for (std::int32_t& id : ids) id = static_cast<std::int32_t>(random.below(bound));
    return ids;
  };
  std::vector<OwnedSequence> sequences;
  for (const Index length : lengths) {
    const Index targets = description.architecture == Architecture::final_output      ? 1
                          : description.architecture == Architecture::encoder_decoder ? (length + 3) % 4
                                                                                      : length;
    OwnedSequence sequence{draw(length, description.vocabulary), draw(targets, description.classes),
                           std::vector<float>(description.vocabulary > 0 ? 0 : length * description.input),
                           coarse_uniform(random)};
    for (float& value : sequence.frames) value = coarse_uniform(random);
    if (description.numbers > 1) {
      sequence.values.resize(targets * description.numbers);
      for (float& value : sequence.values) value = 0.5F + coarse_uniform(random);
      sequence.values.front() = std::numeric_limits<float>::quiet_NaN();
    }
    sequences.push_back(std::move(sequence));
  }
  return sequences;
}

Batch batch_of(const std::vector<OwnedSequence>& sequences) {
  Batch batch;
  for (const OwnedSequence& sequence : sequences)
    batch.rows.push_back({sequence.tokens, sequence.frames, sequence.targets, sequence.value, sequence.values});
  return batch;
}

double total_nll(const std::vector<reference::Vector>& logits, const reference::Tokens& targets) {
  double sum = 0;
  for (std::size_t step = 0; step < targets.size(); ++step) {
    if (targets[step] >= 0) sum -= reference::log_softmax(logits.at(step))[targets[step]];
  }
  return sum;
}

double output_nll(const ModelDescription& description, const reference::Network& network,
                  const reference::Tokens& source, const reference::Tokens& output) {
  reference::Tokens framed{description.begin_token};
  framed.insert(framed.end(), output.begin(), output.end());
  framed.push_back(description.end_token);
  return total_nll(reference::encoder_decoder(network, source, {framed.begin(), framed.end() - 1}),
                   {framed.begin() + 1, framed.end()});
}

}  // namespace elman::test

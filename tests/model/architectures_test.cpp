// Each architecture's loss against the float64 reference, and every gradient against that loss's finite differences.

#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <string>

#include "model/network_support.h"
#include "model/parts.h"
#include "support/device.h"
#include "verify/compare.h"

namespace elman::test {
namespace {

using enum Architecture;

constexpr RandomState kRandom{.seed = 11, .offset = 5};
constexpr float kOwnShare = 0.5F, kGradientScale = 64;

struct Case {
  std::string name;
  ModelDescription model;
  Feedback feedback = Feedback::free;
};

void PrintTo(const Case& test, std::ostream* out) { *out << test.name; }

ModelDescription small(Architecture architecture, Cell cell, int layers = 1, bool bidirectional = false,
                       float dropout = 0) {
  return {.architecture = architecture,
          .cell = cell,
          .vocabulary = 6,
          .input = 3,
          .hidden = 5,
          .layers = layers,
          .bidirectional = bidirectional,
          .classes = 4,
          .begin_token = 1,
          .end_token = 2,
          .dropout = dropout};
}

ModelDescription on_frames(ModelDescription model, Index classes) {
  model.vocabulary = 0;
  model.classes = classes;
  return model;
}

ModelDescription with_numbers(ModelDescription model, NumberLoss loss) {
  model.numbers = 3;
  model.number_loss = loss;
  return on_frames(model, 0);
}

ModelDescription with_heads(ModelDescription model) {
  model.hidden = 6;
  model.heads = 2;
  return model;
}

ModelDescription with_layer_norm(ModelDescription model) {
  model.layer_norm = true;
  return model;
}

std::vector<Case> cases() {
  return {
      {"tagger_tanh", small(hidden_recurrence, Cell::tanh)},
      {"tagger_two_layers_both_ways", small(hidden_recurrence, Cell::lstm, 2, true)},
      {"tagger_dropout", small(hidden_recurrence, Cell::gru, 1, true, 0.5F)},
      {"tagger_leaky", small(hidden_recurrence, Cell::leaky, 2, true)},
      {"tagger_slstm_heads", with_heads(small(hidden_recurrence, Cell::slstm, 1, true))},
      {"output_teacher", small(output_recurrence, Cell::tanh), Feedback::teacher},
      {"output_teacher_relu_dropout", small(output_recurrence, Cell::relu, 1, false, 0.5F), Feedback::teacher},
      {"output_scheduled", small(output_recurrence, Cell::tanh), Feedback::scheduled},
      {"output_free", small(output_recurrence, Cell::tanh)},
      {"output_free_dropout", small(output_recurrence, Cell::tanh, 1, false, 0.5F)},
      {"output_free_relu_frames", on_frames(small(output_recurrence, Cell::relu), 3)},
      {"classifier_two_layers_both_ways", small(final_output, Cell::gru, 2, true)},
      {"classifier_frames_dropout", on_frames(small(final_output, Cell::lstm, 1, true, 0.5F), 3)},
      {"classifier_layer_norm", with_layer_norm(small(final_output, Cell::gru, 1, true))},
      {"regression", on_frames(small(final_output, Cell::tanh), 0)},
      {"numbers_at_each_step", with_numbers(small(hidden_recurrence, Cell::gru, 1, true, 0.5F), NumberLoss::squared)},
      {"forecaster", with_numbers(small(final_output, Cell::gru, 1, false, 0.5F), NumberLoss::log_cosh)},
      {"translator", small(encoder_decoder, Cell::tanh)},
      {"translator_two_layers_both_ways", small(encoder_decoder, Cell::lstm, 2, true)},
      {"translator_slstm_heads", with_heads(small(encoder_decoder, Cell::slstm))},
      {"translator_layer_norm", with_layer_norm(small(encoder_decoder, Cell::lstm, 1, true))},
      {"translator_dropout", small(encoder_decoder, Cell::gru, 1, false, 0.5F)}};
}

/// The mean loss of a batch in float64, with the masks and coins that kRandom gives.
class Objective {
 public:
  Objective(const Case& test, const Weights& weights, const std::vector<OwnedSequence>& sequences)
      : test_(test), sequences_(sequences), as_stored_(reference_of(test.model, weights)) {}

  double loss() {
    network_ = in_one_head(test_.model, as_stored_);
    double sum = 0, count = 0;
    for (Index row = 0; row < std::ssize(sequences_); ++row) {
      network_.dropout = [this, row](reference::DropoutSite site, Index step, Index column) {
        constexpr std::array kSites{Masks::kInput, Masks::kDecoderInput, Masks::kHead};
        const Dropout dropout{test_.model.dropout, nullptr, kSites.at(static_cast<std::size_t>(site))};
        return double{keep_factors(dropout, kRandom, step, row, column / 4).of[column % 4]};
      };
      if (test_.model.numbers > 1) {
        add_numbers(row, sum, count);
        continue;
      }
      sum += loss_of(row);
      const bool one_more = test_.model.regression() || test_.model.architecture == encoder_decoder;
      count += static_cast<double>(sequences_[row].targets.size()) + (one_more ? 1 : 0);
    }
    return sum / count;
  }

  reference::Vector gradient(const std::string& name) {
    constexpr double kStep = 1e-6;
    reference::Vector slopes;
    for (double& value : as_stored_.weights.at(name).values) {
      const double original = std::exchange(value, value + kStep);
      const double above = loss();
      value = original - kStep;
      slopes.push_back((above - loss()) / (2 * kStep));
      value = original;
    }
    return slopes;
  }

 private:
  reference::Vector feed(Index row, Index step, const reference::Vector& own) {
    if (test_.feedback == Feedback::free) return own;
    if (test_.feedback == Feedback::scheduled && feeds_own_output(kOwnShare, kRandom, step, row)) {
      // No gradient flows through it, so it stays what the unperturbed weights gave.
      return sampled_.try_emplace({row, step}, own).first->second;
    }
    reference::Vector truth(own.size());
    truth[sequences_[row].targets[step - 1]] = 1;
    return truth;
  }

  void add_numbers(Index row, double& sum, double& count) {
    const reference::Input input = sequences_[row].input(test_.model);
    auto target = sequences_[row].values.begin();
    for (const reference::Vector& step : test_.model.architecture == final_output
                                             ? std::vector(1, reference::final_output(network_, input))
                                             : reference::hidden_recurrence(network_, input)) {
      for (const double output : step) {
        const double error = output - *target++;
        if (std::isnan(error)) continue;
        sum += test_.model.number_loss == NumberLoss::squared ? error * error
                                                              : std::log(2 * std::cosh(kSharpness * error));
        ++count;
      }
    }
  }

  double loss_of(Index row) {
    const OwnedSequence& sequence = sequences_[row];
    const reference::Input input = sequence.input(test_.model);
    const Architecture architecture = test_.model.architecture;
    if (architecture == encoder_decoder) return output_nll(test_.model, network_, sequence.tokens, sequence.targets);
    if (architecture == hidden_recurrence)
      return total_nll(reference::hidden_recurrence(network_, input), sequence.targets);
    if (architecture == output_recurrence) {
      const auto fed = [this, row](Index step, const reference::Vector& own) { return feed(row, step, own); };
      return total_nll(reference::output_recurrence(network_, input, fed), sequence.targets);
    }
    const reference::Vector output = reference::final_output(network_, input);
    return test_.model.regression() ? std::pow(output.front() - sequence.value, 2)
                                    : total_nll({output}, sequence.targets);
  }

  const Case& test_;
  const std::vector<OwnedSequence>& sequences_;
  reference::Network as_stored_, network_;
  std::map<std::pair<Index, Index>, reference::Vector> sampled_;
};

struct Outcome {
  double loss = 0;
  Weights gradients;
};

/// Pads the batch in every way, as a bucket does, and plans for a still larger one.
Outcome run_on_device(const Case& test, Precision precision, const Weights& weights, Batch batch) {
  const Model model(device(), test.model, weights);
  Stream& queue = model.stream();
  const auto grown = [](BatchShape shape) {
    return BatchShape{shape.steps + 1, shape.rows + 1, shape.target_steps + 1};
  };
  const BatchShape padded = grown(shape_of(test.model, batch.rows));
  const Parameters gradients(device(), test.model, queue);
  queue.fill_bytes(gradients.data(), 0xff, gradients.size() * Index{sizeof(float)});
  const auto network =
      make_network(model, {.precision = precision, .largest = grown(padded), .feedback = test.feedback}, &gradients);

  batch.own_share = kOwnShare;
  std::vector<std::byte> packed(PackedBatch(test.model, padded, nullptr).bytes);
  pack(test.model, batch, kIgnoredTarget, PackedBatch(test.model, padded, packed.data()));
  const DeviceArray<std::byte> block(device(), packed, queue);
  const DeviceArray<RandomState> random(device(), {&kRandom, 1}, queue);
  const DeviceArray<float> scale(device(), {&kGradientScale, 1}, queue);
  const DeviceArray<LossTotals> totals(device(), 1);
  network->run({.batch = PackedBatch(test.model, padded, block.data()),
                .random = random.data(),
                .gradient_scale = scale.data(),
                .totals = totals.data()},
               queue);

  const LossTotals sums = totals.download(queue).front();
  Outcome outcome{sums.sum / sums.weight, gradients.download(queue)};
  for (auto& entry : outcome.gradients) {
    for (float& value : entry.second) value /= kGradientScale;
  }
  return outcome;
}

class Architectures : public testing::TestWithParam<Case> {};

TEST_P(Architectures, LossAndGradientsMatchFiniteDifferencesOfTheReference) {
  const Case& test = GetParam();
  // At about the size of initial weights, a step does not amplify the rounding of those before it.
  const Weights weights = lively_weights(test.model, 3, 0.5F);
  std::vector<OwnedSequence> sequences = random_sequences(test.model, {4, 1, 3, 2}, 4);
  // With evenly spread targets the terms of a gradient nearly cancel, and its norm is no measure of their rounding.
  for (OwnedSequence& sequence : sequences) {
    for (std::size_t step = 1; step < sequence.targets.size(); step += 2) sequence.targets[step] = 0;
  }
  if (test.model.architecture == final_output) sequences[1].targets = sequences[3].targets = sequences[0].targets;
  Objective objective(test, weights, sequences);
  const double loss = objective.loss();
  std::map<std::string, reference::Vector> gradients;
  for (const auto& entry : weights) gradients[entry.first] = objective.gradient(entry.first);

  for (const Precision precision : kPrecisions) {
    const bool usual = precision == Precision::fp32 || precision == device().info().default_precision;
    // A ReLU unit near zero would flip under rounding, and a norm over so few units can magnify it many times.
    const bool needs_fp32 = test.model.cell == Cell::relu || test.model.layer_norm;
    if (!supports(precision) || !(usual || full_run()) || (needs_fp32 && precision != Precision::fp32)) continue;
    SCOPED_TRACE(name_of(precision));
    const Outcome outcome = run_on_device(test, precision, weights, batch_of(sequences));
    EXPECT_NEAR(outcome.loss, loss, check::tolerance(precision) * loss);
    for (const auto& [name, wanted] : gradients) {
      EXPECT_LE(check::relative_error(outcome.gradients.at(name), wanted), check::tolerance(precision)) << name;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, Architectures, testing::ValuesIn(cases()), testing::PrintToStringParamName());

// A number added to all of one direction's input gates leaves its h as it was, and is added to its m.
TEST(BidirectionalSlstmEncoder, HandsOverTheReverseDirectionsMemoryAlone) {
  const Case test{"", small(encoder_decoder, Cell::slstm, 1, true)};
  const Weights weights = lively_weights(test.model, 3);
  const std::vector<OwnedSequence> sequences = random_sequences(test.model, {4, 2, 3}, 4);
  const auto run = [&](const std::string& name, Index first, float offset) {
    Weights moved = weights;
    for (float& value : std::span(moved.at(name)).subspan(first, test.model.hidden)) value += offset;
    return run_on_device(test, Precision::fp32, moved, batch_of(sequences));
  };
  const std::string forward = "encoder.rnn.bias_ih_l0", reverse = forward + "_reverse";
  const Outcome usual = run(forward, 0, 0);
  EXPECT_NEAR(run(forward, 0, 3).loss, usual.loss, 1e-5);
  EXPECT_GT(std::abs(run(reverse, 0, 3).loss - usual.loss), 1e-3);

  constexpr float kStep = 0x1p-6F;
  for (const std::string& name : {forward, reverse}) {
    for (const Index first : {Index{0}, 2 * test.model.hidden}) {
      const auto gradient = usual.gradients.at(name).begin() + first;
      EXPECT_NEAR(std::accumulate(gradient, gradient + test.model.hidden, 0.0),
                  (run(name, first, kStep).loss - run(name, first, -kStep).loss) / (2 * kStep), 1e-4)
          << name << " from " << first;
    }
  }
}

TEST(InitialWeights, GainsAreOneInEachHeadAndTheBoundOfWFollowsAHead) {
  ModelDescription model = with_layer_norm(small(hidden_recurrence, Cell::lstm));
  model.hidden = 64;
  model.heads = 4;
  const Weights weights = initial_weights(model, 1);
  const std::vector<float>& norm = weights.at("rnn.unit_parameters_l0");
  ASSERT_EQ(norm.size(), 640);
  for (std::size_t i = 0; i < norm.size(); ++i) ASSERT_EQ(norm[i], i % 160 < 144 ? 1 : 0) << i;
  EXPECT_NEAR(std::ranges::max(weights.at("rnn.weight_hh_l0")), 0.25, 0.01);
  EXPECT_NEAR(std::ranges::max(weights.at("rnn.weight_ih_l0")), 0.125, 0.01);
}

}  // namespace
}  // namespace elman::test

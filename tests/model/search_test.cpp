// Networks that run on their own outputs: beam search, and a language model's continuation.

#include <gtest/gtest.h>

#include <algorithm>
#include <limits>

#include "model/beam_search.h"
#include "model/continuation.h"
#include "model/network_support.h"
#include "support/device.h"
#include "verify/compare.h"

namespace elman::test {
namespace {

constexpr double kLogProbabilityTolerance = 1e-4;

class Search : public testing::Test {
 protected:
  static ModelDescription translator(Index classes) {
    return {.architecture = Architecture::encoder_decoder,
            .cell = Cell::lstm,
            .vocabulary = 7,
            .input = 4,
            .hidden = 6,
            .layers = 2,
            .bidirectional = true,
            .classes = classes,
            .begin_token = 1,
            .end_token = 2};
  }

  /// With a sharp head and an unlikely end, outputs are long and depend on the state.
  void make(Index classes, const std::vector<Index>& lengths, Cell cell = Cell::lstm) {
    description = translator(classes);
    description.cell = cell;
    description.bidirectional = cell == Cell::lstm;
    weights = lively_weights(description, 5);
    for (float& value : weights.at("head.weight")) value *= 4;
    std::ranges::fill(weights.at("head.bias"), 0.0F);
    weights.at("head.bias")[description.end_token] = -0.5F;
    network = reference_of(description, weights);
    sources = random_sequences(description, lengths, 6);
  }

  std::vector<Translation> search(const std::vector<OwnedSequence>& some, const BeamOptions& options,
                                  Precision precision = Precision::fp32) const {
    const Model model(device(), description, weights);
    const Batch batch = batch_of(some);
    return BeamSearch(model, {.precision = precision, .largest = shape_of(description, batch.rows)}, options)
        .search(batch.rows);
  }

  double log_probability(const OwnedSequence& source, const Translation& found) const {
    if (found.finished) return -output_nll(description, network, source.tokens, found.tokens);
    reference::Tokens given{description.begin_token};
    given.insert(given.end(), found.tokens.begin(), found.tokens.end());
    return -total_nll(reference::encoder_decoder(network, source.tokens, given), found.tokens);
  }

  ModelDescription description;
  Weights weights;
  reference::Network network;
  std::vector<OwnedSequence> sources;
};

TEST_F(Search, GreedyTakesTheReferencesLikeliestTokenAtEachStep) {
  constexpr Index kLongest = 6;
  make(6, {3, 1, 5, 2});
  const std::vector<Translation> found = search(sources, {.max_length = kLongest});
  for (std::size_t i = 0; i < sources.size(); ++i) {
    reference::Tokens given{description.begin_token};
    while (std::ssize(given) <= kLongest && (given.size() == 1 || given.back() != description.end_token)) {
      const reference::Vector logits = reference::encoder_decoder(network, sources[i].tokens, given).back();
      given.push_back(static_cast<std::int32_t>(std::ranges::max_element(logits) - logits.begin()));
    }
    const bool ended = given.back() == description.end_token;
    EXPECT_EQ(found[i].finished, ended);
    EXPECT_EQ(found[i].tokens, reference::Tokens(given.begin() + 1, given.end() - (ended ? 1 : 0)));
  }
}

TEST_F(Search, ABeamThatHoldsEveryHypothesisFindsTheBestByNormalisedScore) {
  make(3, {2, 4});
  const std::vector<reference::Tokens> outputs{{}, {0}, {1}, {0, 0}, {0, 1}, {1, 0}, {1, 1}};
  for (const float penalty : {0.0F, 2.0F}) {
    const std::vector<Translation> found = search(sources, {.width = 16, .length_penalty = penalty, .max_length = 3});
    for (std::size_t i = 0; i < sources.size(); ++i) {
      const auto cost = [&](const reference::Tokens& output) {
        return output_nll(description, network, sources[i].tokens, output) / std::pow(output.size() + 1, penalty);
      };
      EXPECT_TRUE(found[i].finished);
      EXPECT_EQ(found[i].tokens, *std::ranges::min_element(outputs, {}, cost)) << "penalty " << penalty;
    }
  }
}

TEST_F(Search, SourcesGiveTheSameHypothesesTogetherAndAloneAndStatesFollowTheirBeams) {
  make(6, {2, 20, 7});
  const BeamOptions options{.width = 5, .max_length = 9};
  const std::vector<Translation> together = search(sources, options);
  EXPECT_TRUE(std::ranges::any_of(together, [](const Translation& found) { return found.tokens.size() >= 3; }));
  for (std::size_t i = 0; i < sources.size(); ++i) {
    const Translation alone = search({sources[i]}, options).front();
    EXPECT_EQ(together[i].tokens, alone.tokens);
    EXPECT_NEAR(together[i].log_probability, alone.log_probability, kLogProbabilityTolerance);
    EXPECT_NEAR(together[i].log_probability, log_probability(sources[i], together[i]), kLogProbabilityTolerance);
  }
}

TEST_F(Search, AllFourStatesOfAnSlstmFollowTheirBeams) {
  make(6, {2, 7}, Cell::slstm);
  const std::vector<Translation> found = search(sources, {.width = 4, .max_length = 6});
  EXPECT_TRUE(std::ranges::any_of(found, [](const Translation& each) { return each.tokens.size() >= 3; }));
  for (std::size_t i = 0; i < sources.size(); ++i)
    EXPECT_NEAR(found[i].log_probability, log_probability(sources[i], found[i]), kLogProbabilityTolerance);
}

TEST_F(Search, ScoresFollowTheReferenceInTheDevicesUsualPrecision) {
  make(6, {2, 6});
  const Precision precision = device().info().default_precision;
  const std::vector<Translation> found = search(sources, {.width = 3, .max_length = 5}, precision);
  for (std::size_t i = 0; i < sources.size(); ++i) {
    const double wanted = log_probability(sources[i], found[i]);
    EXPECT_NEAR(found[i].log_probability, wanted, check::tolerance(precision) * -wanted);
  }
}

TEST(Continuations, GiveTheLogitsOfTheWholeTextHoweverItIsRead) {
  const ModelDescription description{
      .cell = Cell::gru, .vocabulary = 5, .input = 3, .hidden = 7, .layers = 2, .classes = 5};
  const Weights weights = lively_weights(description, 7);
  const OwnedSequence text = random_sequences(description, {22}, 8).front();
  const std::vector<reference::Vector> wanted =
      reference::hidden_recurrence(reference_of(description, weights), {text.tokens});
  const Model model(device(), description, weights);
  const Precision precision = device().info().default_precision;
  Continuation continuation(model, precision, {});
  Index read = 0;
  for (const Index count : {1, 19, 1, 1}) {
    const std::vector<float> logits = continuation.read(std::span(text.tokens).subspan(read, count));
    read += count;
    EXPECT_LE(check::relative_error(logits, wanted[read - 1]), check::tolerance(precision)) << "after " << read;
  }
}

}  // namespace
}  // namespace elman::test

#pragma once

// Small models and data, on the device under test and in the reference.

#include <vector>

#include "base/random.h"
#include "model/network.h"
#include "verify/reference/networks.h"

namespace elman::test {

/// Uniform within a power of two, and exact in every precision.
Weights lively_weights(const ModelDescription& description, std::uint64_t seed, float bound = 1);

reference::Network reference_of(const ModelDescription& description, const Weights& weights);
/// The same network in one head, whose W is zero between the description's heads. Not for layer norm.
reference::Network in_one_head(const ModelDescription& description, reference::Network network);

/// What a Sequence views.
struct OwnedSequence {
  reference::Tokens tokens, targets;
  std::vector<float> frames;
  float value = 0;
  std::vector<float> values;

  reference::Input input(const ModelDescription& description) const;
};

/// One for each length. A decoder's targets have other lengths, zero among them.
std::vector<OwnedSequence> random_sequences(const ModelDescription& description, const std::vector<Index>& lengths,
                                            std::uint64_t seed);

Batch batch_of(const std::vector<OwnedSequence>& sequences);

/// The sum of -log softmax(logits[t])[targets[t]], over the targets that are not negative.
double total_nll(const std::vector<reference::Vector>& logits, const reference::Tokens& targets);

/// Of `output` and then the end token.
double output_nll(const ModelDescription& description, const reference::Network& network,
                  const reference::Tokens& source, const reference::Tokens& output);

}  // namespace elman::test

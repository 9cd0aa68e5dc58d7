#pragma once

// Which examples share a batch. Examples are known by their index.

#include <cstdint>
#include <span>
#include <vector>

#include "core/arithmetic.h"

namespace elman {

using ExampleBatches = std::vector<std::vector<Index>>;

struct EpochOptions {
  Index batch = 0;
  std::uint64_t seed = 0;
  Index epoch = 0;
  /// Shuffled examples are sorted by length within pools of so many batches, which saves padding. One switches that
  /// off, as suits a task whose label goes with the length.
  Index pool_batches = 50;
};

/// Every example once, in ceil(examples / batch) batches of which at most one is short. A function of its arguments
/// alone, so any epoch can be drawn again. `lengths` are only compared: any key that orders the examples will do.
ExampleBatches shuffled_batches(std::span<const Index> lengths, const EpochOptions& options);

/// Every example once, the shortest first: for evaluation.
ExampleBatches sorted_batches(std::span<const Index> lengths, Index batch);

}  // namespace elman

#include "data/batching.h"

#include <algorithm>
#include <numeric>

#include "core/fail.h"
#include "data/random.h"

namespace elman {
namespace {

std::vector<Index> indices_of(std::span<const Index> lengths) {
  std::vector<Index> order(lengths.size());
  std::iota(order.begin(), order.end(), 0);
  return order;
}

ExampleBatches sort_pools_and_cut(std::span<Index> order, std::span<const Index> lengths, Index batch,
                                  Index pool_batches) {
  require(batch > 0 && pool_batches > 0, "a batch needs at least one example, and a pool one batch");
  const Index examples = std::ssize(order);
  const auto part = [&](Index first, Index size) { return order.subspan(first, std::min(size, examples - first)); };
  const Index pool = std::min(batch, examples) * std::min(pool_batches, examples);
  for (Index first = 0; first < examples; first += pool) {
    // An unstable sort would leave the order of ties to the standard library.
    std::ranges::stable_sort(part(first, pool), {}, [&](Index example) { return lengths[example]; });
  }
  ExampleBatches batches;
  for (Index first = 0; first < examples; first += batch) {
    const std::span<Index> members = part(first, batch);
    batches.emplace_back(members.begin(), members.end());
  }
  return batches;
}

}  // namespace

ExampleBatches shuffled_batches(std::span<const Index> lengths, const EpochOptions& options) {
  SeededRandom random(options.seed, options.epoch);
  std::vector<Index> order = indices_of(lengths);
  random.shuffle(std::span(order));
  ExampleBatches batches = sort_pools_and_cut(order, lengths, options.batch, options.pool_batches);
  random.shuffle(std::span(batches));
  return batches;
}

ExampleBatches sorted_batches(std::span<const Index> lengths, Index batch) {
  std::vector<Index> order = indices_of(lengths);
  return sort_pools_and_cut(order, lengths, batch, std::ssize(lengths) + 1);
}

}  // namespace elman

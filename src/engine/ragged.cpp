#include "engine/ragged.h"

#include <algorithm>
#include <functional>
#include <numeric>

namespace elman {
namespace {

/// A chunk ends before fewer than five sixths of its rows are real, so padding adds at most a fifth to any batch.
Index most_rows_after(Index rows) { return (5 * rows - 1) / 6; }
Index most_positions(Index real_steps) { return real_steps + real_steps / 5; }

/// Those chunks are then joined while padding adds no more than this. It leaves room for the kernels' own tiles.
Index tolerated_positions(Index real_steps) { return real_steps + real_steps / 9; }

Index real_steps_of(const StackDescription& description) {
  return lesser(description.max_real_steps, description.max_steps * description.max_batch);
}

/// For each step up to the longest length, the rows that reach it.
std::vector<Index> rows_by_step(const std::vector<std::int32_t>& lengths) {
  std::vector<Index> counts;
  for (Index rows = std::ssize(lengths); rows > 0; --rows) counts.resize(lengths[rows - 1], rows);
  return counts;
}

/// Joins neighbours, those first that add the least padding, until the next join would add more than `spare`.
void join_chunks(std::vector<Chunk>& chunks, Index spare) {
  while (chunks.size() > 1) {
    const auto cost = [&](std::size_t later) {
      return (chunks[later - 1].rows - chunks[later].rows) * chunks[later].steps;
    };
    std::size_t cheapest = 1;
    for (std::size_t later = 2; later < chunks.size(); ++later) {
      if (cost(later) < cost(cheapest)) cheapest = later;
    }
    spare -= cost(cheapest);
    if (spare < 0) return;
    chunks[cheapest - 1].steps += chunks[cheapest].steps;
    chunks.erase(chunks.begin() + static_cast<std::ptrdiff_t>(cheapest));
  }
}

}  // namespace

bool compacting_pays(const StackDescription& description, const DeviceInfo& device) {
  const Index padded = description.max_steps * description.max_batch, spared = padded - real_steps_of(description);
  if (description.max_real_steps == 0 || 5 * spared < padded) return false;
  // On a CPU a chunk costs little but a pass over the weights' gradients.
  constexpr Index kFewestOnCpu = 256;
  if (!device.gpu) return spared >= kFewestOnCpu;

  // Rough figures for training one layer on an H100. A chunk costs its launches, and such a pass.
  constexpr double kFlopsPerMicrosecond = 4e8, kBytesPerMicrosecond = 2.5e6, kLaunchesMicroseconds = 25;
  constexpr double kFlopsPerWeight = 6, kBytesPerUnit = 62, kBytesPerWeight = 12, kFurtherChunks = 4;
  const auto hidden = static_cast<double>(description.hidden);
  const double weights = gate_count(description.cell) * hidden *
                         static_cast<double>(description.layer_input(description.layers - 1) + description.output());
  const double position =
      kFlopsPerWeight * weights / kFlopsPerMicrosecond + kBytesPerUnit * hidden / kBytesPerMicrosecond;
  const double chunk = kLaunchesMicroseconds + kBytesPerWeight * weights / kBytesPerMicrosecond;
  return static_cast<double>(spared) * position >= kFurtherChunks * chunk;
}

Partition compacted(const StackDescription& description, Partition padded) {
  const Index steps = greater(description.max_steps, Index{1});
  padded.positions = std::clamp<Index>(most_positions(real_steps_of(description)), 1, steps * padded.shard_rows);
  Index chunks = 0;
  for (Index rows = padded.shard_rows; rows > 0; rows = most_rows_after(rows)) ++chunks;
  // One that is too large for a slot is cut again, into pieces that fill over half of one.
  if (padded.positions > padded.slot_positions()) {
    chunks += lesser<Index>(2 * padded.positions / padded.slot_positions(), padded.chunks);
  }
  padded.chunks = static_cast<int>(lesser(chunks, steps));
  return padded;
}

std::vector<Chunk> cut_into_chunks(const std::vector<std::int32_t>& lengths, const Partition& partition) {
  const std::vector<Index> counts = rows_by_step(lengths);
  if (counts.empty()) return {{.steps = 1, .rows = 1}};
  std::vector<Chunk> stairs;
  Index positions = 0;
  for (Index step = 0; step < std::ssize(counts); ++step) {
    if (step == 0 || counts[step] <= most_rows_after(stairs.back().rows)) stairs.push_back({step, 0, counts[step]});
    ++stairs.back().steps;
    positions += stairs.back().rows;
  }
  join_chunks(stairs, tolerated_positions(std::reduce(counts.begin(), counts.end())) - positions);

  std::vector<Chunk> chunks;
  positions = 0;
  for (const Chunk& stair : stairs) {
    for (Index step = stair.first_step, end = step + stair.steps; step < end; step += chunks.back().steps) {
      chunks.push_back({step, lesser(partition.slot_positions() / counts[step], end - step), counts[step], positions});
      positions += chunks.back().positions();
    }
  }
  return chunks;
}

Index table_size(const StackDescription& description) {
  return description.max_batch + (description.max_real_steps > 0 ? description.max_batch + description.max_steps : 0);
}

RaggedBatch arrange(const StackRun& run, const Partition& partition, std::int32_t* table, Backend& backend,
                    Stream& stream) {
  const Index rows = run.x.rows;
  if (!run.host_lengths || rows == 0) return {};
  RaggedBatch batch{.lengths = table};
  std::vector<std::int32_t> values(run.host_lengths, run.host_lengths + rows), order;
  if (partition.is_compact() && !std::ranges::is_sorted(values, std::greater())) {
    order.resize(rows);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater(), [&](std::int32_t row) { return run.host_lengths[row]; });
    std::ranges::sort(values, std::greater());
  }
  if (partition.is_compact() && run.x.steps > 0) batch.chunks = cut_into_chunks(values, partition);
  if (!order.empty()) {
    batch.order = table + rows;
    values.insert(values.end(), order.begin(), order.end());
  } else if (run.packed) {
    std::vector<Index> counts = rows_by_step(values);
    counts.resize(run.x.steps);
    batch.step_starts = table + rows;
    std::exclusive_scan(counts.begin(), counts.end(), std::back_inserter(values), 0);
  }
  backend.write_integers(values, table, stream);
  return batch;
}

}  // namespace elman

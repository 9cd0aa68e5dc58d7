#include "engine/plan.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/message.h"
#include "engine/checks.h"
#include "engine/unroll.h"

namespace elman {
namespace {

/// The estimates are rough, so a finer partition must promise this much before it displaces a simpler one.
constexpr double kWorthwhileRatio = 0.93;
/// Shards must promise more: each is launched on its own, and none can use the caller's sequences in place.
constexpr double kWorthShardsRatio = 0.8;
constexpr int kMostShards = 4, kMostChunks = 16;
constexpr Index kLeastShardRows = 64, kLeastChunkSteps = 8;
constexpr int kBulkStreams = 4, kMostUrgentStreams = 8;

Partition partition_of(const StackDescription& description, Index shards, Index chunk_steps, bool checkpointed,
                       bool compact) {
  const Index batch = greater(description.max_batch, Index{1}), steps = greater(description.max_steps, Index{1});
  const Index shard_rows = ceil_div(batch, compact ? 1 : shards);
  chunk_steps = std::clamp<Index>(chunk_steps, 1, steps);
  const Partition padded{shard_rows, chunk_steps, static_cast<int>(ceil_div(batch, shard_rows)),
                         static_cast<int>(ceil_div(steps, chunk_steps)), checkpointed && description.training};
  return compact ? compacted(description, padded) : padded;
}

/// On a CPU, chunks of about so many steps times rows keep a layer's traffic in the cache and its products efficient.
Index cpu_chunk_rows(const StackDescription& description) {
  constexpr Index kUsual = 2048, kFewest = 128, kCachedFloats = 100'000;
  const CellDescription& cell = description_of(description.cell);
  if (!cell.normalises && description.groups == 1) return kUsual;
  // Norms and groups have many more columns for each product. The products of wide groups need the rows more.
  const Index cached = kCachedFloats / ((cell.gradients() + cell.gates) * description.hidden);
  return std::clamp(greater(cached, 2 * description.group_units()), kFewest, kUsual);
}

Index root_of_steps(const StackDescription& description) {
  return static_cast<Index>(std::ceil(std::sqrt(static_cast<double>(description.max_steps))));
}

int side_by_side(const StackDescription& description, const Partition& partition) {
  int wavefront = 1;
  for (int layer = 1, together = 1; layer < description.layers; ++layer) {
    together = description.turns_before(layer) ? 1 : together + 1;
    wavefront = greater(wavefront, together);
  }
  return partition.shards * description.directions() * lesser(wavefront, partition.chunks);
}

/// Narrow groups share a vector, or a tensor core's tile. A norm's sums would not tell them apart.
void divide_into_groups(const StackDescription& description, Index multiple, LayerShape& shape) {
  const Index units = description.group_units();
  const bool shares = units < multiple && !description_of(shape.cell).normalises;
  const auto power_of_two = static_cast<Index>(std::bit_ceil(static_cast<std::uint64_t>(units)));
  const Index padded = shares ? power_of_two : round_up(units, multiple);
  shape.hidden = shape.output = round_up(description.groups * padded, multiple);
  shape.groups = shape.hidden / padded;
  shape.group_padding = padded - units;
  shape.output_padding = 0;
}

std::vector<LayerPlan> plan_each_layer(const Planner& planner, const StackDescription& description,
                                       const StackOptions& options, const Partition& partition,
                                       Index spare_scratch_bytes) {
  const auto padded = [&](Index width) { return round_up(width, planner.info().width_multiple); };
  LayerShape shape{.cell = description.cell,
                   .precision = description.precision,
                   .input = padded(description.input),
                   .hidden = padded(description.hidden),
                   .output = padded(description.output()),
                   .input_padding = padded(description.input) - description.input,
                   .output_padding = padded(description.output()) - description.output(),
                   .projected = description.projection > 0,
                   .rows = partition.shard_rows,
                   .steps = partition.is_compact() ? greater(description.max_steps, Index{1}) : partition.chunk_steps,
                   .training = description.training,
                   .kernel = options.kernel,
                   .variant = options.variant,
                   .fuses_input = options.fuses_input,
                   .joins_gradients = options.joins_gradients,
                   .side_by_side = side_by_side(description, partition),
                   .group_padding = padded(description.hidden) - description.hidden,
                   .takes_gates = description.gate_inputs};
  if (partition.is_compact()) shape.usual_rows = lesser(ceil_div(description.max_real_steps, shape.steps), shape.rows);
  if (shape.takes_gates) shape.input = shape.input_padding = 0;
  if (description.groups > 1) divide_into_groups(description, planner.info().width_multiple, shape);
  if (description.cell_clip > 0) shape.cell_clip = description.cell_clip;
  if (options.memory_budget > 0) shape.spare_scratch_bytes = spare_scratch_bytes;
  shape.offers_callers_matrices = description.fp32_weights && !description.saves_weights();
  std::vector<LayerPlan> layers{planner.plan_layer(shape)};
  shape.takes_gates = false;
  shape.input = description.directions() * shape.output;
  shape.input_padding = shape.output_padding;
  // A product with an unpadded U would leave the padding of the gradient below unwritten.
  if (shape.input_padding > 0) shape.offers_callers_matrices = false;
  if (description.layers > 1) layers.resize(description.layers, planner.plan_layer(shape));
  return layers;
}

/// The sequential plan's layers, for another partition and folded where that pays. They keep all else, so that a run
/// that falls back has that plan's bits.
std::optional<Layout> folded_layout(const Planner& planner, const Layout& sequential, const StackOptions& options,
                                    const Partition& partition, std::string& why_not) {
  std::vector<LayerPlan> layers;
  std::vector<std::optional<Folding>> foldings;
  for (const LayerPlan& before : sequential.layers()) {
    LayerShape shape = before.shape;
    shape.steps = partition.chunk_steps;
    if (shape.spare_scratch_bytes) shape.spare_scratch_bytes = 0;
    LayerPlan& layer = layers.emplace_back(planner.plan_layer(shape));
    foldings.push_back(plan_folding(planner, sequential.description(), options, layer, why_not));
  }
  if (std::ranges::none_of(foldings, &std::optional<Folding>::has_value)) return {};
  return Layout(sequential.description(), partition, std::move(layers), std::move(foldings));
}

}  // namespace

StackPlan::StackPlan(const Planner& planner, const StackDescription& description, const StackOptions& options,
                     const Partition& partition, Index spare_scratch_bytes)
    : StackPlan(planner.info(), {description, partition,
                                 plan_each_layer(planner, description, options, partition, spare_scratch_bytes)}) {}

StackPlan::StackPlan(const DeviceInfo& device, Layout layout) : layout_(std::move(layout)) {
  forward_ = Unroller(layout_, device, saved_).forward();
  if (layout_.description().training) backward_ = Unroller(layout_, device, saved_).backward();
  place(device, 0);
}

void StackPlan::place(const DeviceInfo& device, int streams) {
  const int recurrences = lesser(side_by_side(layout_.description(), layout_.partition()), kMostUrgentStreams);
  StreamBudget budget;
  if (streams > 0) {
    budget.urgent = lesser(recurrences, streams > 2 ? 2 * streams / 3 : streams - 1);
    budget.normal = streams - budget.urgent;
  } else if (device.gpu) {
    budget = {kBulkStreams, recurrences};
  }
  for (Program* program : {&forward_, &backward_}) {
    program->schedule = place_on_streams(program->graph, budget, device.multiprocessors);
  }
}

StackPlan StackPlan::fastest(const Planner& planner, const StackDescription& description, const StackOptions& options) {
  const bool compact =
      description.max_real_steps > 0 && options.compact.value_or(compacting_pays(description, planner.info()));
  const auto plan_for = [&](Index shards, Index chunk_steps) {
    return StackPlan(planner, description, options,
                     partition_of(description, shards, chunk_steps, options.checkpointed, compact));
  };
  const bool gpu = planner.info().gpu;
  const Index steps = description.max_steps, least_shards = greater(options.shards, 1);
  const Index cpu_chunks =
      ceil_div(steps * ceil_div(description.max_batch, least_shards) + 1, cpu_chunk_rows(description) + 1);
  const Index longest_chunk = options.chunk_steps > 0 ? options.chunk_steps
                              : options.checkpointed  ? root_of_steps(description)
                              : gpu                   ? steps
                                                      : ceil_div(steps, cpu_chunks);
  StackPlan best = plan_for(least_shards, longest_chunk);
  // cuBLAS takes the whole GPU whatever else is running, so a lone layer has nothing to gain from being cut.
  // A compact stack has its chunks from the lengths.
  if (!gpu || description.layers == 1 || compact) return best;

  const Index most_shards =
      options.shards > 0 ? least_shards : lesser<Index>(kMostShards, description.max_batch / kLeastShardRows);
  const bool chunks_fixed = options.chunk_steps > 0 || options.checkpointed;
  const Index most_cuts = chunks_fixed ? 1 : lesser<Index>(kMostChunks, steps / kLeastChunkSteps);
  for (Index shards = least_shards; shards <= greater(most_shards, least_shards); shards *= 2) {
    for (Index cuts = shards == least_shards ? 2 : 1; cuts <= greater(most_cuts, Index{1}); cuts *= 2) {
      StackPlan finer = plan_for(shards, ceil_div(longest_chunk, cuts));
      const double ratio = shards > best.layout_.partition().shards ? kWorthShardsRatio : kWorthwhileRatio;
      if (finer.estimated_microseconds() < ratio * best.estimated_microseconds()) best = std::move(finer);
    }
  }
  return best;
}

StackPlan StackPlan::within_budget(const Planner& planner, StackPlan plan, const StackOptions& options) {
  const StackDescription description = plan.layout_.description();
  const int shards = plan.layout_.partition().shards;
  const bool compact = plan.layout_.partition().is_compact();
  // Longer chunks run faster, and the least memory lies a little under the root of T.
  const Index shortest =
      options.chunk_steps > 0 ? options.chunk_steps : greater(root_of_steps(description) / 8, Index{1});
  Index chunk_steps = greater(shortest, options.chunk_steps > 0 ? 0 : ceil_div(description.max_steps, 4));
  Index least_bytes = plan.total_bytes();
  for (; plan.total_bytes() > options.memory_budget; chunk_steps /= 2) {
    if (chunk_steps < shortest) {
      fail(Error::Kind::out_of_memory,
           message("the recurrent layers need at least {} ({} bytes), and the budget is {}",
                   describe_bytes(least_bytes), least_bytes, describe_bytes(options.memory_budget))
               .remedy("raise {}", Setting{"memory"})
               .remedy("lower {}", Message::any_of({{"batch"}, {"seq_len"}})));
    }
    plan = StackPlan(planner, description, options, partition_of(description, shards, chunk_steps, true, compact));
    least_bytes = lesser(least_bytes, plan.total_bytes());
  }
  if (planner.info().gpu) return plan;
  // Further threads get only what is left. Had their scratch counted above, their number would decide the chunks, and
  // so the layout of a saved state that another plan may read.
  const Index spare = (options.memory_budget - plan.total_bytes()) / (Index{description.sublayers()} * shards);
  return {planner, description, options, plan.layout_.partition(), spare - spare % Arena::kAlignment};
}

StackPlan StackPlan::in_parallel_time(const Planner& planner, StackPlan sequential, const StackOptions& options) {
  const StackDescription& description = sequential.layout_.description();
  const bool chunks_fixed = options.chunk_steps > 0 || options.checkpointed;
  Index chunk_steps = chunks_fixed ? sequential.layout_.partition().chunk_steps : description.max_steps;
  std::string why_not = "the batch already fills the device";
  const bool may_fold = sequential.layout_.partition().shards == 1 && description.max_batch > 0;
  for (bool checkpointed = options.checkpointed; may_fold; checkpointed = true) {
    std::optional<Layout> layout = folded_layout(
        planner, sequential.layout_, options, partition_of(description, 1, chunk_steps, checkpointed, false), why_not);
    if (!layout) break;
    StackPlan folded(planner.info(), std::move(*layout));
    // Only the sequential plan has a wavefront over the layers.
    const bool estimates = planner.info().gpu && options.leg_steps == 0;
    if (estimates && folded.estimated_microseconds() > kWorthwhileRatio * sequential.estimated_microseconds()) break;
    if (options.memory_budget == 0 || folded.total_bytes() <= options.memory_budget) return folded;
    chunk_steps = chunk_steps / 2 / kLegMultiple * kLegMultiple;
    why_not = "it does not fit the memory budget";
    if (chunks_fixed) break;
  }
  sequential.layout_.add_reason("parallel time: off, since " + why_not);
  return sequential;
}

StackPlan StackPlan::make(const Planner& planner, const StackDescription& description, const StackOptions& options) {
  check_description(description, options);
  StackPlan plan = fastest(planner, description, options);
  if (options.memory_budget > 0) plan = within_budget(planner, std::move(plan), options);
  if (options.parallel_time) plan = in_parallel_time(planner, std::move(plan), options);
  // Only now, so that the number of streams cannot change the partition, and with it the results' bits.
  if (options.streams > 0) plan.place(planner.info(), options.streams);
  return plan;
}

}  // namespace elman

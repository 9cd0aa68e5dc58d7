// What both passes share.

#include "engine/unroll.h"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>

#include "engine/staging.h"

namespace elman {
namespace {

// Rough figures for a GPU. They order tasks and compare partitions, and no result depends on them.
constexpr double kLaunchMicroseconds = 3;
constexpr double kCopiedElementsPerSmMicrosecond = 4e3;
constexpr double kElementsPerSm = 128 * 128;

double flops_per_sm_microsecond(Precision precision) {
  return precision == Precision::fp32 ? 0.3e6 : precision == Precision::tf32 ? 2e6 : 4e6;
}

/// A task that spreads over as many SMs as its results fill.
Task bulk_task(std::string name, double results, double sm_microseconds, const DeviceInfo& device) {
  const int multiprocessors = static_cast<int>(std::clamp<double>(results / kElementsPerSm, 1, device.multiprocessors));
  return {.name = std::move(name),
          .multiprocessors = multiprocessors,
          .microseconds = kLaunchMicroseconds + sm_microseconds / multiprocessors};
}

Index first_row_of(const Frame& frame, Site site) { return site.shard * frame.layout.partition().shard_rows; }

/// An fp32 matrix of a shard, with the rows that this run has. It is absent if there are none.
Tensor shard_matrix(const Frame& frame, Site site, void* data, Index width) {
  const Index rows = lesser(frame.rows - first_row_of(frame, site), frame.layout.partition().shard_rows);
  return rows > 0 ? Tensor::matrix(data, DType::f32, rows, width) : Tensor{};
}

/// Calls `visit(caller's, shard's)` for each of the cell's states.
template <class Visit>
void pair_states(const Frame& frame, Site site, const StackState& callers, LayerState state, Visit visit) {
  const LayerShape& shape = frame.layout.plan(site).shape;
  const int sublayer = frame.layout.description().sublayer_index(site.layer, site.direction);
  for (int which = 0; which < kMostStates; ++which) {
    const Tensor own = shard_matrix(frame, site, state.of[which], which == kH ? shape.output : shape.hidden);
    if (own) visit(callers[which].step(sublayer).row_range(first_row_of(frame, site), own.rows), own);
  }
}

}  // namespace

TaskBuilder Unroller::copy_task(std::string name, std::optional<Site> site, Index width) {
  const Partition& partition = layout_.partition();
  const auto elements = static_cast<double>(width * (site ? partition.chunk_steps * partition.shard_rows : 1));
  return {program_, saved_, partition,
          bulk_task(std::move(name), elements, elements / kCopiedElementsPerSmMicrosecond, device_), site};
}

TaskBuilder Unroller::staging_task(std::string name, Site site, Index width) {
  return copy_task(std::move(name), site, layout_.partition().shards > 1 ? width : 0);
}

TaskBuilder Unroller::product_task(std::string name, Site site, Index width, Index depth) {
  const Partition& partition = layout_.partition();
  const auto results = static_cast<double>(partition.chunk_steps * partition.shard_rows * width);
  const double work = 2 * results * static_cast<double>(depth) / flops_per_sm_microsecond(description_.precision);
  return {program_, saved_, partition, bulk_task(std::move(name), results, work, device_), site};
}

TaskBuilder Unroller::recurrence_task(std::string name, Site site) {
  const Partition& partition = layout_.partition();
  const LayerPlan& plan = layout_.plan(site);
  const int recurrences = description_.layers * description_.directions() * partition.shards;
  const Task task{.name = std::move(name),
                  .multiprocessors = plan.multiprocessors,
                  .microseconds = kLaunchMicroseconds + plan.start_microseconds +
                                  plan.step_microseconds * static_cast<double>(partition.chunk_steps),
                  .urgent = recurrences > 1 || partition.chunks > 1};
  TaskBuilder builder(program_, saved_, partition, task, site);
  if (plan.cooperative) {
    // Blocks that wait for each other would hang if two such launches each got part of the GPU. So the SMs are split
    // into equal shares that fit the largest, and the tasks of a share run one after another.
    int largest = 1;
    for (const LayerPlan& layer : layout_.layers()) {
      if (layer.cooperative) largest = std::max(largest, layer.multiprocessors);
    }
    const int recurrence = (site.layer * partition.shards + site.shard) * description_.directions() + site.direction;
    builder.takes_turn_on(
        fmt::format("share {} of the SMs", recurrence % std::max(device_.multiprocessors / largest, 1)));
  }
  return builder;
}

std::vector<Site> Unroller::sublayers(int shards) const {
  std::vector<Site> sites;
  for (int layer = 0; layer < description_.layers; ++layer) {
    for (int direction = 0; direction < description_.directions(); ++direction) {
      for (int shard = 0; shard < shards; ++shard) sites.push_back({layer, direction, shard});
    }
  }
  return sites;
}

void Unroller::sweep(Pass pass, const std::function<void(Site, int)>& visit) const {
  const Partition& partition = layout_.partition();
  std::vector<std::pair<int, int>> wavefronts;
  for (int layer = 0; layer < description_.layers; ++layer) {
    if (layer == 0 || description_.turns_before(layer)) wavefronts.emplace_back(layer, 0);
    ++wavefronts.back().second;
  }
  if (pass == Pass::backward) std::ranges::reverse(wavefronts);
  for (const auto& [layer, together] : wavefronts) {
    for (int iteration = 0; iteration < partition.chunks; ++iteration) {
      for (int shard = 0; shard < partition.shards; ++shard) {
        for (int direction = 0; direction < description_.directions(); ++direction) {
          const bool ascending = (pass == Pass::forward) != description_.is_reverse(layer, direction);
          visit({layer, direction, shard, ascending ? iteration : partition.chunks - 1 - iteration}, together);
        }
      }
    }
  }
}

SublayerWeights Unroller::wanted_gradients(const Frame& frame, Site site) {
  const std::span<const SublayerWeights> all = frame.backward->d_weights;
  return all.empty() ? SublayerWeights{} : all[frame.layout.description().sublayer_index(site.layer, site.direction)];
}

bool Unroller::needs_backward(const Frame& frame, int layer) {
  const StackBackward& wanted = *frame.backward;
  const auto any = [](const auto& tensors) { return std::ranges::any_of(tensors, &Tensor::data); };
  if (wanted.d_x || any(wanted.d_initial) || any(wanted.d_reset_states)) return true;
  const auto at_or_below = wanted.d_weights | std::views::take(frame.layout.description().sublayer_index(layer + 1, 0));
  return std::ranges::any_of(at_or_below, [&](const SublayerWeights& each) {
    return each.weight_ih || each.weight_hh || each.weight_hr || has_vectors(each);
  });
}

bool Unroller::states_in_place(const Frame& frame, Site site) {
  const LayerPlan& plan = frame.layout.plan(site);
  const Partition& partition = frame.layout.partition();
  // A run with no steps has no recurrence to pass the states on.
  if (!frame.forward || !plan.takes_callers_tensors || partition.chunks > 1 || partition.checkpointed ||
      partition.is_compact() || frame.run.x.steps == 0) {
    return false;
  }
  const auto lies = [&](const Tensor& state) {
    return lies_in_pairs(state, plan.shape.hidden, storage_type(plan.shape.precision));
  };
  return std::ranges::all_of(frame.forward->initial, lies) && std::ranges::all_of(frame.forward->final, lies);
}

bool Unroller::weights_in_place(const Frame& frame, Site site) {
  const LayerPlan& plan = frame.layout.plan(site);
  const LayerShape& shape = plan.shape;
  if (!frame.forward || !plan.takes_callers_tensors || shape.precision == Precision::tf32) return false;
  if (!shape.has_plain_products()) return false;
  if (frame.layout.description().saves_weights() && !frame.layout.recurrence_copies_weights(site)) return false;
  const SublayerWeights& given =
      frame.forward->weights[frame.layout.description().sublayer_index(site.layer, site.direction)];
  const DType type = storage_type(shape.precision);
  const auto lies = [&](const Tensor& matrix, Index width) { return matrix.type == type && lies_as(matrix, width); };
  return lies(given.weight_ih, shape.input) && lies(given.weight_hh, shape.output) &&
         std::ranges::all_of(std::array{given.bias_ih, given.bias_hh, given.unit_parameters},
                             [&](const Tensor& vector) { return lies_in_pairs(vector, vector.width, type); });
}

Tensor Unroller::x_in_place(const Frame& frame) {
  const StackDescription& description = frame.layout.description();
  // The copy rounds to tf32, and keeps whatever lies in the padding out of dU.
  if (description.precision == Precision::tf32 || (frame.run.lengths && description.training)) return {};
  return frame.in_place(frame.run.x, frame.layout.layers().front().shape.input);
}

Tensor Unroller::gates_of(const Frame& frame, Site site, const Tensor& sequence) {
  const Index width = sequence.width / frame.layout.description().directions();
  return sequence.column_range(site.direction * width, width);
}

Tensor Unroller::gates_in_place(const Frame& frame, Site site) {
  const LayerShape& shape = frame.layout.plan(site).shape;
  if (!shape.takes_gates || shape.groups > 1 || shape.group_padding > 0) return {};
  return gates_of(frame, site, frame.in_place(frame.run.x, frame.run.x.width));
}

NormOp Unroller::input_norm(const Frame& frame, Site site, const Handle& weights, const Handle& product) {
  const LayerShape& shape = frame.layout.plan(site).shape;
  const CellDescription& cell = description_of(shape.cell);
  return {.precision = shape.precision,
          .gates = cell.gates,
          .groups = shape.groups,
          .group_padding = shape.group_padding,
          .products = frame[product].flat(),
          .gains = staged_weights_of(frame, site, weights).bias.at<float>(0, cell.sums())};
}

Tensor Unroller::input_of(const Frame& frame, Site site, const Handle& input) {
  const Tensor x = site.layer == 0 ? x_in_place(frame) : Tensor{};
  return x ? x : frame[input];
}

Tensor Unroller::output_in_place(const Frame& frame, Site site, const Tensor& sequence) {
  if (!frame.layout.is_top(site)) return {};
  const Index width = frame.layout.plan(site).shape.output;
  return frame.in_place(sequence, frame.layout.description().directions() * width)
      .column_range(site.direction * width, width);
}

Tensor Unroller::y_in_place(const Frame& frame, Site site) {
  return frame.layout.keeps_output(site) ? Tensor{} : output_in_place(frame, site, frame.forward->y);
}

Timeline Unroller::timeline_of(const Frame& frame, Site site) {
  return {.first_step = frame.first_step,
          .steps = frame.steps,
          .rows = frame.rows,
          .sequence_steps = frame.run.x.steps,
          .reverse = frame.layout.is_reverse(site),
          .lengths = frame.lengths(),
          .resets = frame.run.resets ? frame.run.resets + frame.first_row : nullptr,
          .reset_stride = frame.run.x.rows};
}

StagedWeights Unroller::staged_weights_of(const Frame& frame, Site site, const Handle& weights) {
  const StackDescription& description = frame.layout.description();
  const DType type = storage_type(description.precision);
  const StagedWeights staged = carve_weights(frame.layout.plan(site), type, frame[weights].data);
  // Those that are saved are copies, and tf32's are rounded as they are copied.
  if (description.saves_weights() ? !weights_in_place(frame, site) : description.precision == Precision::tf32)
    return staged;
  return in_place_where_possible(frame.layout.plan(site).shape, staged,
                                 frame.weights()[description.sublayer_index(site.layer, site.direction)], type, type);
}

LayerWeights Unroller::weights_of(const Frame& frame, Site site, const SublayerHandles& handles) {
  const StagedWeights staged = staged_weights_of(frame, site, handles.weights);
  return {staged.input, staged.recurrent, staged.projection, staged.bias.at<float>(0, 0), frame[handles.packed].data};
}

const float* Unroller::keep_of(const Frame& frame, const SublayerHandles& handles) {
  return frame.run.random ? static_cast<float*>(frame[handles.keep].data) : nullptr;
}

LayerState Unroller::state_of(const Frame& frame, const Handle& state) {
  const LayerShape& shape = frame.layout.layers().front().shape;
  LayerState states;
  auto* next = static_cast<float*>(frame[state].data);
  for (int which = 0; which < description_of(shape.cell).state_count(); ++which) {
    states.of[which] = next;
    next += frame.layout.partition().shard_rows * (which == kH ? shape.output : shape.hidden);
  }
  return states;
}

LayerTape Unroller::tape_of(const Frame& frame, const TapeHandles& handles) {
  return {frame[handles.y], frame[handles.fed], frame[handles.unprojected], frame[handles.saved].data,
          static_cast<float*>(frame[handles.first_h].data)};
}

std::optional<FoldedRun> Unroller::folded_run_of(const Frame& frame, Site site, const FoldHandles& handles) {
  const Folding* folding = frame.layout.folding(site);
  if (!folding) return {};
  const StackDescription& description = frame.layout.description();
  const int record = 2 * description.sublayer_index(site.layer, site.direction) + (frame.forward ? 0 : 1);
  return FoldedRun{.backend = frame.backend,
                   .stream = frame.stream,
                   .description = description,
                   .layer = frame.layout.plan(site),
                   .folding = *folding,
                   .workspace = frame[handles.workspace].data,
                   .saved = frame[handles.saved].data,
                   .record = frame.run.time_records ? frame.run.time_records + record : nullptr};
}

Dropout Unroller::output_dropout(const Frame& frame, Site site, const Handle& random) {
  if (!frame.run.random) return {};
  return {frame.layout.description().dropout, static_cast<RandomState*>(frame[random].data),
          output_dropout_site(site.layer, site.direction)};
}

Unroller::SublayerHandles Unroller::use_sublayer(TaskBuilder& task, Site site, Pass pass) const {
  return {task.reads(layout_.weights(site)), task.reads(layout_.packed_weights(site, pass)),
          task.reads(layout_.keep_factors(site)), task.writes(layout_.scratch(site))};
}

StagedStepStates Unroller::stage_reset_states(TaskBuilder& task, Site site, bool gradient) const {
  if (!description_.takes_reset_states) return {};
  return {task, layout_, site, gradient ? "d reset state" : "reset state", kH};
}

StagedStepStates Unroller::stage_step_states(TaskBuilder& task, Site site) const {
  if (!description_.gives_step_states) return {};
  return {task, layout_, site, "step state", kH + 1};
}

void Unroller::draw_keep_factors() {
  if (description_.recurrent_dropout == 0) return;
  TaskBuilder task = copy_task("draw recurrent dropout", {}, layout_.keep_factors({}).width);
  const Handle random = task.reads(layout_.drawn_random());
  std::vector<std::pair<Site, Handle>> masks;
  for (const Site site : sublayers(layout_.partition().shards))
    masks.emplace_back(site, task.writes(layout_.keep_factors(site)));
  task.copies([=](const Frame& frame) {
    if (!frame.run.random) return;
    for (const auto& [site, mask] : masks) {
      const Tensor factors = shard_matrix(frame, site, frame[mask].data, frame.layout.plan(site).shape.output);
      const Dropout dropout{frame.layout.description().recurrent_dropout, static_cast<RandomState*>(frame[random].data),
                            recurrent_dropout_site(site.layer, site.direction)};
      if (factors)
        frame.copies.push_back(frame.of_units({.to = factors,
                                               .fill = 1,
                                               .first_row = first_row_of(frame, site),
                                               .dropout = dropout,
                                               .order = frame.ragged.order}));
    }
  });
}

void Unroller::stage_weights(const Frame& frame, Site site, const Handle& weights) {
  if (frame.weights_unchanged() || weights_in_place(frame, site)) return;
  const StackDescription& description = frame.layout.description();
  const SublayerWeights& given = frame.weights()[description.sublayer_index(site.layer, site.direction)];
  const StagedWeights staged = staged_weights_of(frame, site, weights);
  const LayerShape& shape = frame.layout.plan(site).shape;
  stage_matrices(description, shape, site.layer, given, staged, frame.copies);
  // Backward needs biases only to run chunks again, or because unit parameters lie among them.
  if (frame.forward || frame.layout.partition().checkpointed || given.unit_parameters) {
    stage_biases(description, shape, given, staged, frame.copies);
  }
}

void Unroller::pack_weights(Pass pass) {
  for (const Site site : sublayers(1)) {
    const Slab packed = layout_.packed_weights(site, pass);
    if (packed.width == 0) continue;
    TaskBuilder task = copy_task("make " + packed.name, {}, packed.width);
    const SublayerHandles sublayer{task.reads(layout_.weights(site)), task.writes(packed)};
    task.copies([=](const Frame& frame) {
      if (frame.weights_unchanged()) return;
      frame.backend.pack_layer(frame.layout.plan(site), pass, weights_of(frame, site, sublayer), frame.copies,
                               frame.stream);
    });
  }
}

void Unroller::import_states(Pass pass) {
  const bool forward = pass == Pass::forward;
  TaskBuilder task = copy_task(forward ? "read initial states" : "read d final states", {}, layout_.state({}).width);
  std::vector<std::pair<Site, Handle>> states;
  for (const Site site : sublayers(layout_.partition().shards)) {
    states.emplace_back(site, task.writes(forward ? layout_.state(site) : layout_.d_state(site)));
  }
  task.copies([=](const Frame& frame) {
    for (const auto& [site, state] : states) {
      if (states_in_place(frame, site)) continue;
      pair_states(frame, site, forward ? frame.forward->initial : frame.backward->d_final, state_of(frame, state),
                  [&](const Tensor& callers, const Tensor& shards) {
                    frame.copies.push_back(frame.of_units(
                        {.from = callers, .to = shards, .rearranged = CopySide::from, .order = frame.ragged.order}));
                  });
    }
  });
}

void Unroller::export_states(Pass pass) {
  const bool forward = pass == Pass::forward;
  TaskBuilder task = copy_task(forward ? "write final states" : "write d initial states", {}, layout_.state({}).width);
  std::vector<std::pair<Site, Handle>> states;
  for (const Site site : sublayers(layout_.partition().shards)) {
    states.emplace_back(site, task.reads(forward ? layout_.state(site) : layout_.d_state(site)));
  }
  task.copies([=](const Frame& frame) {
    for (const auto& [site, state] : states) {
      if (states_in_place(frame, site)) continue;
      pair_states(frame, site, forward ? frame.forward->final : frame.backward->d_initial, state_of(frame, state),
                  [&](const Tensor& callers, const Tensor& shards) {
                    if (!callers) return;
                    frame.copies.push_back(frame.of_units(
                        {.from = shards, .to = callers, .rearranged = CopySide::to, .order = frame.ragged.order}));
                  });
    }
  });
}

}  // namespace elman

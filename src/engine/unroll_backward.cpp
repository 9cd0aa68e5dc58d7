#include <tuple>
#include <utility>

#include "engine/group_staging.h"
#include "engine/unroll.h"

namespace elman {
namespace {

constexpr int kInputSide = 0, kRecurrentSide = 1;

StagedWeights sums_of(const Frame& frame, Site site, const Handle& sums) {
  const LayerShape& shape = frame.layout.plan(site).shape;
  const Partition& partition = frame.layout.partition();
  // Sums over several products must stay in fp32.
  const DType of_one_product = partition.is_whole() ? storage_type(shape.precision) : DType::f32;
  const int sublayer = frame.layout.description().sublayer_index(site.layer, site.direction);
  return in_place_where_possible(shape, carve_weights(frame.layout.plan(site), DType::f32, frame[sums].data),
                                 frame.backward->d_weights[sublayer], DType::f32, of_one_product);
}

JointColumns joint_columns(const Frame& frame, Site site) {
  return {frame.layout.plan(site).shape, frame.layout.joins_biases(site)};
}

bool starts_pass(const Frame& frame, Site site) {
  return frame.layout.is_reverse(site) ? site.chunk == 0 : frame.is_last_chunk;
}

bool ends_pass(const Frame& frame, Site site) {
  return frame.layout.is_reverse(site) ? frame.is_last_chunk : site.chunk == 0;
}

/// Whether a weight gradient already holds something. The first chunk that a run has overwrites it instead.
bool adds_to_sums(const Frame& frame, Site site) { return !starts_pass(frame, site) || site.shard > 0; }

/// The task adds to a slab, or is the first to write it.
Handle sum_into(TaskBuilder& task, const Slab& slab) {
  return task.finds_written(slab) ? task.updates(slab) : task.writes(slab);
}

GateRun input_gates(const Frame& frame) { return {0, 0, gate_count(frame.layout.description().cell)}; }

/// Where the gains of U x lie among the gradients' columns, in a cell that normalises.
std::pair<Index, Index> input_gain_columns(const LayerShape& shape) {
  const CellDescription& cell = description_of(shape.cell);
  return {cell.sums() * shape.hidden, cell.gates * shape.hidden};
}

/// Calls `visit(columns of d_preactivations, rows of the matrix)` for a run of gates: once, or for each gate if the
/// matrix is the caller's and lacks their padding.
template <class Visit>
void pair_gates(const Frame& frame, Site site, const Tensor& d_preactivations, const GateRun& run, const Tensor& matrix,
                const Visit& visit) {
  const Index padded = frame.layout.plan(site).shape.hidden, units = matrix.rows / input_gates(frame).gates;
  const int together = units == padded ? run.gates : 1;
  for (int gate = 0; gate < run.gates; gate += together) {
    visit(d_preactivations.column_range((run.first_preactivation + gate) * padded, together * units),
          matrix.row_range((run.first_gate + gate) * units, together * units));
  }
}

void multiply_back(const Frame& frame, Site site, const Tensor& d_preactivations, const Tensor& weights,
                   const Tensor& d_input, bool adds) {
  pair_gates(frame, site, d_preactivations, input_gates(frame), weights,
             [&](const Tensor& columns, const Tensor& rows) {
               frame.multiply({.a = columns,
                               .b = rows,
                               .c = d_input.column_range(0, rows.width),
                               .accumulate = std::exchange(adds, true)});
             });
}

/// sums = d' factor, or += that.
void add_product(const Frame& frame, Site site, const Tensor& d, const Tensor& factor, const Tensor& sums) {
  frame.multiply({.a = d,
                  .transpose_a = true,
                  .b = factor.column_range(0, sums.width),
                  .c = sums,
                  .accumulate = adds_to_sums(frame, site)});
}

/// dW for a run of gates, where each group's is a product of its own.
void add_group_products(const Frame& frame, Site site, const Tensor& d_preactivations, const GateRun& run,
                        const Tensor& fed, const Tensor& sums) {
  const LayerShape& shape = frame.layout.plan(site).shape;
  const Index units = shape.group_units();
  for (int gate = 0; gate < run.gates; ++gate) {
    frame.multiply({.a = d_preactivations.column_range((run.first_preactivation + gate) * shape.hidden, units),
                    .transpose_a = true,
                    .b = fed.column_range(0, units),
                    .c = sums.row_range((run.first_gate + gate) * shape.hidden, units),
                    .accumulate = adds_to_sums(frame, site),
                    .count = shape.groups,
                    .a_pitch = units,
                    .b_pitch = units,
                    .c_pitch = units * units});
  }
}

}  // namespace

Program Unroller::backward() && {
  if (description_.backward_takes_weights) stage_weights_again();
  import_states(Pass::backward);
  draw_keep_factors();
  pack_weights(Pass::backward);
  sweep(Pass::backward, [&](Site site, int layers) {
    const int lowest = site.layer;
    if (layout_.partition().checkpointed) {
      for (; site.layer < lowest + layers; ++site.layer) advance(site, Purpose::tape);
    }
    for (site.layer = lowest + layers - 1; site.layer >= lowest; --site.layer) retreat(site);
  });
  for (int layer = description_.layers - 1; layer > 0; --layer) export_weight_gradients(layer);
  export_states(Pass::backward);
  export_weight_gradients(0);
  return std::move(program_);
}

void Unroller::stage_weights_again() {
  TaskBuilder task = copy_task("stage weights", {}, description_.layers * layout_.weights({}).width);
  std::vector<std::pair<Site, Handle>> staged;
  for (const Site site : sublayers(1)) staged.emplace_back(site, task.writes(layout_.weights(site)));
  // It often has nothing to copy. Were the next copies merged with it, packing could not join them.
  task.does([=](const Frame& frame) {
    for (const auto& [site, weights] : staged) stage_weights(frame, site, weights);
  });
  if (layout_.partition().checkpointed) pack_weights(Pass::forward);
}

void Unroller::retreat(Site site) {
  if (layout_.is_top(site)) {
    import_output_gradient(site);
  } else if (description_.dropout > 0) {
    drop_output_gradient(site);
  }
  const bool joins = layout_.plan(site).joins_gradients;
  if (joins) gather_joint_inputs(site);
  recur_backward(site);
  if (layout_.normalises_input(site)) undo_input_norm(site);
  if (description_.takes_gates(site.layer)) {
    export_gate_gradients(site);
  } else {
    site.layer == 0 ? propagate_to_x(site) : propagate_downward(site);
    if (site.layer == 0 && !joins) import_input(site);
  }
  joins ? sum_joint_gradients(site) : sum_weight_gradients(site);
  if (layout_.d_biases(site).width > 0) sum_bias_gradients(site);
}

void Unroller::import_output_gradient(Site site) {
  const Index width = description_.output();
  TaskBuilder task = staging_task("read dy", site, width);
  const Handle d_output = task.writes(layout_.d_output(site), site.direction);
  task.copies([=](const Frame& frame) {
    if (output_in_place(frame, site, frame.backward->d_y)) return;
    frame.read_steps(
        frame.of_units({frame.backward->d_y.column_range(site.direction * width, width), frame[d_output]}));
  });
}

void Unroller::drop_output_gradient(Site site) {
  TaskBuilder task = copy_task("drop dy", site, layout_.plan(site).shape.output);
  const Handle random = task.reads(layout_.drawn_random());
  const Handle d_output = task.updates(layout_.d_output(site), site.direction);
  task.copies([=](const Frame& frame) {
    if (!frame.run.random || !needs_backward(frame, site.layer)) return;
    frame.copy_steps(frame.of_units(
        {.from = frame[d_output], .to = frame[d_output], .dropout = output_dropout(frame, site, random)}));
  });
}

void Unroller::recur_backward(Site site) {
  TaskBuilder task = recurrence_task("BACKWARD", site);
  const SublayerHandles sublayer = use_sublayer(task, site, Pass::backward);
  const LayerPlan& layer = layout_.plan(site);
  const TapeHandles tape{layer.backward_reads_y ? task.reads(layout_.output(site), site.direction) : Handle{},
                         layer.recalls_fed ? Handle{} : task.reads(layout_.fed(site)),
                         task.reads(layout_.unprojected(site)), task.reads(layout_.saved_values(site)),
                         task.reads(layout_.first_h(site))};
  const Handle d_output = task.reads(layout_.d_output(site), site.direction);
  const Handle d_state = task.updates(layout_.d_state(site));
  const Handle d_preactivations = task.writes(layout_.d_preactivations(site)),
               d_projected = task.writes(layout_.d_projected(site));
  const Handle partial_sums = task.writes(layout_.partial_sums(site));
  const Handle norm_sums = layer.sums_norm_gradients ? sum_into(task, layout_.norm_sums(site)) : Handle{};
  const Handle fed = layer.recalls_fed ? task.writes(layout_.fed(site)) : Handle{};
  const Handle joint_inputs = layer.recalls_fed ? task.updates(layout_.joint_inputs(site)) : Handle{};
  const StagedStepStates reset_states = stage_reset_states(task, site), d_step_states = stage_step_states(task, site);
  const StagedStepStates d_reset_states = stage_reset_states(task, site, true);
  const FoldHandles fold{task.writes(layout_.folded_workspace(site, Pass::backward)),
                         task.reads(layout_.folded_saved(site))};
  task.does([=](const Frame& frame) {
    if (!needs_backward(frame, site.layer)) return;
    const Tensor recalled = frame[joint_inputs] ? joint_columns(frame, site).fed(frame[joint_inputs]) : frame[fed];
    const Tensor d_y = output_in_place(frame, site, frame.backward->d_y);
    const LayerBackwardOp op{.timeline = timeline_of(frame, site),
                             .weights = weights_of(frame, site, sublayer),
                             .keep = keep_of(frame, sublayer),
                             .tape = tape_of(frame, tape),
                             .d_y = d_y ? d_y : frame[d_output],
                             .d_state = state_of(frame, d_state),
                             .d_preactivations = frame[d_preactivations],
                             .d_projected = frame[d_projected],
                             .fed = wanted_gradients(frame, site).weight_hh ? recalled : Tensor{},
                             .scratch = frame[sublayer.scratch].data,
                             .reset_states = reset_states.read(frame, frame.run.reset_states),
                             .d_reset_states = d_reset_states.cleared(frame, frame.backward->d_reset_states),
                             .d_step_states = d_step_states.read(frame, frame.backward->d_step_states),
                             .partial_sums = static_cast<float*>(frame[partial_sums].data),
                             .norm_sums = static_cast<float*>(frame[norm_sums].data)};
    if (op.norm_sums && starts_pass(frame, site)) frame.copies.push_back({.to = frame[norm_sums]});
    frame.queue_copies();
    const std::optional<FoldedRun> folded = folded_run_of(frame, site, fold);
    folded ? folded->backward(op) : frame.backend.layer_backward(frame.layout.plan(site), op, frame.stream);
    d_reset_states.write(frame, frame.backward->d_reset_states);
  });
}

void Unroller::export_gate_gradients(Site site) {
  TaskBuilder task = copy_task("write d gate inputs", site, layout_.input_term(site).width);
  const Handle gradients = task.reads(layout_.d_preactivations(site));
  task.copies([=](const Frame& frame) {
    const LayerShape& shape = frame.layout.plan(site).shape;
    if (!frame.backward->d_x) return;
    for (const CopyOp& op : gate_copies(frame.layout.description(), shape, gates_of(frame, site, frame.backward->d_x),
                                        frame[gradients], CopySide::to)) {
      frame.write_steps(op);
    }
  });
}

void Unroller::undo_input_norm(Site site) {
  const Slab slab = layout_.d_input_product(site);
  TaskBuilder task = copy_task("d U x", site, 2 * slab.width);
  const Handle weights = task.reads(layout_.weights(site)), product = task.reads(layout_.input_product(site));
  const Handle gradients = task.updates(layout_.d_preactivations(site)), d_product = task.writes(slab);
  task.does([=](const Frame& frame) {
    if (!needs_backward(frame, site.layer)) return;
    NormOp norm = input_norm(frame, site, weights, product);
    norm.terms = frame[gradients].flat().column_range(0, norm.products.width);
    norm.d_products = frame[d_product].flat();
    const auto [first, count] = input_gain_columns(frame.layout.plan(site).shape);
    norm.d_gains = frame[gradients].flat().column_range(first, count);
    frame.backend.normalise(norm, frame.stream);
  });
}

Slab Unroller::d_input_term(Site site) const {
  return layout_.normalises_input(site) ? layout_.d_input_product(site) : layout_.d_preactivations(site);
}

void Unroller::propagate_downward(Site site) {
  const LayerShape& shape = layout_.plan(site).shape;
  const Slab slab = layout_.d_output({site.layer - 1, 0, site.shard});
  TaskBuilder task = product_task("dx", site, shape.input, gate_count(shape.cell) * shape.hidden);
  const bool second = task.finds_written(slab);
  const SublayerHandles sublayer{task.reads(layout_.weights(site))};
  const Handle d_preactivations = task.reads(d_input_term(site)),
               d_input = second ? task.updates(slab) : task.writes(slab);
  task.does([=](const Frame& frame) {
    if (!needs_backward(frame, site.layer - 1)) return;
    multiply_back(frame, site, frame[d_preactivations], weights_of(frame, site, sublayer).input, frame[d_input],
                  second);
  });
}

void Unroller::propagate_to_x(Site site) {
  const LayerShape& shape = layout_.plan(site).shape;
  TaskBuilder task = product_task("dx", site, shape.input, gate_count(shape.cell) * shape.hidden);
  const SublayerHandles sublayer{task.reads(layout_.weights(site))};
  const Handle d_preactivations = task.reads(d_input_term(site)), d_input = task.writes(layout_.d_input(site));
  // The direction that reaches a chunk second adds to what the first left in the caller's tensor.
  const int iteration = site.direction == 0 ? layout_.partition().chunks - 1 - site.chunk : site.chunk;
  const int other_iteration = layout_.partition().chunks - 1 - iteration;
  const bool second = description_.bidirectional &&
                      (iteration > other_iteration || (iteration == other_iteration && site.direction == 1));
  if (description_.bidirectional) task.takes_turn_on("dx " + name_of(Site{0, 0, site.shard, site.chunk}));
  task.does([=](const Frame& frame) {
    const Tensor d_x = frame.backward->d_x, weights = weights_of(frame, site, sublayer).input;
    if (!d_x) return;
    // A product that adds rounds once where a copy rounds twice, and the bits must not depend on the layout.
    const Tensor direct = second ? Tensor{} : frame.in_place(d_x, weights.width);
    multiply_back(frame, site, frame[d_preactivations], weights, direct ? direct : frame[d_input], false);
    if (!direct) frame.write_steps({.from = frame[d_input], .to = d_x, .addend = second ? d_x : Tensor{}});
  });
}

void Unroller::gather_joint_inputs(Site site) {
  const Slab slab = layout_.joint_inputs(site);
  TaskBuilder task = copy_task("gather x, fed", site, slab.width);
  const Handle input = site.layer > 0 ? task.reads(layout_.input(site)) : Handle{};
  const Handle fed = layout_.plan(site).recalls_fed ? Handle{} : task.reads(layout_.fed(site));
  const Handle joint_inputs = task.writes(slab);
  const bool round = description_.precision == Precision::tf32;
  task.copies([=](const Frame& frame) {
    const SublayerWeights wanted = wanted_gradients(frame, site);
    const JointColumns columns = joint_columns(frame, site);
    const Tensor rows = frame[joint_inputs];
    const CopyOp of_x{
        .from = site.layer > 0 ? frame[input] : frame.run.x, .to = columns.input(rows), .round_to_tf32 = round};
    if (wanted.weight_ih) site.layer > 0 ? frame.copy_steps(of_x) : frame.read_steps(of_x);
    if (wanted.weight_hh && frame[fed]) frame.copies.push_back({.from = frame[fed], .to = columns.fed(rows)});
    if (has_vectors(wanted) && frame.layout.joins_biases(site))
      frame.copies.push_back({.to = columns.ones(rows), .fill = 1});
  });
}

void Unroller::sum_joint_gradients(Site site) {
  const Slab slab = layout_.d_weights(site), gradients = layout_.d_preactivations(site);
  TaskBuilder task = product_task("dU, dW, db", site, gradients.width, layout_.joint_inputs(site).width);
  const Handle sums = sum_into(task, slab);
  const Handle d_preactivations = task.reads(gradients), joint_inputs = task.reads(layout_.joint_inputs(site));
  task.does([=](const Frame& frame) {
    const SublayerWeights wanted = wanted_gradients(frame, site);
    const JointColumns columns = joint_columns(frame, site);
    const auto factors = columns.needed(frame[joint_inputs], wanted);
    const auto results = columns.needed(columns.sums(frame[sums].data), wanted);
    for (std::size_t run = 0; run < factors.size(); ++run) {
      if (factors.at(run).width == 0) continue;
      frame.multiply({.a = frame[d_preactivations],
                      .transpose_a = true,
                      .b = factors.at(run),
                      .c = results.at(run),
                      .accumulate = adds_to_sums(frame, site)});
    }
  });
}

void Unroller::sum_weight_gradients(Site site) {
  const LayerShape& shape = layout_.plan(site).shape;
  const Index gate_columns = gate_count(shape.cell) * shape.hidden;
  const Slab slab = layout_.d_weights(site);
  const auto use_sums = [&](TaskBuilder& task, int side) {
    return task.finds_written(slab, side) ? task.updates(slab, side) : task.writes(slab, side);
  };
  {
    TaskBuilder task = product_task("dW", site, gate_columns, shape.depth());
    const Handle sums = use_sums(task, kRecurrentSide), d_preactivations = task.reads(layout_.d_preactivations(site));
    if (shape.takes_gates) use_sums(task, kInputSide);  // It is empty, and no other task would finish it.
    const Handle fed = task.reads(layout_.fed(site));
    const Handle d_projected = task.reads(layout_.d_projected(site)),
                 unprojected = task.reads(layout_.unprojected(site));
    const auto runs = description_of(shape.cell).product_runs();
    task.does([=](const Frame& frame) {
      const SublayerWeights wanted = wanted_gradients(frame, site);
      if (!wanted.weight_hh && !wanted.weight_hr) return;
      const StagedWeights d = sums_of(frame, site, sums);
      for (const GateRun& run : runs) {
        if (!wanted.weight_hh) break;
        if (frame.layout.description().groups > 1) {
          add_group_products(frame, site, frame[d_preactivations], run, frame[fed], d.recurrent);
          continue;
        }
        pair_gates(
            frame, site, frame[d_preactivations], run, d.recurrent,
            [&](const Tensor& columns, const Tensor& rows) { add_product(frame, site, columns, frame[fed], rows); });
      }
      if (wanted.weight_hr) add_product(frame, site, frame[d_projected], frame[unprojected], d.projection);
    });
  }
  if (!shape.takes_gates) {
    TaskBuilder task = product_task("dU", site, gate_columns, shape.input);
    const Handle sums = use_sums(task, kInputSide), d_preactivations = task.reads(d_input_term(site));
    const Handle input = task.reads(layout_.input(site));
    task.does([=](const Frame& frame) {
      if (!wanted_gradients(frame, site).weight_ih) return;
      pair_gates(frame, site, frame[d_preactivations], input_gates(frame), sums_of(frame, site, sums).input,
                 [&](const Tensor& columns, const Tensor& rows) {
                   add_product(frame, site, columns, input_of(frame, site, input), rows);
                 });
    });
  }
}

void Unroller::sum_bias_gradients(Site site) {
  const Slab slab = layout_.d_biases(site);
  const Index partial_rows = layout_.plan(site).partial_sum_rows;
  TaskBuilder task = copy_task("db", site, partial_rows > 0 ? 0 : slab.width / 2);
  const Handle sums = sum_into(task, slab), norm_sums = task.reads(layout_.norm_sums(site));
  const Handle terms = task.reads(partial_rows > 0 ? layout_.partial_sums(site) : layout_.d_preactivations(site));
  task.does([=](const Frame& frame) {
    if (!has_vectors(wanted_gradients(frame, site))) return;
    const Tensor bias = frame[sums];
    const Tensor gradients = partial_rows > 0 ? Tensor::matrix(frame[terms].data, DType::f32, partial_rows, bias.width)
                                              : frame[terms].flat();
    const auto sum = [&](const Tensor& matrix, Index begin) {
      frame.backend.sum_columns({matrix, bias.at<float>(0, 0) + begin, adds_to_sums(frame, site)}, frame.stream);
    };
    const auto sum_gradients = [&](Index begin, Index end, Index rows) {
      if (end > begin) sum(gradients.row_range(0, rows).column_range(begin, end - begin), begin);
    };
    const Index of_norms = frame.layout.norm_sum_columns(site), end = bias.size() - of_norms;
    if (of_norms > 0) {
      const Index rows = ends_pass(frame, site) ? frame[norm_sums].size() / of_norms : 0;
      sum(Tensor::matrix(frame[norm_sums].data, DType::f32, rows, of_norms), end);
    }

    const LayerShape& own = frame.layout.plan(site).shape;
    if (!own.takes_gates || !description_of(own.cell).normalises) return sum_gradients(0, end, gradients.rows);
    // Gate inputs are not normalised. So nothing has written their gains' columns, and those sum no rows.
    const auto [first, count] = input_gain_columns(own);
    sum_gradients(0, first, gradients.rows);
    sum_gradients(first, first + count, 0);
    sum_gradients(first + count, end, gradients.rows);
  });
}

void Unroller::export_weight_gradients(int layer) {
  TaskBuilder task = copy_task("write d weights " + std::to_string(layer), {}, layout_.d_weights({layer}).width);
  std::vector<std::tuple<Site, Handle, Handle>> all_sums;
  for (const Site site : sublayers(1)) {
    if (site.layer == layer)
      all_sums.emplace_back(site, task.reads(layout_.d_weights(site)), task.reads(layout_.d_biases(site)));
  }
  const Action action = [=](const Frame& frame) {
    if (frame.backward->d_weights.empty()) return;
    const StackDescription& description = frame.layout.description();
    const bool summed = frame.steps > 0 && frame.rows > 0;
    for (const auto& [site, sums, biases] : all_sums) {
      const LayerShape& shape = frame.layout.plan(site).shape;
      SublayerWeights callers = wanted_gradients(frame, site);
      StagedWeights staged;
      if (summed && frame.layout.plan(site).joins_gradients) {
        const JointColumns columns = joint_columns(frame, site);
        unstage_joint_gradients(description, layer, columns, columns.sums(frame[sums].data), callers, frame.copies);
        if (frame.layout.joins_biases(site)) continue;
        callers.weight_ih = callers.weight_hh = {};
      } else if (summed) {
        staged = sums_of(frame, site, sums);
      }
      if (summed)
        staged.bias = Tensor::matrix(frame[biases].data, DType::f32, frame[biases].width / shape.hidden, shape.hidden);
      unstage_gradients(description, shape, layer, staged, callers, frame.copies);
    }
    frame.queue_copies();
    if (frame.backward->on_weight_gradients) frame.backward->on_weight_gradients(layer, frame.stream);
  };
  // The upper layers' gradients go out as soon as they are ready. The first layer's are the last work of the pass.
  layer == 0 ? task.copies(action) : task.does(action);
}

}  // namespace elman

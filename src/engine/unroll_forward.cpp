#include "engine/group_staging.h"
#include "engine/unroll.h"

namespace elman {
namespace {

/// Copies a direction's outputs to its columns of one of the caller's sequences, if that is wanted.
void export_direction(const Frame& frame, Site site, const Handle& output, const Tensor& sequence) {
  const Index width = frame.layout.description().output();
  if (sequence)
    frame.write_steps(frame.of_units({frame[output], sequence.column_range(site.direction * width, width)}));
}

CallersStates callers_states_of(const Frame& frame, Site site) {
  const int sublayer = frame.layout.description().sublayer_index(site.layer, site.direction);
  CallersStates states;
  for (int which = 0; which < kMostStates; ++which) {
    states.initial.at(which) = frame.forward->initial.at(which).step(sublayer).row_range(frame.first_row, frame.rows);
    states.final.at(which) = frame.forward->final.at(which).step(sublayer).row_range(frame.first_row, frame.rows);
  }
  return states;
}

/// `op` has the caller's matrices already. If they are to be saved, the recurrence copies them to `staged`.
void use_callers_weights(const Frame& frame, Site site, void* staged, LayerForwardOp& op) {
  const StackDescription& description = frame.layout.description();
  const SublayerWeights& given = frame.forward->weights[description.sublayer_index(site.layer, site.direction)];
  op.biases = {given.bias_ih, given.bias_hh, given.unit_parameters};
  if (!description.saves_weights()) return;
  const StagedWeights kept = carve_weights(frame.layout.plan(site), storage_type(description.precision), staged);
  op.weight_copies = {kept.input, kept.recurrent};
}

}  // namespace

Program Unroller::forward() && {
  begin_forward();
  import_states(Pass::forward);
  draw_keep_factors();
  pack_weights(Pass::forward);
  sweep(Pass::forward, [&](Site site, int layers) {
    for (int done = 0; done < layers; ++done, ++site.layer) advance(site, Purpose::output);
  });
  export_states(Pass::forward);
  return std::move(program_);
}

void Unroller::begin_forward() {
  TaskBuilder task = copy_task("stage weights", {}, description_.layers * layout_.weights({}).width);
  const Handle random = task.writes(layout_.drawn_random());
  std::vector<std::pair<Site, Handle>> staged;
  for (const Site site : sublayers(1)) staged.emplace_back(site, task.writes(layout_.weights(site)));
  task.copies([=](const Frame& frame) {
    const StackDescription& description = frame.layout.description();
    const StackRun& run = frame.run;
    if (run.lengths && run.status) {
      frame.backend.check_lengths({run.lengths, frame.rows, frame.steps, run.status}, frame.stream);
    }
    if (run.random && (description.dropout > 0 || description.recurrent_dropout > 0)) {
      frame.backend.draw_random(run.random, static_cast<RandomState*>(frame[random].data), frame.stream);
    }
    for (const auto& [site, weights] : staged) stage_weights(frame, site, weights);
  });
}

void Unroller::advance(Site site, Purpose purpose) {
  if (description_.takes_gates(site.layer)) {
    import_gates(site);
  } else {
    if (site.layer == 0) import_input(site);
    if (!layout_.plan(site).fuses_input) multiply_input(site);
  }
  recur_forward(site, purpose);
  if (layout_.is_top(site)) {
    if (purpose == Purpose::output) export_output(site);
  } else if (layout_.copies_input(site.layer + 1) &&
             (purpose == Purpose::output || !description_.turns_before(site.layer + 1))) {
    copy_upward(site);
  }
}

void Unroller::import_input(Site site) {
  const Slab slab = layout_.input(site);
  TaskBuilder task = staging_task("read x", site, slab.width);
  if (task.finds_written(slab)) return;
  const Handle input = task.writes(slab);
  const bool round = description_.precision == Precision::tf32;
  task.copies([=](const Frame& frame) {
    // Both directions may share this copy.
    const bool unused = frame.backward && !frame.layout.partition().checkpointed &&
                        !wanted_gradients(frame, {}).weight_ih &&
                        !wanted_gradients(frame, {0, frame.layout.description().directions() - 1}).weight_ih;
    if (unused || x_in_place(frame)) return;
    frame.read_steps({.from = frame.run.x, .to = frame[input], .round_to_tf32 = round});
  });
}

void Unroller::import_gates(Site site) {
  const Slab slab = layout_.input_term(site);
  TaskBuilder task = copy_task("read gate inputs", site, slab.width);
  const Handle term = task.writes(slab);
  task.copies([=](const Frame& frame) {
    if (gates_in_place(frame, site)) return;
    for (const CopyOp& op : gate_copies(frame.layout.description(), frame.layout.plan(site).shape,
                                        gates_of(frame, site, frame.run.x), frame[term], CopySide::from)) {
      frame.read_steps(op);
    }
  });
}

void Unroller::multiply_input(Site site) {
  const Slab slab = layout_.input_term(site);
  TaskBuilder task = product_task("U x", site, slab.width, layout_.plan(site).shape.input);
  const SublayerHandles sublayer{task.reads(layout_.weights(site))};
  const Handle input = task.reads(layout_.input(site)), term = task.writes(slab);
  const Handle product = task.writes(layout_.input_product(site));
  task.does([=](const Frame& frame) {
    frame.multiply({.a = input_of(frame, site, input),
                    .b = weights_of(frame, site, sublayer).input,
                    .transpose_b = true,
                    .c = frame[product] ? frame[product] : frame[term]});
    if (!frame[product]) return;
    NormOp norm = input_norm(frame, site, sublayer.weights, product);
    norm.terms = frame[term].flat();
    frame.backend.normalise(norm, frame.stream);
  });
}

void Unroller::recur_forward(Site site, Purpose purpose) {
  const bool again = purpose == Purpose::tape;
  TaskBuilder task = recurrence_task(again ? "FORWARD again" : "FORWARD", site);
  const SublayerHandles sublayer = use_sublayer(task, site, Pass::forward);
  const Handle input = task.reads(layout_.plan(site).fuses_input ? layout_.input(site) : layout_.input_term(site));
  const Handle state = again ? task.writes(layout_.state(site)) : task.updates(layout_.state(site));
  const Handle border = again ? task.reads(layout_.borders(site)) : task.writes(layout_.borders(site));
  if (layout_.recurrence_copies_weights(site)) task.writes(layout_.weights(site));
  TapeHandles tape{task.writes(layout_.output(site), site.direction)};
  if (description_.training && again == layout_.partition().checkpointed) {
    if (!layout_.plan(site).recalls_fed) tape.fed = task.writes(layout_.fed(site));
    tape.first_h = task.writes(layout_.first_h(site));
    tape.unprojected = task.writes(layout_.unprojected(site));
    tape.saved = task.writes(layout_.saved_values(site));
  }
  const StagedStepStates reset_states = stage_reset_states(task, site), step_states = stage_step_states(task, site);
  const FoldHandles fold{task.writes(layout_.folded_workspace(site, Pass::forward)),
                         again ? task.reads(layout_.folded_saved(site)) : task.writes(layout_.folded_saved(site))};
  task.does([=](const Frame& frame) {
    if (const Tensor kept = frame[border]) {
      const Tensor current = frame[state];
      frame.stream.copy_bytes(again ? current.data : kept.data, again ? kept.data : current.data,
                              kept.size() * size_of(kept.type));
    }
    const LayerPlan& plan = frame.layout.plan(site);
    LayerTape written = tape_of(frame, tape);
    if (const Tensor y = again ? Tensor{} : y_in_place(frame, site)) written.y = y;
    LayerForwardOp op{.timeline = timeline_of(frame, site),
                      .weights = weights_of(frame, site, sublayer),
                      .keep = keep_of(frame, sublayer),
                      .input = plan.fuses_input ? input_of(frame, site, input) : frame[input],
                      .state = state_of(frame, state),
                      .tape = written,
                      .scratch = frame[sublayer.scratch].data,
                      .reset_states = reset_states.read(frame, frame.run.reset_states),
                      .step_states = again ? StepStates{} : step_states.room(frame, frame.forward->step_states)};
    if (const Tensor gates = gates_in_place(frame, site)) op.input = gates;
    if (states_in_place(frame, site)) op.callers_states = callers_states_of(frame, site);
    if (weights_in_place(frame, site)) use_callers_weights(frame, site, frame[sublayer.weights].data, op);
    frame.queue_copies();
    const std::optional<FoldedRun> folded = folded_run_of(frame, site, fold);
    folded ? folded->forward(op, again) : frame.backend.layer_forward(plan, op, frame.stream);
    if (again) return;
    step_states.write(frame, frame.forward->step_states);
    if (site.layer < std::ssize(frame.forward->inner_y)) {
      export_direction(frame, site, tape.y, frame.forward->inner_y[site.layer]);
    }
  });
}

void Unroller::copy_upward(Site site) {
  TaskBuilder task = copy_task("pass upward", site, layout_.plan(site).shape.output);
  const Handle random = task.reads(layout_.drawn_random());
  const Handle output = task.reads(layout_.output(site), site.direction);
  const Handle input = task.writes(layout_.input({site.layer + 1, 0, site.shard}), site.direction);
  const bool round = description_.precision == Precision::tf32 && layout_.layers()[site.layer + 1].fuses_input;
  task.copies([=](const Frame& frame) {
    frame.copy_steps(frame.of_units({.from = frame[output],
                                     .to = frame[input],
                                     .dropout = output_dropout(frame, site, random),
                                     .round_to_tf32 = round}));
  });
}

void Unroller::export_output(Site site) {
  TaskBuilder task = staging_task("write y", site, description_.output());
  const Handle output = task.reads(layout_.output(site), site.direction);
  task.copies([=](const Frame& frame) {
    if (!y_in_place(frame, site)) export_direction(frame, site, output, frame.forward->y);
  });
}

}  // namespace elman

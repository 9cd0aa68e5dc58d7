#include "api/plan_support.h"

#include <algorithm>
#include <map>
#include <stdexcept>

namespace elman::test {
namespace {

std::int32_t code_of(Precision precision) {
  const std::map<Precision, int> codes{{Precision::fp32, ELMAN_FP32},
                                       {Precision::tf32, ELMAN_TF32},
                                       {Precision::bf16, ELMAN_BF16},
                                       {Precision::fp16, ELMAN_FP16}};
  return codes.at(precision);
}

elman_tensor view_of(const Tensor& t) {
  return {t.data, code_of(check::precision_of(t.type)), t.steps, t.rows, t.width, t.step_stride, t.row_stride};
}

elman_state view_of(const StackState& state) { return {view_of(state[0]), view_of(state[1])}; }

std::vector<elman_tensor> list_of(std::span<const SublayerWeights> sublayers) {
  std::vector<elman_tensor> list;
  for (const SublayerWeights& weights : sublayers) {
    for (const check::WeightMember& member : check::kWeightMembers) {
      if (weights.*member.tensor) list.push_back(view_of(weights.*member.tensor));
    }
  }
  return list;
}

testing::AssertionResult verdict(const check::Report& report, double limit) {
  return testing::AssertionResult(report.within(limit)) << describe(report);
}

/// elman.h gives no inner layer's output.
bool is_inner(const std::string& name) { return name.starts_with("y_l"); }

}  // namespace

void succeed(elman_status status) {
  if (status != ELMAN_OK) throw std::runtime_error(elman_last_error());
}

testing::AssertionResult refused(elman_status status, std::string_view words, elman_status expected) {
  const std::string_view message = elman_last_error();
  return testing::AssertionResult(status == expected && message.find(words) != std::string_view::npos)
         << "status " << status << ": " << message;
}

Held<elman_device> open_device() {
  elman_device* handle = nullptr;
  succeed(elman_device_open(device_name().c_str(), 2, &handle));
  return {handle, elman_device_destroy};
}

check::StackCase deep_case(std::uint64_t seed) {
  return {.description = {.cell = Cell::lstm,
                          .precision = device().info().default_precision,
                          .input = 5,
                          .hidden = 12,
                          .layers = 2,
                          .bidirectional = true,
                          .dropout = 0.25F},
          .options = {.streams = 4},
          .steps = 4,
          .batch = 3,
          .ragged = true,
          .seed = seed};
}

elman_stack_description description_for(const check::StackCase& stack_case) {
  const StackDescription planned = stack_case.planned();
  const CellDescription& cell = description_of(planned.cell);
  const auto named = std::ranges::find(named_cells(), cell.users_name(), [](Cell each) { return name_of(each); });
  return {.size = sizeof(elman_stack_description),
          .cell = ELMAN_TANH + static_cast<int>(*named),
          .precision = code_of(planned.precision),
          .input = planned.input,
          .hidden = planned.hidden,
          .projection = planned.projection,
          .max_steps = planned.max_steps,
          .max_batch = planned.max_batch,
          .layers = planned.layers,
          .bidirectional = planned.bidirectional,
          .no_bias = !planned.bias,
          .training = planned.training,
          .dropout = planned.dropout,
          .recurrent_dropout = planned.recurrent_dropout,
          .streams = stack_case.options.streams,
          .groups = planned.groups,
          .gate_inputs = planned.gate_inputs,
          .layer_norm = cell.normalises,
          .cell_clip = planned.cell_clip};
}

Held<elman_stack> create_stack(elman_device* handle, const elman_stack_description& description) {
  elman_stack* stack = nullptr;
  succeed(elman_stack_create(handle, &description, &stack));
  return {stack, elman_stack_destroy};
}

StackCall::StackCall(const check::StackCase& stack_case, const elman_stack* stack, Stream& stream)
    : case_(stack_case),
      data_(make_data(case_)),
      unused_(device(), case_.planned(), {.streams = 1}),
      workspace_(device(), static_cast<Index>(elman_stack_workspace_bytes(stack))),
      saved_(device(), static_cast<Index>(elman_stack_saved_bytes(stack))),
      runner_(device(), stream, unused_, case_, data_),
      weights_(list_of(runner_.forward.weights)),
      d_weights_(list_of(runner_.backward.d_weights)),
      run{.size = sizeof(run),
          .x = view_of(runner_.run.x),
          .lengths = runner_.run.lengths,
          .resets = runner_.run.resets,
          .random = reinterpret_cast<std::uint64_t*>(runner_.run.random),
          .saved = saved_.data(),
          .saved_bytes = elman_stack_saved_bytes(stack),
          .workspace = workspace_.data(),
          .workspace_bytes = elman_stack_workspace_bytes(stack),
          .status = runner_.run.status,
          .weights = weights_.data(),
          .weight_count = weights_.size(),
          .initial = view_of(runner_.forward.initial),
          .y = view_of(runner_.forward.y),
          .final = view_of(runner_.forward.final)},
      gradients{.size = sizeof(gradients),
                .d_y = view_of(runner_.backward.d_y),
                .d_final = view_of(runner_.backward.d_final),
                .d_x = view_of(runner_.backward.d_x),
                .d_initial = view_of(runner_.backward.d_initial),
                .d_weights = d_weights_.data(),
                .d_weight_count = d_weights_.size()} {
  workspace_.poison(stream);
  saved_.poison(stream);
}

void StackCall::pass_states_as_lists() {
  const auto list = [this](const StackState& state, elman_state& pair) {
    pair = {};
    auto& views = state_lists_.emplace_back();
    for (std::size_t which = 0; which < views.size(); ++which) views.at(which) = view_of(state.at(which));
    return views.data();
  };
  run.state_count = gradients.state_count = description_of(case_.description.cell).states.size();
  run.initial_states = list(runner_.forward.initial, run.initial);
  run.final_states = list(runner_.forward.final, run.final);
  gradients.d_final_states = list(runner_.backward.d_final, gradients.d_final);
  gradients.d_initial_states = list(runner_.backward.d_initial, gradients.d_initial);
}

void StackCall::queue(elman_stack* stack, Stream& stream) {
  succeed(elman_stack_forward(stack, &run, handle_of(stream)));
  if (!case_.description.training) return;
  workspace_.poison(stream);
  succeed(elman_stack_backward(stack, &run, &gradients, handle_of(stream)));
}

check::Results StackCall::results() const {
  check::Results results = runner_.results();
  std::erase_if(results, [](const auto& entry) { return is_inner(entry.first); });
  return results;
}

testing::AssertionResult StackCall::right() const {
  check::Report report = judge(case_, data_, runner_.results());
  std::erase_if(report.deviations, [](const check::Deviation& deviation) { return is_inner(deviation.name); });
  return verdict(report, case_.tolerance()) << describe(case_);
}

testing::AssertionResult loss_is_right(elman_device* handle, const check::LossCase& loss_case,
                                       const reference::LossInput& data, Stream& stream, const LossCall& call) {
  const auto caller = [&](const LossPlan& plan, const LossOp& op) {
    const elman_loss_description description{sizeof(description), code_of(plan.shape.precision), plan.shape.rows,
                                             plan.shape.width, plan.shape.classes};
    elman_loss* made = nullptr;
    succeed(elman_loss_create(handle, &description, &made));
    const Held<elman_loss> loss(made, elman_loss_destroy);
    const check::Scratch workspace(device(), static_cast<Index>(elman_loss_workspace_bytes(made)));
    workspace.poison(stream);
    const bool own_index = op.ignored_target != kIgnoredTarget;
    elman_loss_run run{.size = sizeof(run),
                       .hidden = view_of(op.hidden),
                       .weight = view_of(op.weight),
                       .bias = op.bias,
                       .targets = op.targets,
                       .row_weights = op.row_weights,
                       .has_ignore_index = own_index,
                       .ignore_index = own_index ? op.ignored_target : 0,
                       .label_smoothing = op.smoothing,
                       .reduction = op.reduction == Reduction::sum ? ELMAN_SUM : ELMAN_MEAN,
                       .gradient_scale = op.gradient_scale,
                       .totals = reinterpret_cast<elman_loss_totals*>(op.totals),
                       .row_losses = op.row_losses,
                       .predictions = op.predictions,
                       .d_hidden = view_of(op.d_hidden),
                       .d_weight = view_of(op.d_weight),
                       .d_bias = op.d_bias,
                       .status = op.status,
                       .workspace = workspace.data(),
                       .workspace_bytes = elman_loss_workspace_bytes(made)};
    call ? call(made, run) : succeed(elman_loss_compute(made, &run, handle_of(stream)));
    stream.synchronize();
  };
  return verdict(judge(loss_case, data, run_loss(device(), stream, loss_case, data, caller)),
                 tolerance(loss_case.shape.precision))
         << describe(loss_case);
}

}  // namespace elman::test

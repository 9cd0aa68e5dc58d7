#include "engine/stack.h"

#include <algorithm>
#include <utility>

#include "engine/checks.h"
#include "engine/plan.h"
#include "engine/schedule/executor.h"
#include "engine/staging.h"

namespace elman {
namespace {

/// The run with 32-bit lengths, which are made at `place`.
StackRun with_narrow_lengths(Backend& backend, StackRun run, std::int32_t* place, Stream& caller) {
  if (!run.wide_lengths) return run;
  run.lengths = place;
  backend.check_lengths({.rows = run.x.rows,
                         .steps = run.x.steps,
                         .status = std::exchange(run.status, nullptr),
                         .wide_lengths = run.wide_lengths,
                         .narrowed = place},
                        caller);
  return run;
}

void queue_pass(const StackPlan& plan, Backend& backend, const StackRun& given, const StackForward* forward,
                const StackBackward* backward, Executor& executor, Stream& caller) {
  check_call(plan, {backend, given, {}, forward, backward});
  // The lengths are made ready on the caller's stream, ahead of every task.
  auto* table = static_cast<std::int32_t*>(given.workspace) + plan.lengths_offset() / Index{sizeof(std::int32_t)};
  StackRun run = with_narrow_lengths(backend, given, table, caller);
  const RaggedBatch ragged = arrange(run, plan.layout().partition(), table, backend, caller);
  if (ragged.lengths) {
    run.lengths = ragged.lengths;
    run.status = nullptr;  // They have been checked.
  }
  const Call call{backend, run, ragged, forward, backward};
  const Program& program = plan.program(forward ? Pass::forward : Pass::backward);
  executor.run(program.schedule, caller,
               [&](int task, Stream& stream) { return program.queue(task, call, plan.layout(), stream); });
}

}  // namespace

std::array<WeightShape, 6> weight_shapes(const StackDescription& description, int layer) {
  const CellDescription& cell = description_of(description.cell);
  const Index gate_rows = cell.gates * description.hidden, biases = description.bias ? gate_rows : 0;
  const bool has_u = !description.takes_gates(layer);
  return {
      {{"weight_ih", &SublayerWeights::weight_ih, gate_rows, has_u ? description.layer_input(layer) : 0, true},
       {"weight_hh", &SublayerWeights::weight_hh, gate_rows, description.output() / description.groups, true},
       {"bias_ih", &SublayerWeights::bias_ih, 1, has_u ? biases : 0, false},
       {"bias_hh", &SublayerWeights::bias_hh, 1, biases, false},
       {"weight_hr", &SublayerWeights::weight_hr, description.projection, description.hidden, true},
       {"unit_parameters", &SublayerWeights::unit_parameters, 1, cell.unit_parameters * description.hidden, false}}};
}

StackOptions with_chosen_kernel(Backend& backend, const StackDescription& description, StackOptions options) {
  const auto choose = std::exchange(options.choose_kernel, nullptr);
  if (choose && backend.info().gpu && options.kernel == Kernel::automatic) {
    options.kernel = choose(backend, description, options);
  }
  return options;
}

Stack::Stack(Backend& backend, const StackDescription& description, const StackOptions& options,
             std::shared_ptr<Executor> executor)
    : backend_(backend),
      plan_(std::make_unique<StackPlan>(
          StackPlan::make(backend, description, with_chosen_kernel(backend, description, options)))),
      executor_(executor ? std::move(executor) : std::make_shared<Executor>()) {
  for (const Pass pass : {Pass::forward, Pass::backward}) executor_->prepare(backend, plan_->program(pass).schedule);
}

Stack::~Stack() = default;

Index Stack::workspace_bytes() const { return plan_->workspace_bytes(); }
Index Stack::saved_bytes() const { return plan_->saved_bytes(); }
const StackDescription& Stack::description() const { return plan_->layout().description(); }
const std::vector<LayerPlan>& Stack::layers() const { return plan_->layout().layers(); }
bool Stack::folds() const { return plan_->layout().folds(); }

void Stack::forward(const StackRun& run, const StackForward& arguments, Stream& stream) {
  const std::pair memory{run.workspace, run.saved};
  StackForward checked = arguments;
  // Forgotten first, since a call that throws may have staged only some of them.
  if (std::exchange(staged_in_, std::nullopt) != memory) checked.weights_unchanged = false;
  if (!std::ranges::equal(staged_from_, arguments.weights, are_laid_out_alike)) {
    checked.weights_unchanged = false;
    staged_from_.assign(arguments.weights.begin(), arguments.weights.end());
  }
  queue_pass(*plan_, backend_, run, &checked, nullptr, *executor_, stream);
  staged_in_ = memory;
}

void Stack::backward(const StackRun& run, const StackBackward& arguments, Stream& stream) {
  if (description().backward_takes_weights) staged_in_.reset();  // They lay in the workspace.
  queue_pass(*plan_, backend_, run, nullptr, &arguments, *executor_, stream);
}

}  // namespace elman

#include "engine/stack.h"

#include <algorithm>
#include <limits>

#include "api/device.h"
#include "engine/checks.h"
#include "engine/plan.h"
#include "tune/kernel_cache.h"

struct elman_stack {
  std::shared_ptr<elman::api::Device> device;
  std::unique_ptr<elman::Stack> stack;
  std::string description;
};

namespace elman::api {
namespace {

static_assert(std::uint32_t{ELMAN_BAD_LENGTH} == kBadLength && sizeof(RandomState) == 2 * sizeof(std::uint64_t));
static_assert(sizeof(TimeRecord) == sizeof(elman_time_record) &&
              offsetof(TimeRecord, pause) == offsetof(elman_time_record, pause) &&
              int{TimeRecord::kParallel} == ELMAN_IN_PARALLEL && int{TimeRecord::kNotTried} == ELMAN_NOT_TRIED);

using Viewer = Tensor (*)(const elman_tensor&, std::string_view);

StackDescription stack_described_by(const elman_stack_description& asked) {
  constexpr double kLargestFloat = std::numeric_limits<float>::max(), kLeastFloat = std::numeric_limits<float>::min();
  require(asked.cell_clip >= 0, "cell_clip is {}, and must be positive, or zero for none", asked.cell_clip);
  const double clip = asked.cell_clip > 0 ? std::clamp(asked.cell_clip, kLeastFloat, kLargestFloat) : 0;
  StackDescription stack{.cell = form_of(cell_of(asked.cell), asked.layer_norm != 0, clip > 0),
                         .precision = precision_of(asked.precision),
                         .input = asked.input,
                         .hidden = asked.hidden,
                         .projection = asked.projection,
                         .layers = asked.layers == 0 ? 1 : asked.layers,
                         .bidirectional = asked.bidirectional != 0,
                         .bias = asked.no_bias == 0,
                         .dropout = asked.dropout,
                         .recurrent_dropout = asked.recurrent_dropout,
                         .max_steps = asked.max_steps,
                         .max_batch = asked.max_batch,
                         .training = asked.training != 0,
                         .takes_reset_states = asked.takes_reset_states != 0,
                         .gives_step_states = asked.gives_step_states != 0,
                         .backward_takes_weights = asked.backward_takes_weights != 0,
                         .fp32_weights = asked.fp32_weights != 0,
                         .max_real_steps = asked.max_real_steps,
                         .groups = asked.groups == 0 ? 1 : asked.groups,
                         .gate_inputs = asked.gate_inputs != 0,
                         .cell_clip = static_cast<float>(clip)};
  if (asked.reverse) {
    check_description(stack, {});  // Before so many are read.
    stack.reversed.assign(asked.reverse, asked.reverse + stack.layers);
  }
  return stack;
}

StackOptions options_of(const elman_stack_description& asked) {
  constexpr std::array kKernels{Kernel::automatic, Kernel::block, Kernel::cluster,
                                Kernel::grid,      Kernel::step,  Kernel::automatic};
  require_within("the kernel", asked.kernel, 0, ELMAN_KERNEL_TUNE);
  return {.kernel = kKernels[asked.kernel],
          .streams = asked.streams,
          .memory_budget = asked.memory_budget,
          .parallel_time = asked.parallel_time != 0};
}

/// Tuning runs a batch with no padding.
StackDescription as_timed(StackDescription stack) {
  stack.max_real_steps = 0;
  return stack;
}

std::string describe(const Stack& stack) {
  std::string text;
  if (const Partition& partition = stack.plan().layout().partition(); partition.is_compact()) {
    text = fmt::format("finished rows are left out: room for {} steps times rows\n", partition.positions);
  }
  for (int layer = 0; const LayerPlan& plan : stack.layers()) {
    text += fmt::format("layer {}: {}\n", layer++, plan.summary);
    for (const std::string& reason : plan.reasons) text += fmt::format("  {}\n", reason);
  }
  return text;
}

/// Sorts a list in PyTorch's order into sublayers.
std::vector<SublayerWeights> sublayers_of(const StackDescription& stack, std::span<const elman_tensor> tensors,
                                          std::string_view name, Viewer view) {
  const auto first = weight_shapes(stack, 0), upper = stack.layers > 1 ? weight_shapes(stack, 1) : first;
  const auto each = std::ranges::count_if(upper, &WeightShape::exists);
  const auto lacking = each - std::ranges::count_if(first, &WeightShape::exists);
  const Index count = stack.sublayers() * each - stack.directions() * lacking;
  require(std::ssize(tensors) == count, "{} has {} tensors, and must have {}: {} for each layer and direction{}", name,
          tensors.size(), count, each, lacking > 0 ? ", but none for the first layer's input" : "");
  std::vector<SublayerWeights> sublayers(stack.sublayers());
  auto next = tensors.begin();
  for (int sublayer = 0; sublayer < stack.sublayers(); ++sublayer) {
    for (const WeightShape& shape : sublayer < stack.directions() ? first : upper) {
      if (shape.exists()) sublayers[sublayer].*shape.member = view(*next++, name);
    }
  }
  return sublayers;
}

/// A list of all the cell's states, or null for none.
StackState state_of(const Stack& stack, const elman_tensor* list, std::size_t count, std::string_view name,
                    Viewer view) {
  if (!list) return {};
  const CellDescription& cell = description_of(stack.description().cell);
  require(count == cell.states.size(), "state_count is {}, and must be {} for a {} cell", count, cell.states.size(),
          cell.users_name());
  StackState state;
  for (std::size_t which = 0; which < count; ++which) state.at(which) = view(list[which], name);
  return state;
}

/// The caller gives either the pair of h and c, or a list.
StackState state_of(const Stack& stack, const elman_state& pair, const elman_tensor* list, std::size_t count,
                    std::string_view name, Viewer view) {
  if (!list) return {view(pair.h, name), view(pair.c, name)};
  require(!pair.h.data && !pair.c.data, "both {0} and {0}_states were given; give one of them", name);
  return state_of(stack, list, count, name, view);
}

/// Calls `pass` with what both passes take.
template <class Pass>
void run_pass(const elman_stack& plan, const elman_stack_run& run, void* stream, const Pass& pass) {
  const auto saved_bytes = static_cast<std::size_t>(plan.stack->saved_bytes());
  require(run.saved_bytes >= saved_bytes, "saved_bytes is {}, and the plan needs {}", run.saved_bytes, saved_bytes);
  const StackRun common{
      .x = input_of(run.x, "x"),
      .lengths = run.lengths,
      .wide_lengths = run.wide_lengths,
      .resets = run.resets,
      .reset_states = state_of(*plan.stack, run.reset_states, run.state_count, "reset_states", input_of),
      .random = reinterpret_cast<RandomState*>(run.random),
      .status = run.status,
      .workspace = run.workspace,
      .saved = run.saved,
      .host_lengths = run.host_lengths,
      .packed = run.packed != 0,
      .time_records = reinterpret_cast<TimeRecord*>(run.time_records)};
  plan.device->run(stream, {run.workspace, run.workspace_bytes, plan.stack->workspace_bytes()},
                   [&](Stream& queue) { pass(common, queue); });
}

std::vector<SublayerWeights> weights_of(const elman_stack& plan, const elman_stack_run& run) {
  return sublayers_of(plan.stack->description(), given_array(run.weights, run.weight_count, "weights"), "weights",
                      input_of);
}

void forward(const elman_stack& plan, const elman_stack_run& run, void* stream) {
  const std::vector<SublayerWeights> weights = weights_of(plan, run);
  const StackForward arguments{
      .weights = weights,
      .initial = state_of(*plan.stack, run.initial, run.initial_states, run.state_count, "initial", input_of),
      .y = output_of(run.y, "y"),
      .final = state_of(*plan.stack, run.final, run.final_states, run.state_count, "final", output_of),
      .weights_unchanged = run.weights_unchanged != 0,
      .step_states = state_of(*plan.stack, run.step_states, run.state_count, "step_states", output_of)};
  run_pass(plan, run, stream,
           [&](const StackRun& common, Stream& queue) { plan.stack->forward(common, arguments, queue); });
}

void backward(const elman_stack& plan, const elman_stack_run& run, const elman_stack_gradients& gradients,
              void* stream) {
  // Unless they are asked for, the run's weights may be stale pointers.
  std::vector<SublayerWeights> weights, d_weights;
  if (plan.stack->description().backward_takes_weights) weights = weights_of(plan, run);
  if (const auto wanted = given_array(gradients.d_weights, gradients.d_weight_count, "d_weights"); !wanted.empty()) {
    d_weights = sublayers_of(plan.stack->description(), wanted, "d_weights", output_of);
  }
  const StackBackward arguments{
      .d_y = input_of(gradients.d_y, "d_y"),
      .d_final = state_of(*plan.stack, gradients.d_final, gradients.d_final_states, gradients.state_count, "d_final",
                          input_of),
      .d_x = output_of(gradients.d_x, "d_x"),
      .d_initial = state_of(*plan.stack, gradients.d_initial, gradients.d_initial_states, gradients.state_count,
                            "d_initial", output_of),
      .d_weights = d_weights,
      .d_step_states = state_of(*plan.stack, gradients.d_step_states, gradients.state_count, "d_step_states", input_of),
      .d_reset_states =
          state_of(*plan.stack, gradients.d_reset_states, gradients.state_count, "d_reset_states", output_of),
      .weights = weights};
  run_pass(plan, run, stream,
           [&](const StackRun& common, Stream& queue) { plan.stack->backward(common, arguments, queue); });
}

}  // namespace
}  // namespace elman::api

using namespace elman::api;

elman_status elman_stack_create(elman_device* device, const elman_stack_description* description, elman_stack** stack) {
  return create(stack, [&] {
    const elman_stack_description asked = read(description, "the description");
    auto made = std::make_unique<elman_stack>();
    made->device = given(device, "the device").shared;
    const elman::StackDescription planned = stack_described_by(asked);
    elman::StackOptions options = options_of(asked);
    elman::Backend& backend = made->device->backend();
    made->device->plan([&] {
      if (asked.kernel == ELMAN_KERNEL_TUNE && backend.info().gpu) {
        const elman::KernelChoice choice =
            choose_by_timing(backend, as_timed(planned), options, elman::default_kernel_cache());
        options.kernel = choice.kernel;
        made->description = fmt::format("tuning: {}\n", describe(choice));
      }
      made->stack = std::make_unique<elman::Stack>(backend, planned, options, made->device->executor());
    });
    made->description += describe(*made->stack);
    return made;
  });
}

void elman_stack_destroy(elman_stack* stack) { delete stack; }

size_t elman_stack_workspace_bytes(const elman_stack* stack) {
  return stack ? stack->device->workspace_bytes(stack->stack->workspace_bytes()) : 0;
}

size_t elman_stack_saved_bytes(const elman_stack* stack) { return stack ? stack->stack->saved_bytes() : 0; }

const char* elman_stack_describe(const elman_stack* stack) { return stack ? stack->description.c_str() : ""; }

elman_status elman_stack_forward(elman_stack* stack, const elman_stack_run* run, void* stream) {
  return guarded([&] { forward(given(stack, "the stack"), read(run, "the run"), stream); });
}

elman_status elman_stack_backward(elman_stack* stack, const elman_stack_run* run,
                                  const elman_stack_gradients* gradients, void* stream) {
  return guarded(
      [&] { backward(given(stack, "the stack"), read(run, "the run"), read(gradients, "the gradients"), stream); });
}

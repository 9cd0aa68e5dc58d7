#include "engine/describe_plan.h"

#include <fmt/core.h>

#include "engine/schedule/describe.h"

namespace elman {
namespace {

std::vector<std::pair<std::string_view, const Program*>> passes_of(const StackPlan& plan) {
  if (!plan.layout().description().training) return {{"forward", &plan.program(Pass::forward)}};
  return {{"forward", &plan.program(Pass::forward)}, {"backward", &plan.program(Pass::backward)}};
}

std::string describe_directions(const StackDescription& stack) {
  if (stack.bidirectional) return " in both directions";
  std::string arrows;
  for (const bool reverse : stack.reversed) arrows += reverse ? '<' : '>';
  return arrows.empty() ? "" : " in the directions " + arrows;
}

/// All layers above the first have one plan.
std::string describe_kernels(const std::vector<LayerPlan>& layers) {
  std::string text;
  for (std::size_t layer = 0; layer < lesser<std::size_t>(layers.size(), 2); ++layer) {
    const bool several = layer == 1 && layers.size() > 2;
    text += fmt::format("  {} on {}\n",
                        several ? fmt::format("layers 1 to {}", layers.size() - 1) : fmt::format("layer {}", layer),
                        layers[layer].summary);
    for (const std::string& reason : layers[layer].reasons) text += fmt::format("    {}\n", reason);
  }
  return text;
}

}  // namespace

std::string describe_as_text(const StackPlan& plan) {
  const StackDescription& stack = plan.layout().description();
  const Partition& partition = plan.layout().partition();
  std::string text = fmt::format(
      "{} in {}, I={} H={}{} L={}{}, T={} B={}, for {}\n\n", name_of(stack.cell), name_of(stack.precision), stack.input,
      stack.hidden, stack.groups > 1 ? fmt::format(" in {} groups", stack.groups) : "", stack.layers,
      describe_directions(stack), stack.max_steps, stack.max_batch, stack.training ? "training" : "inference");
  text += fmt::format("Partition\n  shards: {}, of {} rows\n  chunks: {}, of {} steps{}\n\n", partition.shards,
                      partition.shard_rows, partition.chunks, partition.chunk_steps,
                      partition.checkpointed ? ", each computed again going backward" : "");
  text += fmt::format("Kernels\n{}\n", describe_kernels(plan.layout().layers()));
  text += fmt::format("Memory\n  workspace: {}\n  saved for backward: {}\n  in all: {}\n",
                      describe_bytes(plan.workspace_bytes()), describe_bytes(plan.saved_bytes()),
                      describe_bytes(plan.total_bytes()));
  for (const auto& [name, program] : passes_of(plan)) {
    text += fmt::format("\nThe {} pass: estimated start, SMs held, task, and what it awaits from other streams\n{}",
                        name, describe_as_text(program->graph, program->schedule));
  }
  return text;
}

std::string describe_as_graphviz(const StackPlan& plan, std::string_view name) {
  std::string text;
  for (const auto& [pass, program] : passes_of(plan)) {
    text += describe_as_graphviz(program->graph, program->schedule, fmt::format("{}_{}", name, pass));
  }
  return text;
}

}  // namespace elman

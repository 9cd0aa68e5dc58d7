#include <fmt/format.h>

#include <ostream>

#include "backend/planner/layer_planner.h"
#include "base/fail.h"
#include "cli/program.h"
#include "engine/describe_plan.h"
#include "formats/model_file.h"
#include "model/encoder_decoder.h"
#include "train/run/device_options.h"

namespace elman::cli {
namespace {

constexpr std::string_view kAssumedGpu = "h100";

struct Arguments {
  std::string model;
  std::optional<Cell> cell;
  std::optional<Index> hidden, embed, heads;
  std::optional<int> layers;
  std::optional<float> dropout;
  bool bidirectional = false, layer_norm = false;
  Index batch = 32, steps = 64;
  bool inference = false;
  bool graphviz = false;
  std::string gpu;
  DeviceOptions device;
};

/// What is planned for: a device that is here, or the description of one.
struct Target {
  std::shared_ptr<Planner> planner;
  Backend* backend = nullptr;
};

Target target_of(const Arguments& arguments, const Console& console) {
  const bool automatic = arguments.device.kind == DeviceOptions::Kind::automatic;
  if (!arguments.gpu.empty()) {
    require(automatic, "--gpu describes a GPU and --device opens one; give only one of them");
    return {make_gpu_planner(known_gpu(arguments.gpu))};
  }
  OpenDevice device = open_device(arguments.device);
  if (automatic && !device.backend->info().gpu) {
    console.note(fmt::format("no GPU here, so planning for --gpu {}; --device cpu plans for the CPU", kAssumedGpu));
    return {make_gpu_planner(known_gpu(kAssumedGpu))};
  }
  Backend* backend = device.backend.get();
  return {std::move(device.backend), backend};
}

/// A model file's, with whatever the flags change.
ModelDescription model_of(const Arguments& arguments) {
  ModelDescription model{.cell = Cell::lstm, .input = 64, .hidden = 256};
  if (!arguments.model.empty()) model = load_model(arguments.model).description;
  if (model.architecture == Architecture::output_recurrence) {
    fail(Error::Kind::unsupported, "{} has output recurrence, and so no recurrent layer to plan", arguments.model);
  }
  model.cell = arguments.cell.value_or(model.cell);
  model.hidden = arguments.hidden.value_or(model.hidden);
  model.input = arguments.embed.value_or(model.input);
  model.layers = arguments.layers.value_or(model.layers);
  model.dropout = arguments.dropout.value_or(model.dropout);
  model.heads = arguments.heads.value_or(model.heads);
  model.bidirectional |= arguments.bidirectional;
  model.layer_norm |= arguments.layer_norm;
  validate_cell(model);
  return model;
}

void run_plan(const Arguments& arguments, const Console& console) {
  const ModelDescription model = model_of(arguments);
  const Target target = target_of(arguments, console);
  require(target.backend || !arguments.device.stack.choose_kernel,
          "--tune times kernels, so it needs a GPU that is here");
  const DeviceInfo& device = target.planner->info();

  std::vector<Recurrence::Shape> shapes{{"rnn", model.input, model.bidirectional, arguments.steps}};
  if (model.architecture == Architecture::encoder_decoder) {
    shapes.front().name = "encoder.rnn";
    shapes.push_back(decoder_shape(model, arguments.steps));
  }
  const NetworkOptions options{.precision = arguments.device.precision_on(device),
                               .stack = arguments.device.stack,
                               .largest = {.rows = arguments.batch}};
  std::string text;
  for (const Recurrence::Shape& shape : shapes) {
    const StackDescription stack = describe_stack(model, options, shape, !arguments.inference);
    StackOptions chosen = stack_options(model, options);
    if (target.backend) chosen = with_chosen_kernel(*target.backend, stack, chosen);
    const StackPlan plan = StackPlan::make(*target.planner, stack, chosen);
    text += arguments.graphviz ? describe_as_graphviz(plan, shape.name.substr(0, shape.name.find('.')))
                               : fmt::format("\n{}: {}", shape.name, describe_as_text(plan));
  }
  console.out << (arguments.graphviz
                      ? fmt::format("digraph plan {{\n  newrank=true;\n  node [shape=box];\n{}}}\n", text)
                      : fmt::format("For {}. Times are the planner's estimates, not measurements.\n{}",
                                    device.description, text));
}

}  // namespace

Command plan_command() {
  const auto arguments = std::make_shared<Arguments>();
  Command command{"plan", "Show the kernels, memory and streams that the recurrent layers would use; needs no GPU",
                  [arguments](const Console& console) { run_plan(*arguments, console); }};
  command.add_path("MODEL", "FILE", "Optional: takes the sizes from a file that `elman train` wrote", arguments->model);
  command.add_choice("cell", "By default lstm", arguments->cell, named_cells());
  command.add_integer("hidden", "By default 256", arguments->hidden, 1, kLargestWidth);
  command.add_integer("embed", "The first layer's input width; by default 64", arguments->embed, 1, kLargestWidth);
  command.add_integer("layers", "By default 1", arguments->layers, 1, kMostLayers);
  command.add_integer("heads", "Recurrences that share a layer's units; by default 1", arguments->heads, 1,
                      kLargestWidth);
  command.add_flag("layer_norm", "For an lstm or gru", arguments->layer_norm);
  command.add_flag("bidirectional", "Both directions", arguments->bidirectional);
  command.add_real("dropout", "Between layers", arguments->dropout, 0, 1);
  command.add_integer("batch", "By default 32", arguments->batch, 1, Index{1} << 20);
  command.add_integer("seq_len", "By default 64", arguments->steps, 1, Index{1} << 20);
  command.add_flag("inference", "Plan a forward pass that saves nothing", arguments->inference);
  command.add_named<bool>("format", "dot is the task graph for Graphviz", arguments->graphviz,
                          {{"text", false}, {"dot", true}});
  add_device_options(command, arguments->device);
  command.add_text("gpu", fmt::format("{}", fmt::join(known_gpu_names(), "|")), "Plan for a GPU that need not be here",
                   arguments->gpu);
  add_plan_options(command, arguments->device);
  return command;
}

}  // namespace elman::cli

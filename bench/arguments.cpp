#include "arguments.h"

#include <CLI/CLI.hpp>

#include "core/cell_list.h"
#include "core/gpu_kernels.h"
#include "suites.h"

namespace elman::bench {
namespace {

template <class Values>
std::vector<std::string> names_of(const Values& values) {
  std::vector<std::string> names;
  for (const auto value : values) names.emplace_back(word_for(value));
  return names;
}

/// In the order of the names, each once. "all" stands for every value.
template <class Values>
auto values_named(const Values& values, const std::vector<std::string>& names) {
  std::vector<typename Values::value_type> chosen;
  for (const std::string& name : names) {
    for (const auto value : values) {
      if ((name == "all" || name == word_for(value)) && std::ranges::count(chosen, value) == 0) chosen.push_back(value);
    }
  }
  return chosen;
}

void add_list(CLI::App& app, const std::string& flag, std::vector<std::string>& list,
              const std::vector<std::string>& allowed, const std::string& help) {
  app.add_option(flag, list, help)->delimiter(',')->check(CLI::IsMember(allowed))->capture_default_str();
}

void add_shape_flags(CLI::App& app, StackShape& shape, Index& classes, std::string& cell) {
  const CLI::Range size(1, 1 << 20);
  const std::string group = "One shape";
  CLI::Option* hidden = app.add_option("--hidden", shape.hidden, "H")->check(size)->group(group);
  for (CLI::Option* option :
       {app.add_option("--cell", cell)->check(CLI::IsMember(names_of(kCells)))->capture_default_str(),
        app.add_option("--batch", shape.batch, "B")->check(size)->capture_default_str(),
        app.add_option("--seq-len", shape.steps, "T")->check(size)->capture_default_str(),
        app.add_option("--input", shape.input, "The input's width, if it is not H")->check(size),
        app.add_option("--layers", shape.layers)->check(CLI::Range(1, 64)),
        app.add_option("--groups", shape.groups, "N recurrences that share H, as heads do")->check(size),
        app.add_flag("--alone", shape.alone, "The recurrence alone: the input is U x + b"),
        app.add_option("--classes", classes, "Times the loss head on B T rows of width H instead")->check(size),
        app.add_flag("--bidirectional", shape.bidirectional),
        app.add_flag("--ragged", shape.ragged, "Lengths uniform in 1..T"),
        app.add_flag("--resets", shape.resets, "The state is zeroed at 3% of the positions")}) {
    option->needs(hidden)->group(group);
  }
}

}  // namespace

std::variant<Arguments, int> parse_arguments(int count, const char* const* words) {
  Arguments arguments;
  Settings& settings = arguments.settings;
  std::vector<Kernel> all_kernels{Kernel::automatic};
  all_kernels.insert(all_kernels.end(), kGpuKernels.begin(), kGpuKernels.end());
  std::vector<std::string> precisions = names_of(settings.precisions), kernels = names_of(settings.kernels);
  std::vector<std::string> kernel_names = names_of(all_kernels);
  kernel_names.emplace_back("all");
  std::string cell = "lstm";

  CLI::App app("Checks and times elman beside cuDNN and the float64 reference. Lists take commas.", "elman-bench");
  add_list(app, "--suite", arguments.suites, suite_names(), "By default, the quick ones for each device");
  app.add_flag("--full", settings.full, "The suites' long lists of shapes");
  app.add_option("--filter", arguments.filters, "Only shapes whose name contains this; may be repeated");
  app.add_flag("--list", arguments.list, "Names the rows without running them");
  app.add_option("--device", arguments.device, "auto is the GPU if there is one; all adds the CPU to it")
      ->check(CLI::IsMember({"auto", "all", "cuda", "cpu"}))
      ->capture_default_str();
  app.add_option("--threads", arguments.threads, "On the CPU; by default, one for each core")
      ->check(CLI::Range(1, 1024));
  app.add_flag("--cpu-time", arguments.cpu_time, "On one busy core: count CPU time, not the time that passes");
  add_list(app, "--contender", settings.contenders, Settings{}.contenders, "Who runs");
  add_list(app, "--pass", settings.passes, Settings{}.passes, "train is forward and backward");
  add_list(app, "--precision", precisions, names_of(kPrecisions), "On a GPU; ratios use elman's first 16-bit type");
  add_list(app, "--kernel", kernels, kernel_names, "elman's; ratios use the first");
  add_list(app, "--algorithm", settings.algorithms, Settings{}.algorithms, "cuDNN's; dynamic compiles for each shape");
  add_list(app, "--launch", settings.launches, Settings{}.launches, "On a GPU");
  app.add_option("--milliseconds", settings.milliseconds, "To time each contender for; 8 on a GPU, 300 on the CPU")
      ->check(CLI::Range(0.001, 1e6));
  app.add_option("--out", arguments.out, "A folder for the JSON, the Markdown and the charts");
  app.add_option("--record", arguments.record, "A file to add a line of JSON to for each row, as gpu-check does");
  app.add_flag("--identify", arguments.identify, "Prints the line that describes the device in a record, and no more");
  app.add_flag("--rehearse", settings.rehearsal, "A few tiny shapes of each suite; no timing of these counts");
  app.add_flag("--verbose", arguments.verbose, "A line for each contender");
  add_shape_flags(app, arguments.shape, arguments.classes, cell);
  try {
    app.parse(count, words);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  settings.precisions = values_named(kPrecisions, precisions);
  settings.kernels = values_named(all_kernels, kernels);
  arguments.shape.cell = values_named(kCells, {cell}).front();
  return arguments;
}

}  // namespace elman::bench

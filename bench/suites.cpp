#include "suites.h"

#include <sstream>

#include "base/random.h"
#include "layer_workload.h"
#include "loss_workload.h"
#include "stack_workload.h"
#include "step_workload.h"
#include "workloads_table.h"

namespace elman::bench {
namespace {

using enum Cell;
using Shapes = std::vector<StackShape>;
using Sizes = std::vector<Index>;

/// Every combination of the four, with the rest as in `like`.
Shapes grid(const std::vector<Cell>& cells, const Sizes& widths, const Sizes& batches, const Sizes& steps,
            StackShape like = {}) {
  Shapes shapes;
  for (const Cell cell : cells) {
    for (const Index hidden : widths) {
      for (const Index batch : batches) {
        for (const Index count : steps) {
          like.cell = cell;
          like.hidden = hidden;
          like.batch = batch;
          like.steps = count;
          shapes.push_back(like);
        }
      }
    }
  }
  return shapes;
}

Shapes joined(std::initializer_list<Shapes> parts) {
  Shapes shapes;
  for (const Shapes& part : parts) shapes.insert(shapes.end(), part.begin(), part.end());
  return shapes;
}

Shapes latency(bool full) {
  const Shapes published{{lstm, 768, 16, 1024}};
  if (full)
    return joined({grid({lstm, gru, tanh, relu}, {64, 128, 256, 512, 1024}, {1, 8, 32, 128}, {128}), published});
  const Shapes quick{{lstm, 64, 1, 128},   {lstm, 128, 32, 128}, {lstm, 256, 16, 128},  {lstm, 256, 128, 128},
                     {lstm, 512, 8, 128},  {lstm, 512, 64, 128}, {lstm, 1024, 32, 128}, {gru, 64, 16, 128},
                     {gru, 128, 128, 128}, {gru, 256, 1, 128},   {gru, 512, 32, 128},   {gru, 1024, 8, 128},
                     {tanh, 64, 128, 128}, {tanh, 256, 32, 128}, {tanh, 1024, 64, 128}, {relu, 128, 8, 128},
                     {relu, 512, 16, 128}};
  return joined({quick, published});
}

Shapes large_batch(bool full) {
  if (full) return grid({lstm, gru, tanh}, {128, 256, 512, 1024}, {256, 1024, 4096}, {32});
  return {{lstm, 128, 4096, 32}, {lstm, 256, 1024, 32}, {lstm, 512, 256, 32}, {lstm, 1024, 1024, 32},
          {gru, 256, 4096, 32},  {gru, 512, 512, 32},   {gru, 1024, 256, 32}, {tanh, 512, 2048, 32}};
}

Shapes ragged(bool full) {
  Shapes shapes = full
                      ? grid({lstm, gru, tanh}, {128, 256, 512, 1024}, {16, 64, 256}, {128})
                      : Shapes{{lstm, 128, 32, 128}, {lstm, 256, 64, 128}, {lstm, 512, 256, 128}, {lstm, 1024, 32, 128},
                               {gru, 256, 32, 128},  {gru, 512, 128, 128}, {tanh, 256, 64, 128}};
  for (StackShape& shape : shapes) shape.ragged = true;
  return shapes;
}

Shapes stacked(bool full) {
  if (!full) {
    return {{lstm, 256, 32, 128, 0, 3},       {lstm, 512, 64, 100, 0, 4},      {gru, 512, 32, 128, 0, 2},
            {lstm, 256, 32, 128, 0, 1, true}, {gru, 256, 64, 128, 0, 2, true}, {lstm, 128, 32, 64, 0, 2, true, true}};
  }
  const auto of = [](int layers, bool bidirectional) {
    return grid({lstm, gru}, {128, 512, 1024}, {16, 64}, {128}, {.layers = layers, .bidirectional = bidirectional});
  };
  return joined({of(2, false), of(4, false), of(1, true), of(3, true)});
}

/// The training shapes of Baidu Research's DeepBench. It leaves out the input's products, and we do not.
Shapes deepbench(bool /*full*/) {
  const Sizes batches{16, 32, 64, 128};
  return joined({grid({relu}, {1760, 2048, 2560}, batches, {50}), grid({lstm}, {512, 1024, 2048, 4096}, batches, {25}),
                 grid({lstm}, {1536}, {8, 16, 32}, {50}), grid({lstm}, {256}, {16, 32, 64}, {150}),
                 grid({gru}, {1536, 2048, 2560, 2816}, {32}, {187, 375, 750, 1500}),
                 grid({gru}, {1024}, {32, 64}, {1500}), grid({gru}, {512}, {32}, {1})});
}

/// The shapes of FlashRNN (Poeppel et al., 2024): 768 units as 3, 12 and 24 heads, given their gates' inputs.
Shapes with_heads() {
  const auto of = [](Index groups) {
    return grid({lstm, slstm}, {768}, {16}, {1024}, {.groups = groups, .alone = true});
  };
  return joined({of(3), of(12), of(24)});
}

Shapes scheduler(bool /*full*/) {
  return {{lstm, 256, 32, 128, 0, 4}, {gru, 256, 32, 128, 0, 2, true}, {lstm, 1024, 256, 32, 0, 3}};
}

Shapes long_sequences(bool full) {
  if (full) return grid({lstm, gru}, {18, 64, 256, 512}, {1, 16}, {4096, 32768, 131072});
  return {{lstm, 256, 1, 32768}, {lstm, 256, 1, 4096}, {lstm, 256, 16, 4096}, {lstm, 18, 16, 16384},
          {lstm, 512, 1, 32768}, {gru, 128, 4, 32768}, {gru, 64, 1, 131072}};
}

Shapes cpu_sized(bool full) {
  Shapes shapes;
  for (const Cell cell : {tanh, lstm, gru}) {
    shapes.insert(shapes.end(), {{cell, 64, 8, 64}, {cell, 128, 32, 64}, {cell, 256, 32, 64}, {cell, 256, 1, 64}});
    if (full || cell == tanh) shapes.push_back({cell, 512, 64, 64});
    if (full) shapes.insert(shapes.end(), {{cell, 96, 4, 64}, {cell, 200, 20, 64}, {cell, 384, 48, 64}});
  }
  return shapes;
}

/// Lone layers for the planner's samples, over all the sizes at which its choice changes.
Shapes sampled_layers(bool full, std::uint64_t seed) {
  SeededRandom random(3, seed);
  const auto one_of = [&](const Sizes& sizes) { return sizes[random.below(std::ssize(sizes))]; };
  Shapes shapes;
  for (int round = 0; round < (full ? 4 : 1); ++round) {
    for (const Index hidden : {64, 96, 128, 192, 256, 384, 512, 768, 1024, 1536}) {
      for (const Cell cell : {lstm, gru, tanh}) {
        shapes.push_back({cell, hidden, one_of({1, 4, 8, 16, 32, 64, 128, 256, 512, 2048}), one_of({16, 64}),
                          one_of({32, hidden, hidden})});
      }
    }
  }
  return shapes;
}

/// A rehearsal takes so many shapes of a suite, and makes them tiny.
constexpr std::size_t kRehearsedShapes = 2;

StackShape sized(StackShape shape, const Settings& settings) {
  if (!settings.rehearsal) return shape;
  shape.hidden = 32;
  shape.input = 0;
  shape.batch = lesser<Index>(shape.batch, 3);
  shape.steps = lesser<Index>(shape.steps, 3);
  shape.layers = lesser(shape.layers, 2);
  shape.groups = lesser<Index>(shape.groups, 2);
  return shape;
}

Shapes sized(Shapes shapes, const Settings& settings) {
  if (!settings.rehearsal) return shapes;
  shapes.resize(lesser(shapes.size(), kRehearsedShapes));
  for (Index extra = 0; StackShape & shape : shapes) {
    shape = sized(shape, settings);
    shape.steps += extra++;  // Keeps their names apart.
  }
  return shapes;
}

/// Precisions that compete in one row: the two 16-bit types together, and each other by itself.
std::vector<std::vector<Precision>> precision_classes(bool gpu, const Settings& settings) {
  if (!gpu) return {{Precision::fp32}};
  std::vector<std::vector<Precision>> classes;
  std::vector<Precision> narrow;
  for (const Precision precision : settings.precisions) {
    (storage_type(precision) == DType::f32 ? classes.emplace_back() : narrow).push_back(precision);
  }
  if (!narrow.empty()) classes.insert(classes.begin(), narrow);
  return classes;
}

/// Where the jobs of one pass and one class of precisions go.
struct Group {
  std::string suite;
  bool training;
  const std::vector<Precision>& precisions;
  std::vector<Job>& jobs;
};

std::vector<Job> for_each_pass(const std::string& suite, bool gpu, const Settings& settings,
                               const std::function<void(const Group&)>& add) {
  std::vector<Job> jobs;
  for (const std::vector<Precision>& precisions : precision_classes(gpu, settings)) {
    const bool wide = gpu && storage_type(precisions.front()) == DType::f32;
    for (const std::string& pass : settings.passes) {
      add({wide ? suite + "-" + word_for(precisions.front()) : suite, pass == "train", precisions, jobs});
    }
  }
  return jobs;
}

std::vector<Job> stack_jobs(const std::string& suite, const Shapes& shapes, bool gpu, const Settings& settings) {
  return for_each_pass(suite, gpu, settings, [&](const Group& group) {
    for (const StackShape& shape : shapes) {
      group.jobs.push_back(stack_job(
          group.suite, {shape, group.training, group.precisions, suite == "scheduler", "", suite == "long"}, settings));
    }
  });
}

template <Shapes (*kShapes)(bool)>
std::vector<Job> listed_jobs(const std::string& suite, bool gpu, const Settings& settings) {
  return stack_jobs(suite, sized(kShapes(settings.full), settings), gpu, settings);
}

std::vector<Job> head_jobs(const std::string& suite, bool gpu, const Settings& settings) {
  std::vector<Job> jobs = stack_jobs(suite, sized(with_heads(), settings), gpu, settings);
  std::erase_if(jobs, [](const Job& job) { return job.pass != "train"; });
  return jobs;
}

std::vector<Job> loss_jobs(const std::string& suite, bool gpu, const Settings& settings) {
  using Heads = std::vector<std::array<Index, 3>>;  // Classes, width and rows.
  Heads heads = gpu ? Heads{{65, 256, 16384},   {256, 512, 16384},   {1000, 512, 16384},
                            {10000, 512, 8192}, {33278, 1024, 4096}, {128000, 1024, 4096}}
                    : Heads{{65, 256, 2048}, {1000, 128, 512}, {10000, 128, 128}};
  if (settings.rehearsal) heads = {{65, 32, 9}, {1100, 32, 9}};
  return for_each_pass(suite, gpu, settings, [&](const Group& group) {
    for (const auto& [classes, width, rows] : heads) {
      group.jobs.push_back(
          loss_job(group.suite, {.rows = rows, .width = width, .classes = classes}, group.training, group.precisions));
    }
  });
}

std::vector<Job> step_jobs(const std::string& suite, bool gpu, const Settings& settings) {
  std::vector<std::pair<StackShape, Index>> models{
      {{tanh, 256, 32, 64, 64}, 65}, {{lstm, 256, 32, 64, 64}, 65}, {{lstm, 128, 20, 35}, 10000}};
  if (gpu) models.insert(models.end(), {{{gru, 512, 64, 256, 128, 2}, 256}, {{lstm, 512, 64, 70, 0, 2}, 10000}});
  if (settings.rehearsal) models.resize(kRehearsedShapes);
  return for_each_pass(suite, gpu, settings, [&](const Group& group) {
    if (!group.training) return;
    for (const auto& [shape, vocabulary] : models) {
      group.jobs.push_back(step_job(group.suite, sized(shape, settings), vocabulary, group.precisions));
    }
  });
}

/// Each line of workloads.tsv has a type and a pass of its own, so the settings only choose among them.
std::vector<Job> workload_jobs(const std::string& suite, bool gpu, const Settings& settings) {
  std::vector<Job> jobs;
  std::istringstream table(kWorkloadsTable);
  for (std::string line; std::getline(table, line);) {
    if (line.empty() || line.starts_with('#')) continue;
    std::istringstream fields(line);
    std::string name, shape, type, pass;
    for (std::string* field : {&name, &shape, &type, &pass}) std::getline(fields, *field, '\t');
    const auto is_chosen = [&](Precision each) { return std::ranges::count(settings.precisions, each) > 0; };
    std::vector precisions{gpu ? value_named(kPrecisions, type) : Precision::fp32};
    if (!lists(settings.passes, pass) || (gpu && !is_chosen(precisions.front()))) continue;
    // cuDNN's persistent algorithms gain nothing in bf16, so it may use fp16 there, as in the other suites.
    if (precisions.front() == Precision::bf16 && is_chosen(Precision::fp16)) precisions.push_back(Precision::fp16);
    const StackRequest request{sized(StackShape::named(shape), settings), pass == "train", precisions, false, name};
    jobs.push_back(stack_job(suite, request, settings));
  }
  return jobs;
}

std::vector<Job> planner_jobs(const std::string& suite, bool gpu, const Settings& settings) {
  if (!gpu) return {};
  return for_each_pass(suite, gpu, settings, [&](const Group& group) {
    // Each pass and type has layers of its own, which covers more sizes in the same time.
    const std::uint64_t seed = 2 * size_of(storage_type(group.precisions.front())) + (group.training ? 1 : 0);
    for (const StackShape& shape : sized(sampled_layers(settings.full, seed), settings)) {
      group.jobs.push_back(layer_job(group.suite, shape, group.precisions.front(), group.training, settings));
    }
  });
}

struct Suite {
  std::string name;
  std::vector<Job> (*jobs)(const std::string& suite, bool gpu, const Settings&);
  bool quick_on_gpu = false, quick_on_cpu = false;
};

const std::vector<Suite> kSuites{
    {"workloads", workload_jobs, true},
    {"small", listed_jobs<cpu_sized>, false, true},
    {"latency", listed_jobs<latency>, true},
    {"large", listed_jobs<large_batch>, true},
    {"ragged", listed_jobs<ragged>, true},
    {"stacked", listed_jobs<stacked>, true},
    {"loss", loss_jobs, true, true},
    {"steps", step_jobs, true, true},
    {"scheduler", listed_jobs<scheduler>, true},
    {"long", listed_jobs<long_sequences>},
    {"heads", head_jobs},
    {"deepbench", listed_jobs<deepbench>},
    {"planner", planner_jobs},
};

}  // namespace

std::vector<std::string> suite_names() {
  std::vector<std::string> names;
  for (const Suite& suite : kSuites) names.push_back(suite.name);
  return names;
}

std::vector<std::string> quick_suites(bool gpu) {
  std::vector<std::string> names;
  for (const Suite& suite : kSuites) {
    if (gpu ? suite.quick_on_gpu : suite.quick_on_cpu) names.push_back(suite.name);
  }
  return names;
}

std::vector<Job> suite_jobs(const std::string& suite, bool gpu, const Settings& settings) {
  const auto found = std::ranges::find(kSuites, suite, &Suite::name);
  require(found != kSuites.end(), "there is no suite '{}'", suite);
  return found->jobs(suite, gpu, settings);
}

std::vector<Job> shape_jobs(const StackShape& shape, Index classes, bool gpu, const Settings& settings) {
  require(shape.hidden % shape.groups == 0, "--groups is {}, and must divide --hidden", shape.groups);
  if (classes == 0) return stack_jobs("shape", {shape}, gpu, settings);
  return for_each_pass("shape", gpu, settings, [&](const Group& group) {
    const LossShape head{.rows = shape.batch * shape.steps, .width = shape.hidden, .classes = classes};
    group.jobs.push_back(loss_job(group.suite, head, group.training, group.precisions));
  });
}

}  // namespace elman::bench

#include "train/run/run_settings.h"

#include <algorithm>
#include <sstream>

#include "base/checksum.h"
#include "base/message.h"
#include "base/unicode.h"

#include "core/gpu_kernels.h"
#include "engine/plan.h"

namespace elman {
namespace {

using Kind = RunSetting::Kind;

constexpr std::string_view kRecomputed = "recomputed", kSaved = "saved", kMixed = "mixed";

Message title_of_setting(std::string name) {
  if (name == "task") return "the task";
  if (name == "train" || name == "valid") return message("the content of {}", Setting{name});
  if (name == "vocabulary")
    return message("the vocabulary ({}, {}, {})", Setting{"min_count"}, Setting{"max_vocabulary"}, Setting{"init"});
  if (name == "examples") {
    return message("the examples ({}, {}, {}, {}, {}, {})", Setting{"format"}, Setting{"encoding"}, Setting{"header"},
                   Setting{"input_column"}, Setting{"target_column"}, Setting{"skip_bad_rows"});
  }
  if (name == "series")
    return message("the series ({}, {}, {}, {}, {})", Setting{"input_column"}, Setting{"target_column"},
                   Setting{"time_column"}, Setting{"id_column"}, Setting{"skip_bad_rows"});
  if (name == "version") return "elman's version";
  if (name == "ranks") return "the number of ranks";
  if (name == "gpu") return "the GPU";
  std::ranges::replace(name, '-', '_');
  return Setting{name};
}

struct SettingList {
  Kind kind = Kind::fixed;  ///< Of those that are added next.
  RunSettings all;

  void add(std::string name, const auto& value) { all.push_back({kind, std::move(name), fmt::format("{}", value)}); }
  /// Zero stands for an option that was not given.
  void add_if_given(std::string name, auto value) {
    add(std::move(name), value > 0 ? fmt::format("{}", value) : "none");
  }
  void add_with_implied(std::string name, const auto& value, std::string implied) {
    add(std::move(name), value);
    all.back().implied = std::move(implied);
  }
  void add_checksum(std::string name, std::uint64_t value) {
    all.push_back({kind, std::move(name), fmt::format("{:016x}", value), true});
  }
};

std::uint64_t checksum_of_tokens(const Encoding& encoding) {
  return Checksum().add(encoding.inputs.to_json()).add(encoding.outputs.to_json()).value();
}

/// Of the examples as the model gets them, which the options for reading decide too.
std::uint64_t checksum_of_examples(const Dataset& data) {
  Checksum checksum;
  if (data.table) {
    for (const auto* side : {&data.table->targets, &data.table->inputs}) {
      for (const Measurements::Column& column : *side)
        checksum.add(column.name).add(bytes_of(column.values.data(), column.values.size()));
    }
    return checksum.add(bytes_of(data.table->labels.data(), data.table->labels.size()))
        .add(bytes_of(data.rows.data(), data.rows.size()))
        .value();
  }
  for (Index i = 0; i < data.size(); ++i) {
    const Batch batch = data.batch(std::span(&i, 1));
    const Sequence& row = batch.rows.front();
    const Index length = data.length(i);
    checksum.add(bytes_of(&length, 1)).add(bytes_of(&row.value, 1)).add(bytes_of(row.frames.data(), row.frames.size()));
    for (const auto ids : {row.tokens, row.targets}) checksum.add(bytes_of(ids.data(), ids.size()));
  }
  return checksum.value();
}

void add_model_and_data(const RunOptions& asked, const TrainingPlan& plan, SettingList& list) {
  const ModelDescription& model = plan.model.description;
  const Encoding& encoding = plan.model.encoding;
  const BatchShape& batch = plan.trainer.network.largest;
  list.kind = Kind::fixed;
  list.add("task", name_of(encoding.task));
  list.add_checksum("train", plan.train.fingerprint);
  list.add("unit", name_of(encoding.unit));
  if (encoding.task == TaskKind::seq2seq) {
    list.add("target-unit", name_of(encoding.target_unit));
    list.add("source-order", encoding.reverse_source ? "reversed" : "forward");
  }
  if (encoding.task == TaskKind::forecast) {
    list.add("horizon", encoding.window.horizon);
    list.add("context", encoding.window.context);
    list.add("patch", encoding.window.patch);
  }
  list.add("recurrence", model.architecture == Architecture::output_recurrence ? "output" : "hidden");
  list.add("loss", encoding.regression() ? "mse" : "nll");
  list.add("cell", name_of(model.cell));
  list.add("hidden", model.hidden);
  list.add("layers", model.layers);
  list.add_with_implied("heads", model.heads, "1");
  list.add_with_implied("layer-norm", model.layer_norm, "false");
  if (!encoding.series()) list.add("embed", model.input);
  list.add("bidirectional", model.bidirectional);
  list.add("batch", batch.rows);
  list.add_if_given("seq-len", encoding.task == TaskKind::lm ? batch.steps : asked.seq_len.value_or(0));
  list.add("optimizer", name_of(plan.trainer.optimizer.kind));
  list.kind = Kind::derived;
  list.add_checksum("vocabulary", checksum_of_tokens(encoding));
  list.add_checksum(encoding.series() ? "series" : "examples", checksum_of_examples(plan.train));
}

void add_training(const RunOptions& asked, const TrainingPlan& plan, SettingList& list) {
  const OptimizerSettings& optimizer = plan.trainer.optimizer;
  list.kind = Kind::free;
  list.add_if_given("steps", plan.steps);
  list.add_if_given("time-limit", asked.fit.time_limit);
  list.add("lr", optimizer.learning_rate);
  list.add("momentum", optimizer.momentum);
  list.add("weight-decay", optimizer.weight_decay);
  list.add("clip", optimizer.clip);
  list.add("dropout", plan.model.description.dropout);
  list.add("recurrent-dropout", plan.model.description.recurrent_dropout);
  list.add("feedback", name_of(plan.trainer.network.feedback));
  list.add("seed", asked.seed);
  list.add_checksum("valid", plan.valid ? plan.valid->fingerprint : 0);
  list.add_if_given("validate-every", asked.fit.validate_every);
  list.add_if_given("patience", asked.fit.patience);
  list.add("keep", asked.fit.keep_best ? "best" : "last");
  list.add("version", ELMAN_VERSION);
}

void add_execution(const TrainingPlan& plan, const DeviceInfo& device, int ranks, SettingList& list) {
  const NetworkOptions& network = plan.trainer.network;
  list.kind = Kind::execution;
  list.add("device", device.gpu ? "cuda" : "cpu");
  list.add("precision", name_of(network.precision));
  list.add("kernel", name_of(network.stack.kernel));
  list.add_if_given("memory", network.stack.memory_budget);
  list.add("parallel-time", network.stack.parallel_time);
  list.add("accumulate", plan.trainer.accumulate);
  list.add("ranks", ranks);
  list.kind = Kind::local;
  if (device.gpu) {
    list.add("gpu", device.description.substr(device.description.find(' ') + 1));
  } else {
    list.add("threads", device.multiprocessors);
  }
}

StackOptions read_stack_plan(StackOptions options, const std::string& text) {
  std::istringstream words(text);
  std::string kernel, states;
  char times = 0;
  std::getline(words >> std::ws, kernel, ':') >> options.shards >> times >> options.chunk_steps >> states;
  require(words && options.shards > 0 && options.chunk_steps > 0, "the checkpoint's plan is {}", excerpt(text));
  // Only the planner's own estimates give layers different kernels, and they will again.
  for (const Kernel known : kGpuKernels) {
    if (kernel == name_of(known)) options.kernel = known;
  }
  options.choose_kernel = nullptr;
  options.checkpointed = states.starts_with(kRecomputed);
  options.memory_budget = 0;
  return options;
}

}  // namespace

RunSettings settings_of(const RunOptions& asked, const TrainingPlan& plan, const DeviceInfo& device, int ranks) {
  SettingList list;
  add_model_and_data(asked, plan, list);
  add_training(asked, plan, list);
  add_execution(plan, device, ranks, list);
  return list.all;
}

StoredSettings stored_form(const RunSettings& settings) {
  StoredSettings stored;
  for (const RunSetting& setting : settings) {
    if (setting.implied.empty() || setting.value != setting.implied) stored[setting.name] = setting.value;
  }
  return stored;
}

SettingChanges::SettingChanges(const StoredSettings& before, const RunSettings& now) {
  for (const RunSetting& setting : now) {
    const auto stored = before.find(setting.name);
    if (stored == before.end() && setting.implied.empty()) continue;
    const std::string& earlier = stored == before.end() ? setting.implied : stored->second;
    if (earlier == setting.value) continue;
    if (setting.kind != Kind::derived || !has(Kind::fixed)) changes_.push_back({setting, earlier});
  }
}

bool SettingChanges::has(Kind kind) const {
  return std::ranges::any_of(changes_, [kind](const Change& change) { return change.now.kind == kind; });
}

bool SettingChanges::has(std::string_view name) const {
  return std::ranges::any_of(changes_, [name](const Change& change) { return change.now.name == name; });
}

Message SettingChanges::list() const {
  Message text;
  for (const auto& [now, before] : changes_) {
    text.append("{}{}", text.empty() ? "" : ", ", title_of_setting(now.name));
    if (!now.checksum) text.append(" from {} to {}", before, now.value);
  }
  return text;
}

std::string plan_as_text(const Network& network) {
  std::string text;
  for (const Stack* stack : network.stacks()) {
    // The text would force one kernel on both the whole sequence and its chunks. Estimates give the same plan again.
    if (stack->folds() && stack->layers().front().shape.kernel == Kernel::automatic) return "";
    const Kernel kernel = stack->layers().front().kernel;
    const bool same = std::ranges::count(stack->layers(), kernel, &LayerPlan::kernel) == std::ssize(stack->layers());
    const Partition& partition = stack->plan().layout().partition();
    text += fmt::format("{}{}: {} x {} {}", text.empty() ? "" : " / ", same ? name_of(kernel) : kMixed,
                        partition.shards, partition.chunk_steps, partition.checkpointed ? kRecomputed : kSaved);
  }
  return text;
}

NetworkOptions with_plan(NetworkOptions options, const std::string& plan) {
  if (plan.empty()) return options;
  if (const std::size_t second = plan.find('/'); second != std::string::npos) {
    options.decoder_stack = read_stack_plan(options.stack, plan.substr(second + 1));
  }
  options.stack = read_stack_plan(options.stack, plan);
  return options;
}

}  // namespace elman

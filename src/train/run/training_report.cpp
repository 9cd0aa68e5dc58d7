#include "train/run/training_report.h"

#include <fmt/core.h>

#include "inference/generation.h"
#include "inference/metric_text.h"
#include "train/run/report_figures.h"

namespace elman {
namespace {

constexpr Index kSamples = 12, kSampleCharacters = 600, kSampleWords = 120;

std::string counted(Index count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string_view noun_of(Unit unit) { return unit == Unit::character ? "character" : name_of(unit); }

std::string describe_table(const Encoding& encoding, const Dataset& data) {
  const Measurements& table = *data.table;
  const WindowShape& window = encoding.window;
  std::string text = fmt::format("{}, {}", data.file.name, counted(table.rows(), "row"));
  if (table.spacing.step > 0) text += " at steps of " + table.spacing.describe();
  if (table.series.size() > 1) text += fmt::format(" in {} series", table.series.size());
  Index held_out = table.rows();
  for (const RowRange rows : data.rows) held_out -= rows.end - rows.first;
  if (held_out > 0) text += fmt::format(" ({} held out)", held_out);
  if (!table.inputs.empty()) text += ", " + counted(std::ssize(table.inputs), "input");
  text += ", " + (encoding.regression() ? counted(std::ssize(table.targets), "target")
                                        : counted(encoding.outputs.size(), "label"));
  if (encoding.task == TaskKind::tag) return text + fmt::format(", in pieces of {}", window.context);
  return text + fmt::format("; horizon {}, context {}, patch {}, season {}", window.horizon, window.context,
                            window.patch, window.season);
}

std::string describe_data(const Encoding& encoding, const Dataset& data) {
  if (data.table) return describe_table(encoding, data);
  const std::string vocabulary = "a vocabulary of " + counted(encoding.inputs.size(), noun_of(encoding.unit));
  if (encoding.task == TaskKind::lm)
    return fmt::format("{}, {}, {}", data.file.name, counted(std::ssize(data.corpus), "token"), vocabulary);
  const std::string outputs =
      encoding.regression() ? "a number for each"
      : encoding.task == TaskKind::seq2seq
          ? fmt::format("and of {} for the targets", counted(encoding.outputs.size(), noun_of(encoding.target_unit)))
          : counted(encoding.outputs.size(), "label");
  return fmt::format("{}, {}, {}, {}", data.file.name, counted(data.size(), "example"),
                     encoding.series() ? counted(data.channels(), "channel") : vocabulary, outputs);
}

std::string describe_model(const SavedModel& saved) {
  const ModelDescription& model = saved.description;
  Index parameters = 0;
  for (const ParameterInfo& info : list_parameters(model)) parameters += info.size();
  std::string text =
      fmt::format("{}, {}{}, {} of {}", name_of(model.architecture), model.bidirectional ? "bidirectional " : "",
                  name_of(model.cell), counted(model.layers, "layer"), model.hidden);
  if (model.heads > 1) text += fmt::format(" in {} heads", model.heads);
  if (model.layer_norm) text += ", layer norm";
  if (model.vocabulary > 0) text += fmt::format(", embedding {}", model.input);
  if (saved.encoding.reverse_source) text += ", source reversed";
  if (model.dropout > 0) text += fmt::format(", dropout {}", model.dropout);
  if (model.recurrent_dropout > 0) text += fmt::format(", recurrent dropout {}", model.recurrent_dropout);
  return fmt::format("{}, {}", text, counted(parameters, "parameter"));
}

std::string describe_training(const TrainingPlan& plan, const RunOptions& asked) {
  const OptimizerSettings& optimizer = plan.trainer.optimizer;
  const BatchShape& batch = plan.trainer.network.largest;
  std::string text;
  if (plan.steps > 0) {
    text = fmt::format("{} ({:.1f} epochs), ", counted(plan.steps, "step"),
                       static_cast<double>(plan.steps) / static_cast<double>(plan.source->steps_per_epoch()));
  }
  if (asked.fit.time_limit > 0) text += fmt::format("at most {:g} s, ", asked.fit.time_limit);
  text += fmt::format("batch {}{}, {}, rate {:.3g}, clip {}, seed {}", batch.rows,
                      asked.task == TaskKind::lm ? fmt::format(" x {}", batch.steps) : "", name_of(optimizer.kind),
                      optimizer.learning_rate, optimizer.clip, asked.seed);
  if (plan.trainer.accumulate > 1) text += fmt::format(", accumulated in {} parts", plan.trainer.accumulate);
  if (optimizer.weight_decay > 0) text += fmt::format(", weight decay {}", optimizer.weight_decay);
  if (plan.model.description.architecture == Architecture::output_recurrence)
    text += fmt::format(", {} feedback", name_of(plan.trainer.network.feedback));
  return asked.init.empty() ? text : text + ", from " + asked.init;
}

/// Each word with its predicted tag, then the words whose tag should be another.
std::vector<std::string> tagged_row(const Example& example, const Prediction& prediction) {
  std::string tagged, mistakes;
  for (std::size_t i = 0; i < example.words.size(); ++i) {
    tagged += fmt::format("{}{}/{}", i > 0 ? " " : "", example.words[i], prediction.tags[i]);
    if (prediction.tags[i] == example.tags[i]) continue;
    mistakes += fmt::format("{}{}/{}", mistakes.empty() ? "" : " ", example.words[i], example.tags[i]);
  }
  return {std::to_string(example.line), tagged, mistakes};
}

/// A few examples from all over the data.
Dataset spread_of(const Dataset& data) {
  std::vector<Index> chosen(lesser(kSamples, data.size()));
  for (Index i = 0; i < std::ssize(chosen); ++i) chosen[i] = (2 * i + 1) * data.size() / (2 * std::ssize(chosen));
  return data.subset(chosen);
}

Report::Table sample_predictions(const Encoding& encoding, const Evaluator& evaluator, const Dataset& data) {
  const Dataset few = spread_of(data);
  const std::vector<Prediction> predictions = evaluator.predict(few);
  Report::Table table{"Sample predictions on " + data.file.name, {"Line", "Input", "Expected", "Predicted"}};
  const bool tags = encoding.task == TaskKind::tag;
  if (tags) table.columns = {"Line", "Predicted", "Expected instead"};
  for (Index i = 0; i < few.size(); ++i) {
    const Example& example = few.examples[i];
    const std::string input = encoding.series() ? counted(few.length(i), "frame") : example.input;
    table.rows.push_back(tags ? tagged_row(example, predictions[i])
                              : std::vector{std::to_string(example.line), input, example.target, predictions[i].text});
    const bool differs = tags ? example.tags != predictions[i].tags : example.target != predictions[i].text;
    table.wrong.push_back(differs && !encoding.regression() && encoding.task != TaskKind::seq2seq);
  }
  return table;
}

Report::Table sample_texts(const Model& model, const Encoding& encoding, const InferenceOptions& options) {
  Report::Table table{"Samples", {"Temperature", "Text"}};
  for (const double temperature : {0.6, 1.0}) {
    std::string text;
    generate(model, encoding,
             {.precision = options.precision,
              .stack = options.stack,
              .length = encoding.unit == Unit::word ? kSampleWords : kSampleCharacters,
              .sampling = {temperature}},
             [&text](std::string_view piece) { text += piece; });
    table.rows.push_back({fmt::format("{:.1f}", temperature), text});
  }
  return table;
}

}  // namespace

std::vector<Report::Fact> describe_run(const TrainingPlan& plan, const RunOptions& asked, const OpenDevice& device,
                                       const std::vector<LayerPlan>& layers) {
  std::string kernels;
  for (const LayerPlan& layer : layers) {
    const std::string kernel = fmt::format(", {} kernel", name_of(layer.kernel));
    if (layer.kernel != Kernel::automatic && kernels.find(kernel) == std::string::npos) kernels += kernel;
  }
  if (const int ranks = plan.trainer.ranks->count(); ranks > 1) kernels += fmt::format("; rank 0 of {}", ranks);
  return {{"Data", describe_data(plan.model.encoding, plan.train)},
          {"Model", describe_model(plan.model)},
          {"Training", describe_training(plan, asked)},
          {"Device", fmt::format("{}; {}{}", device.description, name_of(plan.trainer.network.precision), kernels)}};
}

std::string describe_parallel_time(const std::vector<TimeRecord>& records) {
  TimeRecord all;
  for (const TimeRecord& record : records) {
    all.attempts += record.attempts;
    all.fallbacks += record.fallbacks;
    all.chunks = greater(all.chunks, record.chunks);
    all.repeated_steps += record.repeated_steps;
    all.chain_steps = greater(all.chain_steps, record.chain_steps);
    all.largest_difference = greater(all.largest_difference, record.largest_difference);
  }
  if (all.chunks == 0) return "Parallel time was not used, since it would not pay at this batch and length";
  return fmt::format(
      "Parallel time: {} chunks; {} of {} attempts fell back. In the last batch, {} steps were repeated, the longest "
      "chain had {}, and the largest difference at a border was {:.1e}",
      all.chunks, all.fallbacks, all.attempts, all.repeated_steps, all.chain_steps, all.largest_difference);
}

void add_to_curves(const StepRecord& record, Report& report) {
  const auto step = static_cast<double>(record.result.step);
  report.training_loss.push_back({step, record.result.loss});
  report.gradient_norm.push_back({step, record.result.gradient_norm});
  if (record.validation) report.validation_loss.push_back({step, record.validation->loss});
}

void add_results(const TrainingPlan& plan, const Model& model, const InferenceOptions& options, const FitResult& result,
                 const Evaluation* validation, Report& report) {
  const Encoding& encoding = plan.model.encoding;
  report.title = fmt::format("elman train {}", name_of(encoding.task));
  report.subtitle = fmt::format("{} on {} in {}. The model is that of step {}.", counted(result.steps, "step"),
                                plan.train.file.name, clock_time(result.seconds), result.kept_step);
  report.loss_unit = encoding.task == TaskKind::forecast   ? "log cosh of the scaled error"
                     : encoding.regression()               ? "squared error, standardised"
                     : encoding.task == TaskKind::classify ? "nats per example"
                                                           : "nats per token";
  report.clip = plan.trainer.optimizer.clip;
  report.metrics = {{"recent training loss", value_of({"loss", result.loss})}};
  const Evaluator evaluator(model, encoding, options);
  const Dataset& shown = plan.valid ? *plan.valid : plan.train;
  if (shown.table) {
    add_table_results(evaluator, shown, report);
  } else {
    report.tables = {encoding.task == TaskKind::lm ? sample_texts(model, encoding, options)
                                                   : sample_predictions(encoding, evaluator, shown)};
  }
  if (!validation) return;
  add_evaluation_figures(encoding, *plan.valid, *validation, report);
  for (const Metric& metric : validation->metrics) {
    if (metric.name != "examples" && metric.name != "tokens")
      report.metrics.push_back({"validation " + title_of(metric), value_of(metric)});
  }
  if (validation->classes.empty()) return;
  Report::Table recall{"Recall by class, in validation", {"Class", "Examples", "Recall"}};
  for (const ClassRecall& row : validation->classes)
    recall.rows.push_back({row.label, std::to_string(row.examples), percentage(row.recall())});
  report.tables.push_back(std::move(recall));
}

}  // namespace elman

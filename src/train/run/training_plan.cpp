#include "train/run/training_plan.h"

#include <utility>

#include "base/message.h"
#include "base/paths.h"
#include "formats/data_for_model.h"
#include "train/recipe.h"

namespace elman {
namespace {

struct NamedPath {
  std::string option;
  std::string_view path;
};

void check_paths(const RunOptions& asked) {
  std::vector<NamedPath> taken{{"train", asked.train.path},
                               {"valid", asked.valid.path},
                               {"train_targets", asked.train.targets_path},
                               {"valid_targets", asked.valid.targets_path},
                               {"config", asked.config}};
  for (const NamedPath& written : {NamedPath{"out", asked.out}, {"log", asked.log}, {"report", asked.report}}) {
    for (const NamedPath& other : taken) {
      require(!same_file(written.path, other.path),
              message("{} would overwrite {}, which is {}", Setting{written.option}, other.path, Setting{other.option})
                  .remedy("choose another path"));
    }
    taken.push_back(written);
    // Only the new model may replace the one that it started from.
    if (written.option == "out") taken.push_back({"init", asked.init});
  }
}

Architecture architecture_for(const RunOptions& asked) {
  if (asked.task == TaskKind::classify || asked.task == TaskKind::forecast) return Architecture::final_output;
  if (asked.task == TaskKind::seq2seq) return Architecture::encoder_decoder;
  return asked.recurrence.value_or(Architecture::hidden_recurrence);
}

DatasetSource source_of(const RunData& data, const RunOptions& asked, const Notes& note) {
  DatasetSource source{.path = data.path, .targets_path = data.targets_path, .options = asked.read};
  source.options.note = note;
  return source;
}

Dataset read_new(const RunOptions& asked, const Notes& note) {
  DatasetSource source = source_of(asked.train, asked, note);
  source.labels = asked.labels.value_or(asked.task == TaskKind::classify ? Labels::as_declared : Labels::classes);
  source.unit = asked.encoding.unit.value_or(Unit::character);
  return asked.train.in_memory ? asked.train.in_memory(source, asked.encoding.target_unit.value_or(source.unit))
                               : read_dataset(asked.task, source);
}

Dataset read_for(const Encoding& encoding, const RunData& data, const RunOptions& asked, const Notes& note) {
  const DatasetSource source = as_trained(encoding, source_of(data, asked, note));
  return data.in_memory ? data.in_memory(source, encoding.target_unit) : read_dataset(asked.task, source);
}

SavedModel new_model(const RunOptions& asked, const Dataset& data) {
  Encoding encoding = learn_encoding(asked.task, data, asked.encoding);
  encoding.reverse_source = asked.reverse_source.value_or(asked.task == TaskKind::seq2seq && !asked.bidirectional);
  encoding.reads_ahead = asked.bidirectional;
  encoding.input_column = asked.read.input_column;
  encoding.target_column = asked.read.target_column;
  const Recipe recipe = recipe_for(encoding);
  const Architecture architecture = architecture_for(asked);
  ModelDescription description{
      .architecture = architecture,
      .cell = asked.cell.value_or(architecture == Architecture::output_recurrence ? Cell::tanh : recipe.cell),
      .input = asked.embed.value_or(recipe.embed),
      .hidden = asked.hidden.value_or(recipe.hidden),
      .layers = asked.layers.value_or(1),
      .bidirectional = asked.bidirectional,
      .dropout = recipe.dropout,
      .heads = asked.heads.value_or(1),
      .layer_norm = asked.layer_norm};
  require(architecture != Architecture::output_recurrence || !encoding.regression(),
          message("output recurrence feeds a class back, and not numbers").remedy("drop {}", Setting{"recurrence"}));
  apply_encoding(encoding, description);
  require_storable(description, encoding);
  return {description, std::move(encoding), initial_weights(description, asked.seed)};
}

void tell_if_labels_hardly_repeat(const Encoding& encoding, const Dataset& data, const Notes& note) {
  constexpr Index kEnoughExamples = 10;
  if (encoding.task != TaskKind::classify || data.size() < kEnoughExamples ||
      2 * encoding.outputs.size() <= data.size())
    return;
  note(message("{}: its {} examples have {} different labels, too many to learn", data.file.name, data.size(),
               encoding.outputs.size())
           .remedy("check {}", Setting{"target_column"})
           .remedy("give {} if they are numbers", Setting{"loss", {"mse"}}));
}

SavedModel earlier_model(const RunOptions& asked) {
  SavedModel model = load_model(asked.init);
  const ModelDescription& description = model.description;
  const Encoding& encoding = model.encoding;
  const auto agree = [&](const char* option, const auto& given, const auto& stored, const auto& shown) {
    require(!given || *given == stored, message("{} has {}", asked.init, Setting{option, {fmt::format("{}", shown)}})
                                            .remedy("drop that option")
                                            .remedy("drop {}", Setting{"init"}));
  };
  require(encoding.task == asked.task, message("{} is a {} model", asked.init, name_of(encoding.task))
                                           .remedy("train that task")
                                           .remedy("drop {}", Setting{"init"}));
  require(
      !asked.bidirectional || description.bidirectional,
      message("{} has one direction", asked.init).remedy("drop {}", Message::any_of({{"bidirectional"}, {"init"}})));
  require(!asked.layer_norm || description.layer_norm,
          message("{} has no layer norm", asked.init).remedy("drop {}", Message::any_of({{"layer_norm"}, {"init"}})));
  require(!asked.encoding.min_count && asked.encoding.max_vocabulary == 0,
          message("{} keeps the model's vocabulary", Setting{"init"})
              .remedy("drop {} and {}", Setting{"min_count"}, Setting{"max_vocabulary"}));
  agree("cell", asked.cell, description.cell, name_of(description.cell));
  agree("hidden", asked.hidden, description.hidden, description.hidden);
  agree("layers", asked.layers, description.layers, description.layers);
  agree("heads", asked.heads, description.heads, description.heads);
  agree("embed", asked.embed, description.input, description.input);
  agree("unit", asked.encoding.unit, encoding.unit, name_of(encoding.unit));
  agree("target_unit", asked.encoding.target_unit, encoding.target_unit, name_of(encoding.target_unit));
  agree("recurrence", asked.recurrence, description.architecture,
        description.architecture == Architecture::output_recurrence ? "output" : "hidden");
  agree("loss", asked.labels, encoding.regression() ? Labels::numbers : Labels::classes,
        encoding.regression() ? "mse" : "nll");
  const ForecastRequest& request = asked.encoding.forecast;
  agree("horizon", request.horizon > 0 ? std::optional(request.horizon) : std::nullopt, encoding.window.horizon,
        encoding.window.horizon);
  agree("context", request.context, encoding.window.context, encoding.window.context);
  agree("patch", request.patch, encoding.window.patch, encoding.window.patch);
  agree("season", request.season, encoding.window.season, encoding.window.season);
  agree("source_order", asked.reverse_source, encoding.reverse_source,
        encoding.reverse_source ? "reversed" : "forward");
  return model;
}

/// A model that goes on training could never learn a label that it has no class for.
void require_known_labels(const Coverage& coverage, TaskKind task, const Dataset& data) {
  if (task == TaskKind::seq2seq || coverage.outputs.count == 0) return;
  fail(Error::Kind::bad_input, message("{}: {}", data.file.name, describe_unknowns(coverage.outputs, "labels"))
                                   .remedy("drop {} to train a model that has them", Setting{"init"}));
}

/// Cuts sentences into pieces, and takes out pairs that are too long.
void limit_lengths(TaskKind task, Index limit, Dataset& data, const Notes& note) {
  std::vector<Index> fitting;
  Index first_line = 0;
  for (Index i = 0; i < data.size(); ++i) {
    if (greater(data.length(i), data.target_length(i)) <= limit) {
      fitting.push_back(i);
    } else if (first_line == 0) {
      first_line = data.line(i);
    }
  }
  const Index count = data.size() - std::ssize(fitting);
  if (count == 0) return;
  if (task == TaskKind::seq2seq && fitting.empty()) {
    fail(Error::Kind::bad_input, message("every pair in {} has a side longer than {} tokens", data.file.name, limit)
                                     .remedy("raise {}", Setting{"seq_len"}));
  }
  note(at_line(data.file, first_line,
               message("{} of {} examples, this the first, are longer than {}, and are {}", count, data.size(),
                       Setting{"seq_len"}, task == TaskKind::tag ? "trained on in pieces" : "left out")));
  data = task == TaskKind::tag ? data.in_pieces(limit) : data.subset(fitting);
}

/// Without validation data, a forecaster leaves the end of each series for that.
void choose_training_rows(const RunOptions& asked, Index horizon, Dataset& data) {
  data.use = WindowUse::training;
  if (asked.task == TaskKind::forecast && !asked.valid.given()) data.rows = rows_before_end(*data.table, horizon);
}

/// The first of these forecasts look back into the training data, if they follow it.
std::optional<Dataset> forecasts_to_validate(const WindowShape& shape, const Dataset& train,
                                             std::optional<Dataset> given, const Notes& note) {
  if (given) {
    given->take(with_past(*given->table, *train.table, shape.context), true);
    return given;
  }
  Dataset end{
      .file = train.file, .table = train.table, .rows = all_rows(*train.table), .fingerprint = train.fingerprint};
  bool has_window = false;
  for (std::size_t series = 0; series < end.rows.size(); ++series) {
    RowRange& rows = end.rows[series];
    has_window = has_window || rows.end - greater(train.rows[series].end, rows.first + shape.context) >= shape.horizon;
    rows.first = train.rows[series].end;
  }
  if (has_window) return end;
  note(message("{} is too short to hold its end out, so the model is not validated and has no interval",
               train.file.name));
  return std::nullopt;
}

/// A batch size that was not asked for shrinks to fit a short text.
std::unique_ptr<BatchSource> text_source(const RunOptions& asked, const Recipe& recipe, const Dataset& data,
                                         const Notes& note) {
  const Index steps = asked.seq_len.value_or(recipe.steps_per_batch), rows = asked.batch.value_or(recipe.batch);
  const Index least_rows = asked.batch.value_or(1), tokens = std::ssize(data.corpus);
  if (tokens <= least_rows * steps && !asked.lenient) {
    fail(Error::Kind::bad_input,
         message("{} is too short: it has {} tokens, and a batch of {} x {} needs at least {}", data.file.name, tokens,
                 least_rows, steps, least_rows * steps + 1)
             .remedy("lower {}", least_rows > 1 ? Message::any_of({{"batch"}, {"seq_len"}}) : Setting{"seq_len"})
             .remedy("give a longer text"));
  }
  auto source = corpus_source(data.corpus, rows, steps);
  if (source->largest().rows < rows) {
    note(fmt::format(
        "{}: its {} tokens are too short for a batch of {} x {}, so the batch is {}; a longer text trains better",
        data.file.name, tokens, rows, steps, source->largest().rows));
  }
  return source;
}

}  // namespace

void check_options(const RunOptions& asked, int ranks) {
  require(asked.task != TaskKind::lm || !asked.bidirectional,
          message("a bidirectional language model would see the tokens that it must predict")
              .remedy("drop {}", Setting{"bidirectional"}));
  require(!asked.steps || !asked.epochs,
          message("{} and {} both say how long to train", Setting{"steps"}, Setting{"epochs"}).remedy("give one"));
  require(asked.task != TaskKind::forecast || asked.encoding.forecast.horizon > 0 || !asked.init.empty(),
          message("a forecast needs to know how far ahead it goes").remedy("give {}", Setting{"horizon"}));
  require(asked.valid.given() || asked.task == TaskKind::forecast ||
              (asked.fit.patience == 0 && asked.fit.validate_every == 0 && asked.valid.targets_path.empty()),
          message("{}, {} and {} need validation data", Setting{"patience"}, Setting{"validate_every"},
                  Setting{"valid_targets"})
              .remedy("add {}", Setting{"valid", {"FILE"}}));
  require(asked.writes_model() || (!asked.resume && asked.fit.save_every == 0),
          message("{} and {} need a file for the checkpoints", Setting{"resume"}, Setting{"save_every"})
              .remedy("add {}", Setting{"out", {"MODEL"}}));
  require(!asked.resume || asked.init.empty() || !asked.out.empty(),
          message("with {}, {} must be told which run to go on with", Setting{"init"}, Setting{"resume"})
              .remedy("add {}", Setting{"out", {"MODEL"}}));
  require(
      asked.batch.value_or(ranks * asked.accumulate) >= ranks * asked.accumulate,
      message("{} is the whole batch, and has too few rows for {} parts",
              Setting{"batch", {std::to_string(asked.batch.value_or(0))}}, ranks * asked.accumulate)
          .remedy("raise it")
          .remedy("lower {}", asked.accumulate > 1 ? Message(Setting{"accumulate"}) : Message("the number of ranks")));
  for (const RunData* source : {&asked.train, &asked.valid}) {
    require(ranks == 1 || (source->path != "-" && source->targets_path != "-"),
            "standard input reaches only one rank; give a file that all can read");
  }
  check_paths(asked);
}

TrainingPlan::TrainingPlan(const RunOptions& asked, const DeviceInfo& device, const Notes& note) {
  const TaskKind task = asked.task;
  if (asked.init.empty()) {
    train = read_new(asked, note);
    choose_training_rows(asked, asked.encoding.forecast.horizon, train);
    model = new_model(asked, train);
    tell_if_labels_hardly_repeat(model.encoding, train, note);
  } else {
    model = earlier_model(asked);
    train = read_for(model.encoding, asked.train, asked, note);
    choose_training_rows(asked, model.encoding.window.horizon, train);
    model.encoding.blend = {};
    model.encoding.intervals = {};
  }
  ModelDescription& description = model.description;
  description.dropout = asked.dropout.value_or(description.dropout);
  description.recurrent_dropout = asked.recurrent_dropout.value_or(description.recurrent_dropout);
  validate(description);
  require(
      !asked.feedback || description.architecture == Architecture::output_recurrence,
      message("{} is for output recurrence", Setting{"feedback"}).remedy("add {}", Setting{"recurrence", {"output"}}));
  if (task == TaskKind::classify && asked.seq_len) model.encoding.longest_input = *asked.seq_len;
  if (task == TaskKind::tag && train.table && asked.seq_len) model.encoding.window.context = *asked.seq_len;
  if (asked.valid.given()) valid = read_for(model.encoding, asked.valid, asked, note);

  require_known_labels(encode_and_tell(model.encoding, train, note), task, train);
  if (task == TaskKind::forecast) valid = forecasts_to_validate(model.encoding.window, train, std::move(valid), note);
  if (task != TaskKind::classify && !train.table && asked.seq_len) limit_lengths(task, *asked.seq_len, train, note);
  const Recipe recipe = recipe_for(model.encoding);
  source = task == TaskKind::lm ? text_source(asked, recipe, train, note)
                                : example_source(task, train, asked.batch.value_or(recipe.batch), asked.seed);
  // Of rows that are held out, all has been told with the training data.
  if (valid)
    asked.lenient || !asked.valid.given() ? encode(model.encoding, *valid)
                                          : encode_and_tell(model.encoding, *valid, note);

  steps = asked.steps    ? *asked.steps
          : asked.epochs ? *asked.epochs * source->steps_per_epoch()
          : asked.fit.time_limit > 0
              ? 0
              : recipe.steps(source->steps_per_epoch(), greater(tokens_per_epoch(task, train), Index{1}));
  trainer = {.network = {.precision = asked.device.precision_on(device),
                         .stack = asked.device.stack,
                         .carry_state = task == TaskKind::lm,
                         .feedback = asked.feedback.value_or(Feedback::teacher)},
             .optimizer = asked.optimizer,
             .seed = asked.seed,
             .accumulate = lesser(asked.accumulate, source->largest().rows)};
  trainer.plan_for(source->tiers());
  OptimizerSettings& optimizer = trainer.optimizer;
  optimizer.learning_rate = asked.learning_rate.value_or(recipe.learning_rate(description, optimizer.kind));
  optimizer.weight_decay = asked.weight_decay.value_or(optimizer.kind == OptimizerKind::adamw ? 0.01F : 0);
  optimizer.decay_steps = steps;
}

}  // namespace elman

#include "train/run/run_options.h"

#include "formats/config_file.h"
#include "train/run/read_option_list.h"

namespace elman {
namespace {

constexpr Index kLargestBatch = Index{1} << 24;

void add_files(OptionList& list, RunOptions& options) {
  list.group = "Files";
  list.add_path("train", "FILE", "The training data", options.train.path).required = true;
  list.add_path("valid", "FILE",
                options.task == TaskKind::forecast ? "Data to score the model on; by default the end of each series"
                                                   : "Data to score the model on as it trains",
                options.valid.path);
  if (options.task == TaskKind::seq2seq || options.task == TaskKind::classify) {
    list.add_path("train_targets", "FILE", message("The targets, if {} has the inputs alone", Setting{"train"}),
                  options.train.targets_path);
    list.add_path("valid_targets", "FILE", message("The same for {}", Setting{"valid"}), options.valid.targets_path);
  }
  list.add_path("out", "MODEL",
                options.has_default_out ? "By default model.safetensors, or the next such name that is free"
                                        : "Where the model and its checkpoints go; by default nowhere",
                options.out);
  list.add_path("init", "MODEL", "Start from this model's weights and vocabulary", options.init);
  list.add_integer("save_every", "Write a checkpoint every N steps, besides every two minutes", options.fit.save_every,
                   1);
  list.add_flag("resume", message("Go on from the checkpoint in or beside {}, if there is one", Setting{"out"}),
                options.resume);
  list.add_flag("overwrite", "Replace an unfinished run, or files of another kind", options.overwrite);
  list.add_path("log", "FILE.jsonl", "A JSON object for each step", options.log);
  list.add_path("report", "FILE.html", "A page with curves, metrics and samples", options.report);
}

void add_forecast(OptionList& list, ForecastRequest& request) {
  list.group = "Forecast";
  list.add_integer("horizon", "How many rows to forecast", request.horizon, 1, kLargestWidth).required = true;
  list.add_integer("context", "How many rows the model reads; by default chosen from the data, as are the next two",
                   request.context, 2);
  list.add_integer("patch", "How many of those it takes in at a step", request.patch, 1, kLargestWidth);
  list.add_integer("season", "After how many rows the series repeats itself", request.season, 1, kLargestWidth);
  list.add_real("network_share", "The rest of a forecast is smoothing; by default the held-out rows decide",
                request.network_share, 0, 1);
}

void add_data(OptionList& list, RunOptions& options) {
  options.task == TaskKind::lm ? add_encoding_option(list, options.read) : add_read_options(list, options.read, true);
  list.group = "Reading";
  if (options.task == TaskKind::forecast) return add_forecast(list, options.encoding.forecast);
  EncodingOptions& encoding = options.encoding;
  list.add_choice("unit", "What a token is", encoding.unit, kUnits);
  if (options.task == TaskKind::seq2seq)
    list.add_choice("target_unit", "If the targets' is another", encoding.target_unit, kUnits);
  list.add_integer("min_count", "Rarer tokens become <unk>", encoding.min_count, 1);
  list.add_integer("max_vocabulary", "So do all but the N commonest", encoding.max_vocabulary, 1, kLargestVocabulary);
}

void add_model(OptionList& list, RunOptions& options) {
  list.group = "Model";
  list.add_choice("cell", "The recurrent cell", options.cell, named_cells());
  list.add_integer("hidden", "Units in each layer and direction", options.hidden, 1, kLargestWidth);
  list.add_integer("layers", "By default 1", options.layers, 1, kMostLayers);
  list.add_integer("heads", "Divide each layer's units among N recurrences; by default 1", options.heads, 1,
                   kLargestWidth);
  list.add_flag("layer_norm", "Normalise the sums of an lstm or gru", options.layer_norm);
  if (options.task != TaskKind::forecast)
    list.add_integer("embed", "The width of a token's embedding", options.embed, 1, kLargestWidth);
  list.add_flag(
      "bidirectional",
      options.task == TaskKind::lm ? "Refused: the model would see its targets" : "Read the input in both directions",
      options.bidirectional);
  list.add_real("dropout", "On embeddings, between layers and before the head", options.dropout, 0, 1);
  list.add_real("recurrent_dropout", "On the state, with one mask for each sequence", options.recurrent_dropout, 0, 1);
  if (options.task == TaskKind::tag) {
    list.add_named<Architecture>(
        "recurrence", "What a step gets from the one before; by default its hidden state", options.recurrence,
        {{"hidden", Architecture::hidden_recurrence}, {"output", Architecture::output_recurrence}});
    list.add_choice("feedback",
                    "In training, output recurrence gets the true tag (the default), a mix, or its own output",
                    options.feedback, kFeedbacks);
  }
  if (options.task == TaskKind::classify || options.task == TaskKind::tag) {
    list.add_named<Labels>("loss", "With mse, the output is a number", options.labels,
                           {{"nll", Labels::classes}, {"mse", Labels::numbers}});
  } else if (options.task == TaskKind::seq2seq) {
    list.add_named<bool>("source_order", "By default reversed, unless the encoder is bidirectional",
                         options.reverse_source, {{"reversed", true}, {"forward", false}});
  }
}

void add_training(OptionList& list, RunOptions& options) {
  constexpr std::array kLengthHelp{
      "Steps of truncated back-propagation", "Train on longer sentences or series in pieces of N steps",
      "The model reads only the first N steps of an input", "Do not train on pairs with a longer side"};
  OptimizerSettings& optimizer = options.optimizer;
  list.group = "Training";
  list.add_integer("batch", "Sequences in a step, over all ranks", options.batch, 1, kLargestBatch);
  list.add_integer("accumulate", "Take a rank's share of the batch in N parts, to save memory", options.accumulate, 1,
                   kLargestBatch);
  if (options.task != TaskKind::forecast)
    list.add_integer("seq_len", kLengthHelp.at(static_cast<std::size_t>(options.task)), options.seq_len, 1);
  list.add_integer("steps", "How long to train; the rate decays to zero over it", options.steps, 1);
  list.add_integer("epochs", "The same in passes over the data", options.epochs, 1);
  list.add_real("time_limit",
                message("The same in seconds; with {}, whichever ends first", Message::any_of({{"steps"}, {"epochs"}})),
                options.fit.time_limit, 1e-3)
      .placeholder = "SECONDS";
  list.add_choice("optimizer", "By default adam", optimizer.kind, kOptimizers);
  list.add_real("lr", "The first step's learning rate", options.learning_rate, 0);
  list.add_real("momentum", "SGD's, and Adam's first beta; by default 0.9", optimizer.momentum, 0, 0.9999);
  list.add_real("weight_decay", "By default 0.01 for adamw, else 0", options.weight_decay, 0);
  list.add_real("clip", "The largest gradient norm, or 0 for none; by default 1", optimizer.clip, 0);
  list.add_integer("seed", "Of the weights, batches and dropout; by default 1", options.seed, 0,
                   std::numeric_limits<Index>::max());
  list.add_flag("alone", "Train a model of its own, even under mpirun, srun or torchrun", options.alone);
  list.group = "Validation";
  list.add_integer("validate_every", "In steps; by default each epoch and each fifth of the run",
                   options.fit.validate_every, 1);
  list.add_integer("patience", "Stop after N validations in a row with no new best", options.fit.patience, 1);
  list.add_named<bool>("keep", "Which model to save; by default the best", options.fit.keep_best,
                       {{"best", true}, {"last", false}});
}

}  // namespace

void add_run_options(OptionList& list, RunOptions& options) {
  for (const auto add : {add_files, add_data, add_model, add_training}) add(list, options);
  add_device_options(list, options.device);
  add_plan_options(list, options.device);
  list.group = "Options";
  list.add_path(std::string(kConfigOption), "FILE", "Options as lines of name = value; the command line overrides them",
                options.config);
}

}  // namespace elman

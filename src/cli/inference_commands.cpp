// The commands that run a saved model: eval, predict and generate.

#include <algorithm>
#include <memory>
#include <ostream>
#include <random>

#include "base/fail.h"
#include "base/unicode.h"
#include "cli/output.h"
#include "cli/predict_input.h"
#include "cli/program.h"
#include "cli/table_output.h"
#include "formats/data_for_model.h"
#include "formats/model_file.h"
#include "inference/generation.h"
#include "inference/prediction.h"
#include "model/parts.h"
#include "train/run/device_options.h"
#include "train/run/read_option_list.h"

namespace elman::cli {
namespace {

constexpr Index kLongestOutput = 100'000, kLargestBatch = Index{1} << 20;

struct Arguments {
  std::string model;
  DatasetSource source{.path = std::string(kStandardInput)};
  bool json = false, interval = false;
  DeviceOptions device;
  InferenceOptions inference;
  GenerationOptions generation{.length = 500};
  std::optional<Index> seed;
};

/// Only the CPU has int8, so then that is the automatic choice.
DeviceOptions device_for(const Arguments& arguments) {
  DeviceOptions options = arguments.device;
  if (arguments.inference.int8 && options.kind == DeviceOptions::Kind::automatic)
    options.kind = DeviceOptions::Kind::cpu;
  return options;
}

/// A model on the chosen device.
struct Loaded {
  Loaded(const SavedModel& saved, const Arguments& arguments)
      : device(open_device(device_for(arguments))),
        model(*device.backend, saved.description, saved.weights),
        options(arguments.inference) {
    options.precision = arguments.device.precision_on(device.backend->info());
    options.stack = arguments.device.stack;
    if (options.int8) require_int8(*device.backend, saved.description);
  }

  void tell(const Console& console) const {
    const bool keeps_floats = options.int8 && model.description().architecture == Architecture::output_recurrence;
    console.note(fmt::format("Ran in {} on {}{}", options.int8 && !keeps_floats ? "int8" : name_of(options.precision),
                             device.description,
                             keeps_floats ? "; output recurrence has no layer that int8 serves" : ""));
  }

  OpenDevice device;
  Model model;
  InferenceOptions options;
};

SavedModel load_for(const Arguments& arguments) {
  SavedModel saved = load_model(arguments.model);
  const TaskKind task = saved.encoding.task;
  const InferenceOptions& options = arguments.inference;
  require(task == TaskKind::seq2seq || (options.beam == 1 && options.max_length == 0 &&
                                        (arguments.source.targets_path.empty() || task == TaskKind::classify)),
          "--beam, --max-length and --targets are for seq2seq, and {} is a {} model; drop them", arguments.model,
          name_of(task));
  require(options.feedback == Feedback::free || saved.description.architecture == Architecture::output_recurrence,
          "--feedback is for output recurrence, which {} does not have; drop it", arguments.model);
  require(!arguments.interval || task == TaskKind::forecast,
          "--interval is for forecasts, and {} is a {} model; drop it", arguments.model, name_of(task));
  require(!arguments.interval || !saved.encoding.intervals.empty(),
          "{} has no interval, since its training has not finished or had nothing held out; drop --interval",
          arguments.model);
  return saved;
}

void tell_of_cut_outputs(Index cut, Index all, const Console& console) {
  if (cut > 0)
    console.note(fmt::format("{} of {} outputs did not end, and were cut off; --max-length allows more", cut, all));
}

void run_eval(Arguments& arguments, const Console& console) {
  const SavedModel saved = load_for(arguments);
  const Loaded loaded(saved, arguments);
  arguments.source.options.note = console.notes();
  Dataset data = read_dataset(saved.encoding.task, as_trained(saved.encoding, arguments.source));
  encode_and_tell(saved.encoding, data, console.notes());
  const Evaluation evaluation = Evaluator(loaded.model, saved.encoding, loaded.options).evaluate(data);
  require_finite(evaluation, data);
  loaded.tell(console);
  tell_of_cut_outputs(std::ranges::count_if(evaluation.predictions, &Prediction::cut_off), data.size(), console);
  console.out << (arguments.json ? evaluation_as_json(evaluation) : evaluation_as_text(evaluation));
}

std::string json_list(std::span<const std::string> texts) {
  std::string list;
  for (const std::string& text : texts) list.append(list.empty() ? "" : ", ").append(json_string(text));
  return "[" + list + "]";
}

/// JSON cannot hold bytes that are not UTF-8, so such an output is escaped as in plain text, and marked.
std::string json_output(const Encoding& encoding, const Prediction& prediction) {
  if (encoding.regression()) return json_number(prediction.value);
  if (encoding.task == TaskKind::tag) return json_list(prediction.tags);
  if (find_invalid_utf8(prediction.text) == std::string_view::npos) return json_string(prediction.text);
  return json_string(escaped(prediction.text)) + R"(, "escaped": true)";
}

/// The key and value that follow an output, unless that is a number.
std::string json_likelihood(const Encoding& encoding, const Prediction& prediction) {
  const std::span<const float> all = prediction.probabilities;
  if (encoding.regression()) return "";
  if (encoding.task == TaskKind::seq2seq) return fmt::format(R"(, "probability": {:.7g})", all.front());
  std::string objects;
  for (std::size_t first = 0; first < all.size(); first += encoding.outputs.size()) {
    objects.append(first == 0 ? "" : ", ").append(json_probabilities(encoding.outputs, all.subspan(first)));
  }
  return R"(, "probabilities": )" + (encoding.task == TaskKind::tag ? '[' + objects + ']' : objects);
}

std::string prediction_as_json(const Encoding& encoding, const Example& example, const Prediction* prediction) {
  const bool tags = encoding.task == TaskKind::tag;
  const std::string input = encoding.series() ? "null" : tags ? json_list(example.words) : json_string(example.input);
  return fmt::format(
      R"({{"line": {}, "input": {}, "output": {}}})", example.line, input,
      prediction != nullptr ? json_output(encoding, *prediction) + json_likelihood(encoding, *prediction) : "null");
}

std::string prediction_as_text(const Example& example, const Prediction* prediction) {
  if (prediction == nullptr) return "";
  std::string text = escaped(prediction->text);
  for (std::size_t word = 0; word < example.words.size(); ++word) {
    text += fmt::format("{}\t{}\n", escaped(example.words[word]), escaped(prediction->tags[word]));
  }
  return text;
}

/// Returns how many outputs were cut off.
Index write_predictions(const Evaluator& evaluator, const Dataset& data, const Arguments& arguments,
                        std::ostream& out) {
  const Encoding& encoding = evaluator.encoding();
  if (data.table) {
    encoding.task == TaskKind::forecast ? write_forecasts(evaluator, data, arguments.interval, arguments.json, out)
                                        : write_step_answers(evaluator, data, arguments.json, out);
    return 0;
  }
  Index cut = 0;
  predict_each(evaluator, data, [&](Index i, const Prediction* prediction) {
    Example example = data.examples[i];
    example.line = data.file.real_line(example.line);
    out << (arguments.json ? prediction_as_json(encoding, example, prediction)
                           : prediction_as_text(example, prediction))
        << '\n';
    if (prediction != nullptr && prediction->cut_off) ++cut;
  });
  return cut;
}

void add_to(Coverage& total, const Coverage& piece) {
  total.cut += piece.cut;
  total.inputs.count += piece.inputs.count;
  total.inputs.total += piece.inputs.total;
  if (piece.inputs.first.size() > total.inputs.first.size()) total.inputs.first = piece.inputs.first;
}

void run_predict(Arguments& arguments, const Console& console) {
  const SavedModel saved = load_for(arguments);
  const Encoding& encoding = saved.encoding;
  require(encoding.task != TaskKind::lm, "{} is a language model; use `elman generate` or `elman eval`",
          arguments.model);
  arguments.inference.probabilities = arguments.json;
  const Loaded loaded(saved, arguments);
  arguments.source.options.note = console.notes();
  const Evaluator evaluator(loaded.model, encoding, loaded.options);
  Coverage untold;  // What a pipe's pieces lacked is told once, at its end.
  Index examples = 0, cut = 0;
  read_inputs(encoding, arguments.source, [&](Dataset& data, bool is_whole) {
    is_whole ? static_cast<void>(encode_and_tell(encoding, data, console.notes()))
             : add_to(untold, encode(encoding, data));
    cut += write_predictions(evaluator, data, arguments, console.out);
    examples += data.size();
    if (!is_whole) console.flush();
  });
  tell_coverage(encoding, untold, input_name(arguments.source.path), examples, console.notes());
  loaded.tell(console);
  tell_of_cut_outputs(cut, examples, console);
}

void run_generate(Arguments& arguments, const Console& console) {
  const SavedModel saved = load_model(arguments.model);
  const Encoding& encoding = saved.encoding;
  require(encoding.task == TaskKind::lm, "{} is a {} model, not a language model; use `elman predict`", arguments.model,
          name_of(encoding.task));
  const Loaded loaded(saved, arguments);
  GenerationOptions& options = arguments.generation;
  options.precision = loaded.options.precision;
  options.stack = loaded.options.stack;
  options.int8 = loaded.options.int8;
  options.seed = arguments.seed ? *arguments.seed : std::random_device()();
  options.prompt = decode_for(encoding.unit, {"the prompt", options.prompt}).text;
  if (const Unknowns unknowns = find_unknowns(encoding, options.prompt); unknowns.count > 0) {
    console.note(fmt::format("the prompt: {}; they are read as <unk>", describe_unknowns(unknowns, "tokens")));
  }

  // A terminal would obey control characters. Whole lines are held back, so that no character is split.
  std::string line;
  generate(loaded.model, encoding, options, [&](std::string_view piece) {
    line += piece;
    if (!line.ends_with('\n')) return;
    console.out << (console.out_is_terminal ? printable(line) : line) << std::flush;
    line.clear();
  });
  console.out << (console.out_is_terminal && !line.empty() ? printable(line) + '\n' : line) << std::flush;
}

Command model_command(std::string name, std::string help, const std::shared_ptr<Arguments>& arguments,
                      void (*run)(Arguments&, const Console&)) {
  Command command{std::move(name), std::move(help),
                  [arguments, run](const Console& console) { run(*arguments, console); }};
  command.add_path("MODEL", "FILE", "A file that `elman train` wrote", arguments->model).required = true;
  return command;
}

/// Those of training, with int8 as a further precision.
void add_running_options(Command& command, Arguments& arguments) {
  add_device_options(command, arguments.device);
  add_plan_options(command, arguments.device);
  Option& precision = *std::ranges::find(command.options, "precision", &Option::name);
  precision.placeholder += "|int8";
  precision.help.append("; int8 is for the CPU");
  precision.parse = [&arguments, choices = precision.placeholder](const std::string& value) {
    const auto* const found = std::ranges::find(kPrecisions, value, [](Precision each) { return name_of(each); });
    arguments.inference.int8 = value == "int8";
    if (found == kPrecisions.end() && !arguments.inference.int8) fail_to_parse(value, "one of " + choices);
    arguments.device.precision = arguments.inference.int8 ? Precision::fp32 : *found;
  };
}

void add_inference_options(Command& command, Arguments& arguments, bool labels) {
  InferenceOptions& options = arguments.inference;
  command.add_integer("batch", "Rows at a time; for a language model, stretches of the text", options.batch, 1,
                      kLargestBatch);
  command.group = "Decoding, for seq2seq";
  command.add_integer("beam", "Hypotheses kept; 1, the default, is greedy search", options.beam, 1, kWidestBeam);
  command.add_real("length_penalty", "They are ranked by log-probability / length^X; by default 1",
                   options.length_penalty, 0, 4);
  command.add_integer("max_length", "The most tokens in an output; by default set by the training data",
                      options.max_length, 1, kLongestOutput);
  add_read_options(command, arguments.source.options, labels);
  add_running_options(command, arguments);
}

}  // namespace

Command eval_command() {
  const auto arguments = std::make_shared<Arguments>();
  Command command = model_command("eval", "Score a model on a file", arguments, run_eval);
  command.add_path("FILE", "FILE", "Like the training file; - or none for standard input", arguments->source.path);
  command.add_flag("json", "Write the scores as one JSON object", arguments->json);
  command.add_path("targets", "FILE", "For seq2seq and .npy files: the targets, if FILE has the inputs alone",
                   arguments->source.targets_path);
  command.add_choice("feedback", "For output recurrence: its own outputs, the default, or the true tags",
                     arguments->inference.feedback, std::array{Feedback::free, Feedback::teacher});
  add_inference_options(command, *arguments, true);
  return command;
}

Command predict_command() {
  const auto arguments = std::make_shared<Arguments>();
  Command command = model_command("predict", "Tag, classify, translate or forecast new inputs", arguments, run_predict);
  command.add_path("FILE", "FILE", "An input a line, or like the training file; - or none for standard input",
                   arguments->source.path);
  command.add_flag("json", "Write a JSON object for each input, with probabilities", arguments->json);
  command.add_flag("interval", "For a forecast: add the ends of an 80% interval", arguments->interval);
  add_inference_options(command, *arguments, false);
  return command;
}

Command generate_command() {
  const auto arguments = std::make_shared<Arguments>();
  GenerationOptions& options = arguments->generation;
  Command command = model_command("generate", "Sample text from a language model", arguments, run_generate);
  command.add_text("prompt", "TEXT", "The text to go on from; it is written out first", options.prompt);
  command.add_integer("length", "Tokens to add; by default 500", options.length, 0);
  command.add_real("temperature", "Lower is more cautious, and 0 takes the likeliest; by default 1",
                   options.sampling.temperature, 0);
  command.add_integer("top_k", "Draw from the N likeliest tokens only", options.sampling.top_k, 0);
  command.add_integer("seed", "Gives the same text each time", arguments->seed, 0, std::numeric_limits<Index>::max());
  add_running_options(command, *arguments);
  return command;
}

}  // namespace elman::cli

#pragma once

// The model level in C++ (17 or later): train, save, load and run whole networks on text and series. All data is in
// host memory and is copied, and each call waits for its result. A failure throws elman::Error.

#include <exception>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "elman/plan.h"

namespace elman {
inline namespace v1 {

enum class Task : std::int32_t {
  lm = ELMAN_LM,
  tag = ELMAN_TAG,
  classify = ELMAN_CLASSIFY,
  seq2seq = ELMAN_SEQ2SEQ,
  forecast = ELMAN_FORECAST,
};

enum class Unit : std::int32_t { automatic, character = ELMAN_CHARACTERS, word = ELMAN_WORDS, byte = ELMAN_BYTES };

enum class Side : std::int32_t { inputs = ELMAN_INPUTS, outputs = ELMAN_OUTPUTS };

/// One input and, for training, its answer.
struct Example {
  std::string input{};          ///< A tagger's words are separated by white space.
  std::string target{};         ///< A label, a target sequence, or a tag for each word.
  std::vector<float> frames{};  ///< Instead of `input`, a series: [steps, frame_width].
  std::int64_t frame_width = 1;
  double value = 0;  ///< Instead of `target`, in a regression.
  /// For a tagger, instead of `input` and `target`: words and their tags, which may hold white space.
  std::vector<std::string> words{}, tags{};
  std::vector<double> double_frames{};  ///< Instead of `frames`, for values that float would round, such as times.
  /// A tagger of series has `tags` for its steps or, in a regression, these: [steps, numbers].
  std::vector<double> step_values{};
};

using Examples = std::vector<Example>;

struct Sampling {
  double temperature = 1;  ///< Zero takes the likeliest token.
  std::int64_t top_k = 0;  ///< Only so many of the likeliest tokens can be drawn. Zero: all.
  std::uint64_t seed = 1;
};

/// C's structs, as in plan.h.
using Batch = elman_batch;
using Decoding = elman_decoding;
using ModelInfo = elman_model_info;
using Outcome = elman_outcome;
using Progress = elman_progress;

namespace detail {

inline elman_text view_of(std::string_view text) { return {text.data(), text.size()}; }
inline std::string copy_of(elman_text text) { return {text.data, text.bytes}; }

/// Examples as C takes them. They must outlive this.
class Views {
 public:
  explicit Views(const Examples& examples) {
    for (const Example& example : examples) {
      elman_example& view = views_.emplace_back(sized<elman_example>());
      view.input = view_of(example.input);
      view.target = view_of(example.target);
      view.value = example.value;
      view_words(example, view);
      view_frames(example, view);
    }
  }
  Views(const Views&) = delete;

  const elman_example* data() const { return views_.data(); }
  std::size_t size() const { return views_.size(); }

 private:
  void view_words(const Example& example, elman_example& view) {
    const bool is_series = !example.frames.empty() || !example.double_frames.empty();
    if (!example.tags.empty() && example.tags.size() != example.words.size() && !is_series) {
      throw Error(Error::Kind::invalid_argument, "an example has " + std::to_string(example.words.size()) +
                                                     " words and " + std::to_string(example.tags.size()) + " tags");
    }
    view.words = list_of(example.words);
    view.tags = list_of(example.tags);
    view.word_count = is_series && example.words.empty() ? example.tags.size() : example.words.size();
  }

  const elman_text* list_of(const std::vector<std::string>& texts) {
    if (texts.empty()) return nullptr;
    std::vector<elman_text>& list = lists_.emplace_back();
    for (const std::string& text : texts) list.push_back(view_of(text));
    return list.data();
  }

  static void view_frames(const Example& example, elman_example& view) {
    const auto count = static_cast<std::int64_t>(example.frames.size() + example.double_frames.size());
    if (count == 0) return;
    if (example.frame_width < 1 || count % example.frame_width != 0) {
      throw Error(Error::Kind::invalid_argument,
                  std::to_string(count) + " numbers are not whole frames of " + std::to_string(example.frame_width));
    }
    if (!example.frames.empty()) view.frames = example.frames.data();
    if (!example.double_frames.empty()) view.double_frames = example.double_frames.data();
    view.steps = count / example.frame_width;
    view.frame_width = example.frame_width;
    const auto values = static_cast<std::int64_t>(example.step_values.size());
    if (values % view.steps != 0) {
      throw Error(Error::Kind::invalid_argument,
                  std::to_string(values) + " step values do not suit " + std::to_string(view.steps) + " steps");
    }
    view.step_values = example.step_values.data();
    view.step_value_width = values / view.steps;
  }

  std::vector<elman_example> views_;
  std::vector<std::vector<elman_text>> lists_;
};

/// Calls the application's functions for C, and carries what they throw around it. After that it ends the training.
struct Relay {
  const std::function<bool(const Progress&)>* observer = nullptr;
  const std::function<void(std::int32_t, std::string_view)>* listener = nullptr;
  std::exception_ptr thrown{};

  static std::int32_t observe(void* context, const Progress* progress) noexcept {
    Relay& relay = *static_cast<Relay*>(context);
    bool goes_on = !*relay.observer;
    if (*relay.observer) relay.attempt([&] { goes_on = (*relay.observer)(*progress); });
    return goes_on && !relay.thrown ? 0 : 1;
  }

  static void note(void* context, std::int32_t kind, const char* line) noexcept {
    Relay& relay = *static_cast<Relay*>(context);
    relay.attempt([&] { (*relay.listener)(kind, line); });
  }

  template <class Call>
  void attempt(const Call& call) noexcept {
    try {
      if (!thrown) call();
    } catch (...) {
      thrown = std::current_exception();
    }
  }
};

}  // namespace detail

/// Stands for the precision ELMAN_INT8.
struct Int8 {
  explicit Int8() = default;
};

/// For one thread at a time. It may outlive its Device.
class Model : public detail::Owner<elman_model, elman_model_destroy> {
 public:
  /// Reads a file that `elman train` or `save` wrote. The precision is by default the device's own.
  Model(const Device& device, const std::string& path, std::optional<Precision> precision = {}) {
    own(elman_model_load, device.get(), path.c_str(), precision ? detail::code_of(*precision) : 0);
  }

  Model(const Device& device, const std::string& path, Int8 /*precision*/) {
    own(elman_model_load, device.get(), path.c_str(), ELMAN_INT8);
  }

  void save(const std::string& path) const { detail::throw_unless_ok(elman_model_save(get(), path.c_str())); }

  ModelInfo info() const {
    auto info = detail::sized<ModelInfo>();
    detail::throw_unless_ok(elman_model_inspect(get(), &info));
    return info;
  }

  /// For each example a label, a number, a target sequence, or tags separated by tabs; nothing if it is blank.
  std::vector<std::string> predict(const Examples& examples, const Decoding& decoding = {}) const {
    const Decoding whole = detail::sized(decoding);
    std::vector<elman_text> outputs(examples.size());
    detail::throw_unless_ok(
        elman_model_predict(get(), detail::Views(examples).data(), examples.size(), &whole, outputs.data()));
    std::vector<std::string> texts;
    texts.reserve(outputs.size());
    for (const elman_text output : outputs) texts.push_back(detail::copy_of(output));
    return texts;
  }

  /// The prompt, and `length` more tokens from a language model.
  std::string generate(std::string_view prompt, std::int64_t length, const Sampling& sampling = {}) const {
    auto generation = detail::sized<elman_generation>();
    generation.prompt = detail::view_of(prompt);
    generation.length = length;
    generation.temperature = sampling.temperature;
    generation.top_k = sampling.top_k;
    generation.seed = sampling.seed;
    elman_text text{};
    detail::throw_unless_ok(elman_model_generate(get(), &generation, &text));
    return detail::copy_of(text);
  }

  std::vector<std::int32_t> encode(std::string_view text, Side side = Side::inputs) const {
    const std::int32_t* ids = nullptr;
    std::size_t count = 0;
    detail::throw_unless_ok(
        elman_model_encode(get(), static_cast<std::int32_t>(side), detail::view_of(text), &ids, &count));
    return {ids, ids + count};
  }

  /// The ids of an example's input, which may be a tagger's `words`.
  std::vector<std::int32_t> encode_example(const Example& example) const {
    const Examples one{example};
    const std::int32_t* ids = nullptr;
    std::size_t count = 0;
    detail::throw_unless_ok(elman_model_encode_example(get(), detail::Views(one).data(), &ids, &count));
    return {ids, ids + count};
  }

  std::string token(std::int32_t id, Side side = Side::outputs) const {
    elman_text text{};
    detail::throw_unless_ok(elman_model_token(get(), static_cast<std::int32_t>(side), id, &text));
    return detail::copy_of(text);
  }

  /// Fills the caller's `count` numbers, in the shape that elman_model_logits gives.
  void logits(const Batch& batch, float* logits, std::size_t count) const {
    const Batch whole = detail::sized(batch);
    detail::throw_unless_ok(elman_model_logits(get(), &whole, logits, count));
  }

 private:
  friend class Trainer;
  friend struct TrainingRun;
  Model() = default;
};

/// As elman_training. Whatever is empty or zero is chosen to suit the data, as `elman train` chooses it.
struct Training {
  Task task = Task::lm;
  bool regression = false;
  Unit unit = Unit::automatic;
  std::optional<Cell> cell{};
  int layers = 1;
  bool bidirectional = false;
  std::optional<Precision> precision{};
  std::optional<float> dropout{};
  float learning_rate = 0;
  std::int64_t embed = 0;
  std::int64_t hidden = 0;
  std::int64_t batch = 0;
  std::int64_t window = 0;
  std::int64_t steps = 0;
  std::uint64_t seed = 1;
  std::int64_t heads = 1;
  bool layer_norm = false;
};

class Trainer {
 public:
  /// Is told of each step, and returns whether to go on. What it throws comes out of `fit`.
  using Observer = std::function<bool(const Progress&)>;

  explicit Trainer(const Training& training, Observer observer = {}) : observer_(std::move(observer)) {
    fields_.task = static_cast<std::int32_t>(training.task);
    fields_.regression = training.regression ? 1 : 0;
    fields_.unit = static_cast<std::int32_t>(training.unit);
    fields_.cell = training.cell ? detail::code_of(*training.cell) : 0;
    fields_.layers = training.layers;
    fields_.bidirectional = training.bidirectional ? 1 : 0;
    fields_.precision = training.precision ? detail::code_of(*training.precision) : 0;
    fields_.has_dropout = training.dropout ? 1 : 0;
    fields_.dropout = training.dropout.value_or(0);
    fields_.learning_rate = training.learning_rate;
    fields_.embed = training.embed;
    fields_.hidden = training.hidden;
    fields_.batch = training.batch;
    fields_.window = training.window;
    fields_.steps = training.steps;
    fields_.seed = training.seed;
    fields_.heads = training.heads;
    fields_.layer_norm = training.layer_norm ? 1 : 0;
  }

  /// Learns a vocabulary and a new model. With `validation`, the model that did best on it is kept.
  Model fit(const Device& device, const Examples& examples, const Examples& validation = {}) const {
    const detail::Views seen(examples), held_out(validation);
    detail::Relay relay{&observer_};
    elman_training fields = detail::sized(fields_);
    fields.examples = seen.data();
    fields.example_count = seen.size();
    fields.validation = held_out.data();
    fields.validation_count = held_out.size();
    fields.observe = observer_ ? &detail::Relay::observe : nullptr;
    fields.context = &relay;
    Model model;
    model.own(elman_model_train, device.get(), &fields);
    if (relay.thrown) std::rethrow_exception(relay.thrown);
    return model;
  }

 private:
  elman_training fields_{};
  Observer observer_;
};

/// As elman_run: a whole run of `elman train`, on files or on examples.
struct TrainingRun {
  Task task = Task::lm;
  /// As in {{"train", "corpus.txt"}, {"seq_len", "64"}, {"out", "lm.safetensors"}, {"resume", "true"}}.
  std::vector<std::pair<std::string, std::string>> options{};
  Examples examples{}, validation{};  ///< Instead of the options "train" and "valid".
  /// Both are optional. What they throw ends the training, and comes out of `train`.
  Trainer::Observer observer{};
  std::function<void(std::int32_t kind, std::string_view line)> note{};
  const volatile std::int32_t* stop = nullptr;

  Model train(Outcome* outcome = nullptr) const {
    std::vector<elman_option> views;
    views.reserve(options.size());
    for (const auto& [name, value] : options) views.push_back({name.c_str(), value.c_str()});
    const detail::Views seen(examples), held_out(validation);
    detail::Relay relay{&observer, &note};
    if (outcome != nullptr) outcome->size = sizeof(Outcome);
    auto run = detail::sized<elman_run>();
    run.task = static_cast<std::int32_t>(task);
    run.options = views.data();
    run.option_count = views.size();
    run.examples = seen.data();
    run.example_count = seen.size();
    run.validation = held_out.data();
    run.validation_count = held_out.size();
    run.note = note ? &detail::Relay::note : nullptr;
    run.observe = &detail::Relay::observe;
    run.context = &relay;
    run.stop = stop;
    run.outcome = outcome;
    Model model;
    model.own(elman_train, &run);
    if (relay.thrown) std::rethrow_exception(relay.thrown);
    return model;
  }
};

}  // namespace v1
}  // namespace elman

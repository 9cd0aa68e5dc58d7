#include "api/model.h"

#include <cmath>

#include "api/tables.h"
#include "inference/generation.h"
#include "inference/prediction.h"
#include "model/parts.h"

namespace elman::api {
namespace {

constexpr Index kLongestOutput = 100'000;

elman_text view_of(const std::string& text) { return {text.c_str(), text.size()}; }

const Vocabulary& vocabulary_of(const Encoding& encoding, std::int32_t side) {
  require_within("the side", side, ELMAN_INPUTS, ELMAN_OUTPUTS);
  const Vocabulary& vocabulary = side == ELMAN_INPUTS ? encoding.inputs : encoding.outputs;
  require(vocabulary.size() > 0, "the model's {} numbers, and have no ids",
          side == ELMAN_INPUTS ? "inputs are" : "outputs are");
  return vocabulary;
}

Dataset inputs_of(const Encoding& encoding, const elman_example* examples, std::size_t count) {
  Dataset data = dataset_of(
      examples, count,
      {.task = encoding.task, .unit = encoding.unit, .series = encoding.series(), .columns = &encoding.columns},
      "examples");
  encode(encoding, data);
  return data;
}

std::vector<TokenId> input_ids_of(const Encoding& encoding, const elman_example& example) {
  const Vocabulary& vocabulary = vocabulary_of(encoding, ELMAN_INPUTS);
  if (encoding.task == TaskKind::lm) {
    require(example.word_count == 0, "only a tagger reads a list of words; give one text");
    return vocabulary.encode(text_of(example.input, encoding.unit, "the text"), encoding.unit);
  }
  const Batch batch = inputs_of(encoding, &example, 1).batch(std::array{Index{0}});
  return {batch.rows.front().tokens.begin(), batch.rows.front().tokens.end()};
}

std::vector<TokenId> ids_of(const Encoding& encoding, std::int32_t side, elman_text text) {
  const Vocabulary& vocabulary = vocabulary_of(encoding, side);
  if (side == ELMAN_INPUTS || encoding.task == TaskKind::lm)
    return input_ids_of(encoding, {.size = sizeof(elman_example), .input = text});
  const std::string target = field_of(text, encoding.target_unit, "the text");
  if (encoding.task == TaskKind::classify) return {vocabulary.id_of(target)};
  if (encoding.task == TaskKind::tag) return vocabulary.encode(words_of_sentence(target));
  return vocabulary.encode(target, encoding.target_unit);
}

/// What throws once the caller has set its flag.
std::function<void()> poll_of(const volatile std::int32_t* stop) {
  return [stop] {
    if (is_set(stop)) fail(Error::Kind::failed, "the call was stopped, as asked");
  };
}

std::string output_text(const Prediction& prediction) {
  std::string text = prediction.text;
  for (const std::string& tag : prediction.tags) text.append(text.empty() ? "" : "\t").append(tag);
  return text;
}

std::vector<std::string> predict(const elman_model& handle, const elman_example* examples, std::size_t count,
                                 const elman_decoding& decoding) {
  const Encoding& encoding = handle.encoding;
  require(encoding.task != TaskKind::lm, "a language model does not predict; generate with it, or take its logits");
  require_within("the beam", decoding.beam, 0, kWidestBeam);
  require_within("max_length", decoding.max_length, 0, kLongestOutput);
  require(encoding.task == TaskKind::seq2seq || (decoding.beam <= 1 && decoding.max_length == 0),
          "a beam and a greatest length are for seq2seq, and this is a {} model", name_of(encoding.task));
  require(decoding.interval == 0 || !encoding.intervals.empty(),
          "the model has no interval: only a forecaster whose training has finished with held-out data has");
  std::vector<std::string> texts;
  if (count == 0) return texts;
  const Evaluator evaluator(handle.model, encoding,
                            {.precision = handle.precision,
                             .beam = greater(decoding.beam, Index{1}),
                             .max_length = decoding.max_length,
                             .poll = poll_of(decoding.stop),
                             .int8 = handle.int8});
  if (encoding.windowed())
    return predict_table(evaluator, inputs_of(encoding, examples, count), decoding.interval != 0);
  predict_each(evaluator, inputs_of(encoding, examples, count), [&](Index /*example*/, const Prediction* prediction) {
    texts.push_back(prediction != nullptr ? output_text(*prediction) : "");
  });
  return texts;
}

std::string continue_prompt(const elman_model& handle, const elman_generation& asked) {
  const Encoding& encoding = handle.encoding;
  require(encoding.task == TaskKind::lm, "a {} model does not generate; predict with it", name_of(encoding.task));
  require(asked.length >= 0 && asked.top_k >= 0 && asked.temperature >= 0 && std::isfinite(asked.temperature),
          "length, top_k and temperature are {}, {} and {}; each must be finite, and zero or more", asked.length,
          asked.top_k, asked.temperature);
  std::string text;
  generate(handle.model, encoding,
           {.precision = handle.precision,
            .prompt = text_of(asked.prompt, encoding.unit, "the prompt"),
            .length = asked.length,
            .sampling = {.temperature = asked.temperature, .top_k = asked.top_k},
            .seed = asked.seed,
            .poll = poll_of(asked.stop),
            .int8 = handle.int8},
           [&text](std::string_view piece) { text += piece; });
  return text;
}

void hand_over(elman_model& model, std::vector<TokenId> result, const std::int32_t** ids, std::size_t* count) {
  model.ids = std::move(result);
  given(ids, "the place for the ids") = model.ids.data();
  given(count, "the place for the count") = model.ids.size();
}

template <class Work>
elman_status in_turn(elman_model* model, const Work& work) noexcept {
  return guarded(
      [&] {
        const std::scoped_lock lock(given(model, "the model").turn);
        work();
      },
      as_model_field);
}

}  // namespace
}  // namespace elman::api

using namespace elman;
using namespace elman::api;

elman_model::elman_model(std::shared_ptr<Device> home, SavedModel saved, Precision computes_in, bool in_int8)
    : device(std::move(home)),
      precision(computes_in),
      int8(in_int8),
      encoding(std::move(saved.encoding)),
      model(device->backend(), saved.description, saved.weights),
      logits(model, encoding, precision, int8) {
  if (int8) require_int8(device->backend(), model.description());
}

elman_status elman_model_load(elman_device* device, const char* path, int32_t precision, elman_model** model) {
  return create(
      model,
      [&] {
        const std::shared_ptr<Device>& home = given(device, "the device").shared;
        return std::make_unique<elman_model>(home, load_model(&given(path, "the path")),
                                             inference_precision(precision, home->backend()), precision == ELMAN_INT8);
      },
      as_model_field);
}

elman_status elman_model_save(elman_model* model, const char* path) {
  return in_turn(model, [&] {
    save_model(&given(path, "the path"), {model->model.description(), model->encoding, model->model.weights()});
  });
}

void elman_model_destroy(elman_model* model) { delete model; }

elman_status elman_model_inspect(const elman_model* model, elman_model_info* info) {
  return guarded([&] {
    const ModelDescription& description = given(model, "the model").model.description();
    const Encoding& encoding = model->encoding;
    const bool forecasts = encoding.task == TaskKind::forecast;
    const Index numbers = std::ssize(encoding.values.mean);
    const elman_model_info known{.task = ELMAN_LM + static_cast<int>(model->encoding.task),
                                 .vocabulary = description.vocabulary,
                                 .frame_width = std::ssize(encoding.frames.mean) + (forecasts ? numbers : 0),
                                 .classes = description.classes,
                                 .numbers = numbers,
                                 .context = forecasts ? encoding.window.context : 0,
                                 .horizon = encoding.window.horizon};
    write(known, info, "info");
  });
}

elman_status elman_model_token(const elman_model* model, int32_t side, int32_t id, elman_text* token) {
  return guarded([&] {
    const Vocabulary& vocabulary = vocabulary_of(given(model, "the model").encoding, side);
    require_within("the id", id, 0, vocabulary.size() - 1);
    given(token, "the place for the token") = view_of(vocabulary.token(id));
  });
}

elman_status elman_model_encode(elman_model* model, int32_t side, elman_text text, const int32_t** ids, size_t* count) {
  return in_turn(model, [&] { hand_over(*model, ids_of(model->encoding, side, text), ids, count); });
}

elman_status elman_model_encode_example(elman_model* model, const elman_example* example, const int32_t** ids,
                                        size_t* count) {
  return in_turn(model, [&] {
    elman_example ours = read(example, "the example");
    ours.size = sizeof(ours);
    hand_over(*model, input_ids_of(model->encoding, ours), ids, count);
  });
}

elman_status elman_model_predict(elman_model* model, const elman_example* examples, size_t count,
                                 const elman_decoding* decoding, elman_text* outputs) {
  return in_turn(model, [&] {
    const std::span views = given_array(outputs, count, "outputs");
    model->texts = predict(*model, examples, count, decoding ? read(decoding, "the decoding") : elman_decoding{});
    for (std::size_t i = 0; i < count; ++i) views[i] = view_of(model->texts[i]);
  });
}

elman_status elman_model_generate(elman_model* model, const elman_generation* generation, elman_text* text) {
  return in_turn(model, [&] {
    elman_text& view = given(text, "the place for the text");
    model->texts = {continue_prompt(*model, read(generation, "the generation"))};
    view = view_of(model->texts.front());
  });
}

elman_status elman_model_logits(elman_model* model, const elman_batch* batch, float* logits, size_t count) {
  return in_turn(model, [&] { model->logits.compute(read(batch, "the batch"), given_array(logits, count, "logits")); });
}

// elman_model_train: a training run on examples in memory, with the commonest options as fields.

#include <cmath>

#include "api/run.h"

namespace elman::api {
namespace {

constexpr Index kLargestCount = (Index{1} << 31) - 1;

/// Zero stands for a field that was not given.
template <class Number>
std::optional<Number> if_given(Number field) {
  return field != 0 ? std::optional(field) : std::nullopt;
}

void check(const elman_training& asked) {
  require_within("the unit", asked.unit, 0, ELMAN_BYTES);
  require_within("the batch", asked.batch, 0, kLargestCount);
  require_within("the window", asked.window, 0, kLargestCount);
  require(asked.steps >= 0, "steps is {}, and cannot be negative", asked.steps);
  require(asked.learning_rate >= 0 && std::isfinite(asked.learning_rate),
          "the learning rate is {}, and must be finite and not negative", asked.learning_rate);
  require(asked.example_count > 0, "there are no examples to train on");
  require(asked.task != ELMAN_LM || asked.bidirectional == 0,
          "a bidirectional language model would see the tokens that it must predict");
  require(asked.task == ELMAN_LM || asked.window == 0, "only a language model has a window");
  require(asked.task == ELMAN_CLASSIFY || asked.task == ELMAN_TAG || asked.regression == 0,
          "only a classifier or a tagger of series can be a regression");
  require(asked.task != ELMAN_FORECAST, "a forecaster needs the option horizon; train it with elman_train");
  require(asked.has_dropout != 0 || asked.dropout == 0, "dropout is given, so has_dropout must be set");
}

RunOptions options_of(const elman_training& asked) {
  RunOptions options{.task = task_of(asked.task),
                     .alone = true,
                     .labels = asked.regression != 0 ? Labels::numbers : Labels::classes,
                     .embed = if_given(asked.embed),
                     .hidden = if_given(asked.hidden),
                     .layers = if_given(asked.layers),
                     .heads = if_given(asked.heads),
                     .bidirectional = asked.bidirectional != 0,
                     .layer_norm = asked.layer_norm != 0,
                     .batch = if_given(asked.batch),
                     .seq_len = if_given(asked.window),
                     .steps = if_given(asked.steps),
                     .learning_rate = if_given(asked.learning_rate),
                     .seed = asked.seed,
                     .lenient = true};
  check(asked);
  if (asked.unit != 0) options.encoding.unit = kUnits[asked.unit - ELMAN_CHARACTERS];
  if (asked.cell != 0) options.cell = cell_of(asked.cell);
  if (asked.has_dropout != 0) options.dropout = asked.dropout;
  if (asked.precision != 0) options.device.precision = precision_of(asked.precision);
  take_examples(options.task, asked.examples, asked.example_count, "examples", options.train);
  take_examples(options.task, asked.validation, asked.validation_count, "validation", options.valid);
  return options;
}

std::unique_ptr<elman_model> train(const std::shared_ptr<Device>& device, const elman_training& asked) {
  RunOptions options = options_of(asked);
  options.backend = {device, &device->backend()};
  RunResult result = run_with_hooks(options, {.observe = asked.observe, .context = asked.context});
  return std::make_unique<elman_model>(device, std::move(result.model), result.precision);
}

}  // namespace
}  // namespace elman::api

using namespace elman::api;

elman_status elman_model_train(elman_device* device, const elman_training* training, elman_model** model) {
  elman_training asked{};
  // The spelling depends on the task, so the struct is read first.
  const elman_status status = create(model, [&] {
    asked = read(training, "the training");
    return std::unique_ptr<elman_model>();
  });
  if (status != ELMAN_OK) return status;
  return create(
      model, [&] { return train(given(device, "the device").shared, asked); },
      asked.task == ELMAN_LM ? as_lm_training_field : as_training_field);
}

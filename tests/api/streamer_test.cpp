#include "api/plan_support.h"
#include "formats/model_file.h"
#include "support/streamer_case.h"

namespace elman::test {
namespace {

using check::StackCase;

constexpr double kInt8Tolerance = 2e-2;

StackCase stream_case(Cell cell, Index steps = 7, Index batch = 3) {
  return {.description = {.cell = cell, .input = 5, .hidden = 9, .layers = 2, .training = false},
          .steps = steps,
          .batch = batch,
          .ragged = true};
}

struct Arithmetic {
  std::int32_t code;
  double limit;
};

/// fp32, and the device's quickest.
std::vector<Arithmetic> arithmetics() {
  const Arithmetic quick = device().info().gpu ? Arithmetic{0, tolerance(device().info().default_precision)}
                                               : Arithmetic{ELMAN_INT8, kInt8Tolerance};
  return {{ELMAN_FP32, tolerance(Precision::fp32)}, quick};
}

TEST(Streamer, AnyDivisionIntoCallsGivesTheReferencesOutputs) {
  const auto handle = open_device();
  for (const Cell cell : named_cells()) {
    StackCase tested = stream_case(cell);
    if (cell == Cell::lstm) tested.description.projection = 4;
    tested.description.bias = cell != Cell::relu;
    for (const auto [code, limit] : arithmetics()) {
      SCOPED_TRACE(describe(tested) + ", precision " + std::to_string(code));
      // With room for three steps, the first call is longer than the plan. With none, the plan grows.
      StreamerCase streamer(handle.get(), tested, code, cell == Cell::gru ? 0 : 3);
      const std::vector<Floats> whole = streamer.run({tested.steps});
      EXPECT_LE(streamer.error_of(whole), limit);
      streamer.restart();
      const std::vector<Floats> divided = streamer.run({1, 0, 1, 3, 2});
      EXPECT_LE(streamer.error_of(divided), limit);
      EXPECT_TRUE(device().info().gpu || divided == whole);
    }
  }
}

TEST(Streamer, ServesHeadsLayerNormAndClippingButNotInInt8) {
  const auto handle = open_device();
  for (const auto& [cell, heads, feature] : {std::tuple{Cell::slstm, 3, "heads"},
                                             {Cell::tanh, 3, "heads"},
                                             {form_of(Cell::gru, true, false), 1, "layer norm"},
                                             {form_of(Cell::lstm, true, true), 1, "layer norm"},
                                             {form_of(Cell::lstm, false, true), 1, "cell clipping"}}) {
    StackCase tested = stream_case(cell);
    tested.description.groups = heads;
    tested.description.cell_clip = description_of(cell).clips ? 0.25F : 0;
    SCOPED_TRACE(describe(tested));
    StreamerCase streamer(handle.get(), tested, ELMAN_FP32, 3);
    EXPECT_LE(streamer.error_of(streamer.run({1, 5, 1})), tolerance(Precision::fp32));
    if (device().info().gpu) continue;
    EXPECT_THROW(StreamerCase(handle.get(), tested, ELMAN_INT8), std::runtime_error);
    EXPECT_TRUE(
        std::string_view(elman_last_error()).starts_with(std::string("int8 does not serve layers with ") + feature));
  }
}

TEST(Streamer, TakesTheCellHeadsAndLayerNormFromOurOwnFile) {
  const auto handle = open_device();
  const auto inspect = [&](const char* name, elman_streamer_description asked, elman_streamer_info& info) {
    const std::string path = kept_model(name, 4);
    asked.size = sizeof asked;
    asked.path = path.c_str();
    asked.prefix = "rnn.";
    elman_streamer* made = nullptr;
    const elman_status status = elman_streamer_create(handle.get(), &asked, &made);
    const Held<elman_streamer> held(made, elman_streamer_destroy);
    return status == ELMAN_OK ? elman_streamer_inspect(made, &info) : status;
  };
  elman_streamer_info info{sizeof info};
  succeed(inspect("lm-slstm", {}, info));
  EXPECT_EQ(std::tuple(info.cell, info.hidden, info.heads, info.layer_norm, info.states),
            std::tuple(ELMAN_SLSTM, 6, 2, 0, 4));
  succeed(inspect("tag-norm", {}, info));
  EXPECT_EQ(std::tuple(info.cell, info.hidden, info.heads, info.layer_norm, info.states),
            std::tuple(ELMAN_LSTM, 6, 2, 1, 2));
  EXPECT_TRUE(refused(inspect("lm-slstm", {.cell = ELMAN_LSTM}, info), "the cell is slstm"));
  EXPECT_TRUE(refused(inspect("lm-slstm", {.heads = 1}, info), "heads is 2"));
  EXPECT_TRUE(refused(inspect("lm-slstm", {.cell_clip = 1}, info), "no clipping"));
}

TEST(Streamer, KeepsSaturatedGatesRightFromCallToCall) {
  const auto handle = open_device();
  for (const Cell cell : {Cell::lstm, Cell::gru}) {
    StackCase tested = stream_case(cell, device().info().gpu ? 8 : 400, 1);
    tested.ragged = false;
    tested.saturation = {.gate = 1, .offset = 6, .balanced = true};
    for (const auto [code, limit] : arithmetics()) {
      StreamerCase streamer(handle.get(), tested, code);
      EXPECT_LE(streamer.error_of(streamer.run({1})), limit) << describe(tested) << ", precision " << code;
    }
  }
}

TEST(Streamer, WithTwoDirectionsEachCallIsAWholeSequence) {
  const auto handle = open_device();
  StackCase tested = stream_case(Cell::lstm, 5);
  tested.description.bidirectional = true;
  for (const auto [code, limit] : arithmetics()) {
    StreamerCase streamer(handle.get(), tested, code, 2);
    EXPECT_LE(streamer.error_of(streamer.run({tested.steps})), limit);
    const Floats after_another = streamer.run({tested.steps}).front();
    succeed(elman_streamer_reset(streamer.get(), ELMAN_ALL_ROWS));
    EXPECT_EQ(streamer.run({tested.steps}).front(), after_another);
  }
}

TEST(Streamer, ReadsSetsAndResetsOneRowAndLeavesTheOthers) {
  const auto handle = open_device();
  const StackCase tested = stream_case(Cell::lstm);
  const Index hidden = tested.description.hidden;
  StreamerCase streamer(handle.get(), tested, ELMAN_FP32);
  for (const int which : {0, 1}) {
    streamer.restart();
    Floats expected = streamer.state(which), row(2 * hidden);
    succeed(elman_streamer_get_state(streamer.get(), which, 2, row.data(), row.size()));
    succeed(elman_streamer_set_state(streamer.get(), which, 0, row.data(), row.size()));
    succeed(elman_streamer_reset(streamer.get(), 1));
    for (const Index layer : {Index{0}, tested.batch * hidden}) {
      std::copy_n(&expected[layer + 2 * hidden], hidden, &expected[layer]);
      std::fill_n(&expected[layer + hidden], hidden, 0.0F);
    }
    EXPECT_EQ(streamer.state(which), expected);

    const std::vector<std::int32_t> none(tested.batch);
    succeed(elman_streamer_run(streamer.get(), streamer.x.data(), 1, none.data(), nullptr));
    EXPECT_EQ(streamer.state(which), expected);
  }
}

TEST(Streamer, TakesDeviceMemoryInTheOrderOfTheCallersStream) {
  const auto handle = open_device();
  const StackCase tested = stream_case(Cell::gru, 3);
  StreamerCase streamer(handle.get(), tested, ELMAN_FP32, tested.steps);
  const Floats poison(tested.steps * tested.batch * streamer.y_width(), StreamerCase::kPoison);
  DeviceArray<float> source(device(), streamer.x, stream()), x(device(), source.size()), y(device(), poison, stream());
  stream().copy_bytes(x.data(), source.data(), x.bytes());
  succeed(
      elman_streamer_queue(streamer.get(), x.data(), tested.steps, streamer.lengths(), y.data(), handle_of(stream())));
  EXPECT_LE(streamer.error_of(streamer.with_states(y.download(stream()))), tolerance(Precision::fp32));
}

TEST(Streamer, RefusesABadCallAndKeepsItsState) {
  const auto handle = open_device();
  StreamerCase streamer(handle.get(), stream_case(Cell::gru), ELMAN_FP32);
  elman_streamer* const made = streamer.get();
  Floats values = streamer.state(0);
  const std::vector<std::int32_t> lengths{1, 2, 0};
  EXPECT_TRUE(refused(elman_streamer_run(made, streamer.x.data(), 1, lengths.data(), nullptr), "lengths[1] is 2"));
  EXPECT_TRUE(refused(elman_streamer_run(made, streamer.x.data(), -1, nullptr, nullptr), "-1 steps"));
  EXPECT_TRUE(refused(elman_streamer_run(made, nullptr, 1, nullptr, nullptr), "x is a null pointer"));
  EXPECT_TRUE(refused(elman_streamer_run(nullptr, streamer.x.data(), 1, nullptr, nullptr), "the streamer is a null"));
  EXPECT_TRUE(refused(elman_streamer_get_state(made, 1, 0, values.data(), values.size()), "no state 1"));
  EXPECT_TRUE(refused(elman_streamer_set_state(made, 0, 0, values.data(), values.size()), "count is 54"));
  EXPECT_TRUE(refused(elman_streamer_reset(made, 3), "the row is 3"));
  EXPECT_EQ(streamer.state(0), values);
}

TEST(Streamer, NamesAWeightThatIsMissingMisshapenOrNotFinite) {
  const auto handle = open_device();
  const StackCase tested = stream_case(Cell::gru);
  const NamedWeights sound(tested, make_data(tested));
  const auto create = [&](NamedWeights& named, std::int32_t precision = 0) {
    const std::vector<elman_weight> weights = named.list();
    const elman_streamer_description description{
        .size = sizeof description, .weights = weights.data(), .weight_count = weights.size(), .precision = precision};
    elman_streamer* made = nullptr;
    const elman_status status = elman_streamer_create(handle.get(), &description, &made);
    elman_streamer_destroy(made);
    return status;
  };
  for (const auto& [name, matrix] : sound.matrices) {
    NamedWeights missing = sound, longer = sound, infinite = sound;
    missing.matrices.erase(name);
    longer.matrices[name].values.resize(matrix.values.size() * 2);
    longer.matrices[name].rows *= 2;
    infinite.matrices[name].values.back() = std::numeric_limits<float>::infinity();
    for (NamedWeights* named : {&missing, &longer, &infinite}) {
      EXPECT_TRUE(refused(create(*named), name, ELMAN_BAD_INPUT)) << name;
    }
  }
  if (NamedWeights named = sound; device().info().gpu) {
    EXPECT_TRUE(refused(create(named, ELMAN_INT8), "int8 runs on the CPU only", ELMAN_UNSUPPORTED));
  }
}

TEST(ModelStream, GivesAWholeInputsLogitsAStepAtATime) {
  constexpr Index kRows = 2, kSteps = 3;
  const auto handle = open_device();
  for (const std::string name :
       {"lm", "tag", "tag-output", "classify", "series-mse", "seq2seq", "lm-slstm", "tag-norm"}) {
    SCOPED_TRACE(name);
    const std::string path = kept_model(name, name == "lm-slstm" || name == "tag-norm" ? 4 : 1);
    elman_model* loaded = nullptr;
    succeed(elman_model_load(handle.get(), path.c_str(), ELMAN_FP32, &loaded));
    const Held<elman_model> model(loaded, elman_model_destroy);
    const ModelDescription description = load_model(path).description;
    elman_model_stream* made = nullptr;
    const elman_status status = elman_model_stream_create(loaded, kRows, &made);
    const Held<elman_model_stream> held(made, elman_model_stream_destroy);
    if (description.bidirectional || name == "seq2seq") {
      EXPECT_TRUE(refused(status, "whole input"));
      continue;
    }
    succeed(status);

    // Each row repeats one input of its own, so every step's batch is the same.
    const std::vector<std::int32_t> tokens{3, 3, 3, 2, 2, 2}, step_tokens{3, 2};
    Floats frames(kRows * kSteps * description.input, 0.5F), step_frames(kRows * description.input, 0.5F);
    const Index width = description.head_output();
    const Index outputs = description.architecture == Architecture::final_output ? 1 : kSteps;
    Floats whole(kRows * outputs * width), step(kRows * width);
    const elman_batch all{sizeof all, kRows, kSteps, tokens.data(), frames.data()};
    const elman_batch one{sizeof one, kRows, 1, step_tokens.data(), step_frames.data()};
    succeed(elman_model_logits(loaded, &all, whole.data(), whole.size()));

    succeed(elman_model_stream_logits(made, &one, step.data(), step.size()));
    succeed(elman_model_stream_reset(made, ELMAN_ALL_ROWS));
    Floats streamed(whole.size());
    for (Index time = 0; time < kSteps; ++time) {
      succeed(elman_model_stream_logits(made, &one, step.data(), step.size()));
      for (Index row = 0; row < kRows; ++row)
        std::copy_n(&step[row * width], width, &streamed[(row * outputs + time % outputs) * width]);
    }
    EXPECT_LE(check::relative_error(streamed, reference::Vector(whole.begin(), whole.end())),
              tolerance(Precision::fp32));
    EXPECT_TRUE(refused(elman_model_stream_reset(made, kRows), "the row is 2"));
  }
}

}  // namespace
}  // namespace elman::test

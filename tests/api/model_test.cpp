// The model level, through the C++ classes.

#include "elman/model.h"

#include <gtest/gtest.h>

#include <cmath>
#include <sstream>

#include "api/application.h"
#include "support/program.h"

namespace elman::test {
namespace {

using Texts = std::vector<std::string>;

template <class Call>
testing::AssertionResult throws(const Call& call, std::string_view words,
                                Error::Kind kind = Error::Kind::invalid_argument) {
  try {
    call();
  } catch (const Error& error) {
    const std::string_view message = error.what();
    return testing::AssertionResult(error.kind() == kind && message.find(words) != std::string_view::npos) << message;
  }
  return testing::AssertionFailure() << "nothing was thrown";
}

/// From lines of an input, a tab and a target.
Examples examples_of(const std::string& table) {
  Examples examples;
  std::istringstream lines(table);
  for (std::string input, target; std::getline(lines, input, '\t') && std::getline(lines, target);) {
    examples.push_back({input, target});
  }
  return examples;
}

class Models : public testing::Test {
 protected:
  Model kept(const std::string& name) const { return {handle, kept_model(name), Precision::fp32}; }

  Device handle{device_name(), 1};
  ScratchFolder folder;
};

class Learning : public Models {
 protected:
  void SetUp() override {
    if (device().info().gpu && !full_run()) GTEST_SKIP() << "too slow where the GPU is simulated";
  }
};

TEST_F(Models, SavedOnesGiveWhatTheProgramGives) {
  EXPECT_EQ(kept("lm").generate("", 30, {.temperature = 0.5, .seed = 7}), "a dog ran off\nthe cat sat down");
  EXPECT_EQ(kept("tag").predict({{"ran it\ndog"}, {""}}), (Texts{"V\tV\tV", ""}));
  EXPECT_EQ(kept("classify").predict({{"ébcaaaa"}, {"ab"}}), (Texts{"consonant", "vowel"}));
  EXPECT_EQ(kept("seq2seq").predict({{"a b c"}, {"c e"}}, {.beam = 2}), (Texts{"ABC", "CE"}));
  EXPECT_EQ(kept("seq2seq").predict({{"a b c"}}, {.max_length = 2}), Texts{"AB"});
  EXPECT_NEAR(std::stod(kept("series-mse").predict({{.frames = {1, 30, 2, 10, 3, 20}, .frame_width = 2}}).at(0)), 1.889,
              1e-3);
  EXPECT_EQ(kept("classify").predict({}), Texts{});
}

TEST_F(Models, IdsAndLogitsLeadToThePrediction) {
  const Model model = kept("seq2seq");
  const ModelInfo info = model.info();
  EXPECT_EQ(info.task, ELMAN_SEQ2SEQ);
  const std::vector<std::int32_t> source = model.encode("a b c"), so_far = model.encode("AB", Side::outputs);
  std::vector<float> logits(3 * info.classes);
  model.logits({.rows = 1, .steps = 3, .tokens = source.data(), .targets = so_far.data(), .target_steps = 2},
               logits.data(), logits.size());
  const auto last = logits.end() - info.classes;
  EXPECT_EQ(model.token(static_cast<std::int32_t>(std::max_element(last, logits.end()) - last)), "C");

  const ModelInfo series = kept("series-mse").info();
  EXPECT_EQ((std::vector{series.vocabulary, series.frame_width, series.classes}), (std::vector<std::int64_t>{0, 2, 0}));
}

TEST_F(Models, AnInputIsPreparedAsAFilesLineIs) {
  for (const char* name : {"classify", "seq2seq", "tag"}) {
    const Model model = kept(name);
    EXPECT_EQ(model.encode("\ufeff a e\u0301\u00a0\r\n"), model.encode("a é")) << name;
    const Texts outputs = model.predict({{"a é"}, {" \n"}, {"\ta é\n"}});
    EXPECT_EQ(outputs, (Texts{outputs[0], "", outputs[0]})) << name;
    EXPECT_EQ(model.encode(std::string_view("a \0", 3)).size(), model.encode("a b").size()) << name;
  }
  const Model series = kept("series-mse");
  EXPECT_EQ(series.predict({{.frame_width = 2, .double_frames = {1, 30, 2, 10, NAN, NAN}}}),
            series.predict({{.frames = {1, 30, 2, 10}, .frame_width = 2}}));
}

TEST_F(Models, ACallEndsOnceItsStopFlagIsSet) {
  const std::int32_t stop = 1;
  for (const char* name : {"classify", "seq2seq"}) {
    EXPECT_TRUE(throws([&] { kept(name).predict({{"a"}}, {.stop = &stop}); }, "stopped", Error::Kind::failed));
  }
  const elman_generation generation{.size = sizeof generation, .length = 10, .stop = &stop};
  elman_text text{};
  EXPECT_EQ(elman_model_generate(kept("lm").get(), &generation, &text), ELMAN_FAILED);
}

TEST_F(Models, BadRequestsAreRefused) {
  constexpr auto kBadInput = Error::Kind::bad_input;
  const Model lm = kept("lm"), classifier = kept("classify"), series = kept("series-mse");
  EXPECT_TRUE(throws([&] { Model(handle, folder.path("none")); }, "none", kBadInput));
  EXPECT_TRUE(throws([&] { lm.predict({{"a"}}); }, "does not predict"));
  EXPECT_TRUE(throws([&] { lm.generate("", 1, {.temperature = -1}); }, "temperature"));
  EXPECT_TRUE(throws([&] { lm.token(-1); }, "the id is -1"));
  EXPECT_TRUE(throws([&] { classifier.generate("", 1); }, "does not generate"));
  EXPECT_TRUE(throws([&] { classifier.predict({{"a"}}, {.beam = 2}); }, "for seq2seq"));
  EXPECT_TRUE(throws([&] { kept("tag").predict({{"a"}, {"\xff"}}); }, "examples[1].input", kBadInput));
  EXPECT_TRUE(throws([&] { classifier.predict({{.frames = {1}}}); }, "reads text"));
  EXPECT_TRUE(throws([&] { classifier.predict({{.words = {"a"}}}); }, "only a tagger"));
  EXPECT_TRUE(throws([&] { kept("tag").predict({{.words = {"a", " "}}}); }, "words[1] is blank"));
  EXPECT_TRUE(throws([&] { classifier.encode("neither", Side::outputs); }, "neither", kBadInput));
  EXPECT_TRUE(throws([&] { series.predict({{"a"}}); }, "reads series"));
  EXPECT_TRUE(throws([&] { series.predict({{.frames = {1, 2, 3}}}); }, "1 channels", kBadInput));
  EXPECT_TRUE(throws([&] { series.predict({{.frames = {1, 2, 3}, .frame_width = 2}}); }, "whole frames"));
  EXPECT_TRUE(throws([&] { series.predict({{.frames = {1, NAN}, .frame_width = 2}}); }, "not finite", kBadInput));
  EXPECT_TRUE(throws([&] { series.encode("a"); }, "have no ids"));

  std::vector<float> two(2);
  const std::int32_t bad = 9999;
  EXPECT_TRUE(throws([&] { classifier.logits({.rows = 1, .steps = 1, .tokens = &bad}, two.data(), 2); }, "9999"));
  EXPECT_TRUE(
      throws([&] { classifier.logits({.rows = 1, .steps = 1, .lengths = &bad}, two.data(), 2); }, "lengths[0]"));
  EXPECT_TRUE(throws([&] { classifier.logits({.rows = 1, .steps = 1}, two.data(), 2); }, "tokens is a null"));

  const auto train = [&](const Training& training, const Examples& examples) {
    return [=, this] { Trainer(training).fit(handle, examples); };
  };
  EXPECT_TRUE(throws(train({}, {}), "no examples"));
  EXPECT_TRUE(throws(train({.bidirectional = true}, {{"abc"}}), "would see"));
  EXPECT_TRUE(throws(train({.hidden = -1}, {{"abc"}}), "hidden width is -1"));
  EXPECT_TRUE(throws(train({.heads = 3}, {{"abc"}}), "make hidden a multiple of heads"));
  EXPECT_TRUE(throws(train({.cell = Cell::slstm, .layer_norm = true}, {{"abc"}}), "drop layer_norm"));
  EXPECT_TRUE(throws(train({.task = Task::tag}, {{"a b", "N"}}), "examples[0] has 2 words and 1 tags"));
  EXPECT_TRUE(throws(train({.task = Task::tag}, {{.words = {"a"}, .tags = {"N\tV"}}}), "holds a tab", kBadInput));
  EXPECT_TRUE(throws(train({.task = Task::classify}, {{"a", "x"}, {" ", "y"}}), "examples[1] has no input"));
  EXPECT_TRUE(throws(train({.task = Task::classify}, {{"a", "x"}, {"b"}}), "examples[1] has no label"));
  EXPECT_TRUE(throws(train({.task = Task::classify}, {{"a", "x"}, {"b", "x"}}), "nothing to learn", kBadInput));
}

TEST_F(Models, TrainingGivesTheProgramsFile) {
  const std::string pairs = toy_pairs(6, 1), text = toy_text(12, 1);
  const auto expect_same = [&](const std::string& words, Training training, const Examples& examples) {
    const ProgramRun run =
        run_elman(folder, words + " --hidden 8 --steps 2 --threads 1 --out @theirs --device " + device_name());
    ASSERT_EQ(run.status, 0) << run.err;
    training.hidden = 8;
    training.steps = 2;
    Trainer(training).fit(handle, examples).save(folder.path("ours"));
    EXPECT_TRUE(folder.read("ours") == folder.read("theirs")) << words;
  };
  folder.write("pairs.tsv", pairs);
  folder.write("text", text);
  expect_same("train seq2seq --train @pairs.tsv", {.task = Task::seq2seq}, examples_of(pairs));
  expect_same("train lm --train @text --batch 2 --seq-len 4 --heads 2 --layer-norm",
              {.batch = 2, .window = 4, .heads = 2, .layer_norm = true}, {{text}});
  folder.write("labels.tsv", "x \t ab\ny\tba\n");
  expect_same("train classify --train @labels.tsv", {.task = Task::classify}, {{" ab\n", "x "}, {"ba", "y\r\n"}});
  folder.write("tags.conll", "New York\tproper noun\n\u00a0\tspace\n");
  expect_same("train tag --train @tags.conll", {.task = Task::tag},
              {{.words = {"New York", "\u00a0"}, .tags = {"proper noun", "space"}}});
  folder.write("times.ts", "@classLabel true a b\n@data\n2000000001,2000000002:a\n2000000003,2000000001:b\n");
  expect_same("train classify --train @times.ts", {.task = Task::classify},
              {{.target = "a", .double_frames = {2000000001, 2000000002}},
               {.target = "b", .double_frames = {2000000003, 2000000001}}});
  expect_same(
      "train lm --train @text --unit word --cell gru --layers 2 --embed 4 --dropout 0.1 --lr 0.02 --batch 2 --seq-len "
      "3 "
      "--seed 5",
      {.unit = Unit::word,
       .cell = Cell::gru,
       .layers = 2,
       .dropout = 0.1F,
       .learning_rate = 0.02F,
       .embed = 4,
       .batch = 2,
       .window = 3,
       .seed = 5},
      {{text.substr(0, 7)}, {text.substr(7)}});
}

class Runs : public Models {
 protected:
  /// A small language model that writes to `out`.
  TrainingRun run_into(const std::string& out) const {
    return {.options = {{"train", text},
                        {"valid", text},
                        {"out", folder.path(out)},
                        {"hidden", "8"},
                        {"batch", "2"},
                        {"seq_len", "3"},
                        {"dropout", "0.1"},
                        {"steps", "8"},
                        {"resume", "true"},
                        {"threads", "1"},
                        {"device", device_name()}}};
  }

  std::string text = folder.write("text", toy_text(2, 1));
};

TEST_F(Runs, AnInterruptedOneResumesToTheProgramsFile) {
  const std::string words =
      "train lm --train @text --valid @text --hidden 8 --batch 2 --seq-len 3 --dropout 0.1 --steps 8 --resume "
      "--threads 1 --device " +
      device_name();
  ASSERT_EQ(run_elman(folder, words + " --out @theirs").status, 0);

  std::int32_t stop = 0;
  TrainingRun run = run_into("ours");
  run.stop = &stop;
  run.observer = [&stop](const Progress&) { return (stop = 1) != 0; };
  Outcome outcome{};
  run.train(&outcome);
  ASSERT_TRUE(outcome.interrupted != 0 && outcome.steps < 8) << outcome.steps;
  folder.write("across", folder.read("ours"));
  EXPECT_TRUE(throws([&] { run.train(); }, "before its first step", Error::Kind::failed));

  std::string notes;
  run = run_into("ours");
  run.note = [&notes](std::int32_t, std::string_view line) { notes.append(line); };
  run.train(&outcome);
  EXPECT_TRUE(outcome.interrupted == 0 && outcome.steps == 8);
  EXPECT_NE(notes.find("Resuming " + folder.path("ours")), std::string::npos) << notes;
  ASSERT_EQ(run_elman(folder, words + " --out @across").status, 0);
  EXPECT_TRUE(folder.read("ours") == folder.read("theirs"));
  EXPECT_TRUE(folder.read("across") == folder.read("theirs"));
}

TEST_F(Runs, BadOnesAreRefusedAndChangeNoFile) {
  const auto with = [this](const std::string& name, const std::string& value, const Examples& examples = {}) {
    return [=, this] {
      TrainingRun run = run_into("model");
      run.options.emplace_back(name, value);
      run.examples = examples;
      run.train();
    };
  };
  const std::string other = folder.write("notes; see --help", "mine");
  EXPECT_TRUE(throws(with("seq-len", "3"), "the task lm has no option \"seq-len\""));
  EXPECT_TRUE(throws(with("seq_len", "x"), "`seq_len` must be a whole number"));
  EXPECT_TRUE(throws(with("seed", "2", {{"abc"}}), "`train` has both a file and examples"));
  EXPECT_TRUE(throws(with("out", other), "`out` would overwrite " + other + ", which is not a model"));
  EXPECT_TRUE(throws(with("report", other), "choose another path, or give `overwrite`"));
  EXPECT_EQ(folder.entries(), 2);
  EXPECT_EQ(folder.read("notes; see --help"), "mine");

  TrainingRun first = run_into("model");
  first.observer = [&](const Progress&) {
    EXPECT_TRUE(throws(with("seed", "2"), "another run is writing", Error::Kind::failed));
    return false;
  };
  first.train();
}

TEST_F(Models, AnErrorNamesOnlyTheFieldsOfItsCall) {
  const auto refusal = [](const auto& call) {
    try {
      call();
    } catch (const Error& error) {
      return std::string(error.what());
    }
    return std::string();
  };
  const std::string huge = refusal([&] { Trainer({.layers = 64, .hidden = 65536}).fit(handle, {{"abc"}}); });
  EXPECT_TRUE(huge.ends_with("; lower hidden, embed or layers")) << huge;
  const std::string same =
      refusal([&] { Trainer({.task = Task::classify}).fit(handle, {{"a", "x; y --z"}, {"b", "x; y --z"}}); });
  EXPECT_EQ(same, "every label in examples is \"x; y --z\", so there is nothing to learn; check the file");
  const std::string tight = refusal([&] {
    Stack(handle,
          {.precision = Precision::fp32, .input = 8, .hidden = 8, .max_steps = 8, .max_batch = 8, .memory_budget = 1});
  });
  EXPECT_TRUE(tight.ends_with("; raise memory_budget, or lower max_batch or max_steps")) << tight;
}

TEST_F(Models, TrainingOnExamplesTakesAShortTextAndUnknownLabels) {
  EXPECT_EQ(Trainer({.hidden = 8, .batch = 4, .window = 50, .steps = 1}).fit(handle, {{"abc"}}).info().task, ELMAN_LM);
  const Trainer classifier({.task = Task::classify, .hidden = 8, .steps = 1});
  EXPECT_EQ(classifier.fit(handle, {{"a", "x"}, {"b", "y"}}, {{"a", "z"}}).info().classes, 2);
}

TEST_F(Learning, LearnsTagsAndNumbers) {
  const Model tagger = Trainer({.task = Task::tag, .bidirectional = true, .hidden = 16, .steps = 80})
                           .fit(handle, {{"it ran", "V V"}, {"it dog", "N N"}});
  EXPECT_EQ(tagger.predict({{"it dog"}, {"it ran"}}), (Texts{"N\tN", "V\tV"}));

  Examples sums;
  for (int i = 0; i < 25; ++i) {
    sums.push_back({.frames = {static_cast<float>(i % 5), static_cast<float>(i % 7)}, .value = 100.0 + i % 5 + i % 7});
  }
  const Model adder =
      Trainer({.task = Task::classify, .regression = true, .dropout = 0, .hidden = 16, .steps = 200}).fit(handle, sums);
  EXPECT_NEAR(std::stod(adder.predict({{.frames = {4, 3}}}).at(0)), 107, 0.5);
}

TEST_F(Learning, AnObserverSeesEachStepAndCanStopOrThrow) {
  const Examples examples{{"ab", "up"}, {"ba", "down"}};
  const Training training{.task = Task::classify, .hidden = 8, .steps = 20};
  std::vector<Progress> seen;
  std::int64_t last = 20;
  const Trainer trainer(training, [&](const Progress& progress) {
    seen.push_back(progress);
    return progress.step <= last;
  });
  trainer.fit(handle, examples, examples);
  ASSERT_EQ(seen.size(), 20);
  EXPECT_EQ(seen.back().steps, 20);
  EXPECT_TRUE(std::isnan(seen.front().validation_loss));
  EXPECT_LT(seen.back().validation_loss, seen.front().loss);

  seen.clear();
  last = 2;
  EXPECT_EQ(trainer.fit(handle, examples).predict(examples).size(), 2);
  EXPECT_EQ(seen.size(), 3);

  const Trainer throwing(training, [](const Progress&) -> bool { throw std::range_error("enough"); });
  EXPECT_THROW(throwing.fit(handle, examples), std::range_error);
}

}  // namespace
}  // namespace elman::test

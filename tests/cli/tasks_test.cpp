// Each task learns from its file, and its model scores and predicts.

#include <fmt/core.h>

#include <cmath>
#include <cstdlib>
#include <filesystem>

#include "formats/data/corpus_cache.h"
#include "formats/model_file.h"
#include "support/heap.h"
#include "support/program_fixture.h"

namespace elman::test {
namespace {

using Tasks = ProgramTest;

TEST_F(Tasks, ALanguageModelLearnsAndContinuesInEachUnit) {
  folder.write("text", toy_text(200, 1));
  for (const auto& [unit, length] : {std::pair{"char", "10"}, {"byte", "10"}, {"word", "3"}}) {
    train(std::string("lm --train @text --batch 8 --seq-len 16 --steps 200 --lr 0.03 --unit ") + unit);
    const std::string scores = succeed("eval @model @text --json").out;
    const double loss = json_numbers(scores, "loss").at(0);
    EXPECT_LT(loss, 0.3) << unit;
    EXPECT_NEAR(json_numbers(scores, "bits_per_token").at(0), loss / std::log(2), 1e-8);
    EXPECT_NEAR(json_numbers(scores, "perplexity").at(0), std::exp(loss), 1e-8);
    EXPECT_EQ(succeed(std::string("generate @model --temperature 0 --length ") + length, {"--prompt", "the cat"}).out,
              "the cat sat down\n")
        << unit;
  }
}

TEST_F(Tasks, SamplingFollowsItsSeedAndTopOneIsGreedy) {
  folder.write("text", toy_text(50, 1));
  train("lm --train @text --steps 5");
  const std::string first = succeed("generate @model --seed 1 --length 80").out;
  EXPECT_EQ(first.size(), 80);
  EXPECT_EQ(succeed("generate @model --seed 1 --length 80").out, first);
  EXPECT_NE(succeed("generate @model --seed 2 --length 80").out, first);
  EXPECT_EQ(succeed("generate @model --top-k 1").out, succeed("generate @model --temperature 0").out);
}

TEST_F(Tasks, CharactersBeyondAsciiRoundTripAndBytesTakeAnything) {
  std::string text, bytes;
  for (int i = 0; i < 100; ++i) text += "é語😀\n";
  folder.write("text", text);
  EXPECT_TRUE(
      has(train("lm --train @text --batch 4 --seq-len 8 --steps 60 --lr 0.03").err, "a vocabulary of 5 characters"));
  EXPECT_EQ(succeed("generate @model --temperature 0 --length 3 --prompt e\xcc\x81").out, "é語😀\n");

  for (int i = 1; i <= 1024; ++i) bytes += static_cast<char>(i);
  folder.write("bytes", bytes);
  expect_refusal("train lm --train @bytes --out @model", 1, {"offset 127", "UTF-8"});
  train("lm --train @bytes --unit byte --batch 4 --seq-len 32 --steps 250 --lr 0.03");
  const std::string greedy = "generate @model --temperature 0 --length 255 --prompt \x01";
  EXPECT_EQ(succeed(greedy).out, bytes.substr(0, 256));
  EXPECT_FALSE(has(run(greedy, {}, 80).out, "\x1b")) << "a terminal would obey it";
}

TEST_F(Tasks, EveryKindOfTaggerLearnsFromContext) {
  folder.write("train.conll", toy_tags(100, 1));
  folder.write("test.conll", toy_tags(30, 2));
  folder.write("new.txt", "cat it ran\nran it\n");
  for (const std::string kind :
       {"", "--bidirectional --seq-len 6", "--recurrence output", "--recurrence output --feedback scheduled",
        "--recurrence output --feedback free --cell relu"}) {
    train("tag --train @train.conll --steps 100 --lr 0.03 " + kind);
    EXPECT_EQ(metric("@model @test.conll", "accuracy"), 1) << kind;
    EXPECT_EQ(succeed("predict @model @new.txt").out, "cat\tN\nit\tN\nran\tV\n\nran\tV\nit\tV\n\n") << kind;
  }
}

TEST_F(Tasks, OutputRecurrenceIsScoredOnItsOwnOutputsUnlessToldOtherwise) {
  folder.write("train.conll", toy_tags(100, 1));
  folder.write("odd.conll", "cat\tV\nit\tV\nit\tV\nit\tV\n");
  train(
      "tag --train @train.conll --steps 100 --lr 0.03 --recurrence output --valid @odd.conll --keep last --report "
      "@page");
  EXPECT_TRUE(has(folder.read("page"), "cat/N it/N it/N it/N") && has(folder.read("page"), "cat/V it/V it/V it/V"));
  EXPECT_EQ(metric("@model @odd.conll", "accuracy"), 0);
  EXPECT_EQ(metric("@model @odd.conll --feedback teacher", "accuracy"), 0.75);
}

TEST_F(Tasks, AClassifierLearnsTextAndCountsALabelItNeverSawAsAnError) {
  folder.write("train.tsv", toy_labels(200, 1));
  train("classify --train @train.tsv --steps 100 --lr 0.03");
  folder.write("test.tsv", "vowel\tabc\nconsonant\tbae\nconsonant\tca\nother\te\n");
  const ProgramRun scored = succeed("eval @model @test.tsv --json");
  EXPECT_EQ(json_numbers(scored.out, "accuracy").at(0), 0.75);
  EXPECT_EQ(json_numbers(scored.out, "recall"), (std::vector<double>{1, 0, 1}));
  EXPECT_LT(json_numbers(scored.out, "loss").at(0), 0.1);
  EXPECT_TRUE(has(scored.err, "\"other\""));
  EXPECT_EQ(succeed("predict @model @test.tsv --batch 3").out, "vowel\nconsonant\nconsonant\nvowel\n");
}

TEST_F(Tasks, AClassifierLearnsSeriesFarFromZero) {
  folder.write("train.ts", toy_series(60, 1));
  folder.write("test.ts", toy_series(20, 2));
  train("classify --train @train.ts --steps 40");
  EXPECT_EQ(metric("@model @test.ts", "accuracy"), 1);
  folder.write("text.tsv", "up\tword\n");
  expect_refusal("eval @model @text.tsv", 1, {"series", "text.tsv"});
  expect_refusal("predict @model @text.tsv", 1, {"series", "text.tsv"});
}

TEST_F(Tasks, ARegressionAnswersInTheFilesUnits) {
  folder.write("train.tsv", toy_numbers(300, 1));
  folder.write("new.txt", "aba\ncc\n");
  train("classify --train @train.tsv --loss mse --steps 200 --dropout 0 --lr 0.02");
  EXPECT_LT(metric("@model @train.tsv", "rmse"), 1);
  const std::vector<double> outputs = json_numbers(succeed("predict @model @new.txt --json").out, "output");
  EXPECT_NEAR(outputs.at(0), 120, 2);
  EXPECT_NEAR(outputs.at(1), 100, 2);

  std::string rows;
  for (int row = 0; row < 12; ++row) rows += std::to_string(row) + ".5\t" + std::string(row + 1, 'a') + "\n";
  folder.write("numbers.tsv", rows);
  EXPECT_TRUE(has(train("classify --train @numbers.tsv --steps 1").err, "--loss mse"));
}

TEST_F(Tasks, AnEncoderDecoderLearnsWithEitherEncoderAndSearch) {
  folder.write("train.tsv", toy_pairs(600, 1));
  folder.write("new.txt", "a b c e\nb\n");
  for (const std::string kind : {"", "--bidirectional --cell gru"}) {
    train("seq2seq --train @train.tsv --batch 32 --steps 400 --lr 0.02 " + kind);
    EXPECT_GT(metric("@model @train.tsv", "exact_match"), 0.98) << kind;
    EXPECT_GT(metric("@model @train.tsv --beam 3", "bleu"), 98) << kind;
    EXPECT_EQ(succeed("predict @model @new.txt --beam 4").out, "A B C E\nB\n") << kind;
  }
  const ProgramRun cut = succeed("predict @model @new.txt --max-length 2");
  EXPECT_EQ(cut.out, "A B\nB\n");
  EXPECT_TRUE(has(cut.err, "1 of 2 outputs"));
}

TEST_F(Tasks, EachLearnsWithAnSlstmInHeadsAndWithLayerNorm) {
  folder.write("text", toy_text(200, 1));
  folder.write("tags.conll", toy_tags(100, 1));
  folder.write("labels.tsv", toy_labels(200, 1));
  folder.write("pairs.tsv", toy_pairs(600, 1));
  folder.write("table.csv", toy_table(120, 1));
  for (const auto& [kind, told] : {std::pair<std::string, std::string>{" --cell slstm --heads 2", "of 24 in 2 heads"},
                                   {" --cell lstm --layer-norm", "of 24, layer norm"}}) {
    SCOPED_TRACE(kind);
    train("lm --train @text --batch 8 --seq-len 16 --steps 200 --lr 0.03 --report @page" + kind);
    EXPECT_TRUE(has(folder.read("page"), told));
    EXPECT_EQ(succeed("generate @model --temperature 0 --length 10", {"--prompt", "the cat"}).out,
              "the cat sat down\n");
    train("tag --train @tags.conll --steps 100 --lr 0.03" + kind);
    EXPECT_EQ(metric("@model @tags.conll", "accuracy"), 1);
    train("classify --train @labels.tsv --steps 100 --lr 0.03 --bidirectional" + kind);
    EXPECT_EQ(metric("@model @labels.tsv", "accuracy"), 1);
    train("seq2seq --train @pairs.tsv --batch 32 --steps 400 --lr 0.02 --bidirectional" + kind);
    EXPECT_GT(metric("@model @pairs.tsv --beam 3", "exact_match"), 0.98);
    const auto forecast_loss = [&](const std::string& words) {
      succeed(
          "train forecast --train @table.csv --target-column sales --horizon 3 --hidden 24 --network-share 1 "
          "--batch 32 --out @model " +
          words);
      return metric("@model @table.csv", "mse");
    };
    EXPECT_LT(forecast_loss("--steps 100 --lr 0.02" + kind), forecast_loss("--steps 1" + kind) / 4);
  }
}

TEST_F(Tasks, HeadsAndLayerNormAreRefusedWhereTheyCannotServe) {
  folder.write("tags.conll", toy_tags(10, 1));
  const std::string words = "train tag --train @tags.conll --out @other ";
  expect_refusal(words + "--heads 5", 2, {"5 heads cannot share 128 units", "--hidden a multiple of --heads"});
  expect_refusal(words + "--heads 0", 2, {"--heads"});
  expect_refusal(words + "--cell slstm --layer-norm", 2, {"slstm", "use --cell lstm or gru", "drop --layer-norm"});
  expect_refusal(words + "--hidden 4 --heads 4 --layer-norm", 2, {"2 units", "lower --heads"});
  expect_refusal(words + "--cell norm_lstm", 2, {"one of tanh|relu|lstm|gru|leaky|slstm"});
  expect_refusal(words + "--recurrence output --heads 2", 2, {"drop --heads"});
  expect_refusal(words + "--recurrence output --layer-norm", 2, {"drop --layer-norm"});

  train("tag --train @tags.conll --steps 1 --heads 2");
  expect_refusal(words + "--init @model --heads 3", 2, {"--heads 2"});
  expect_refusal(words + "--init @model --layer-norm", 2, {"has no layer norm"});
  expect_refusal("eval @model @tags.conll --precision int8", 1, {"int8", "heads", "--precision"});
  train("tag --train @tags.conll --steps 1 --layer-norm");
  expect_refusal("predict @model @tags.conll --precision int8", 1, {"int8", "layer norm"});
  EXPECT_TRUE(has(run_elman(folder, "export @model --onnx @graph").err, "no operator for a cell with layer norm"));
  train("tag --train @tags.conll --steps 1 --cell slstm");
  EXPECT_TRUE(has(run_elman(folder, "export @model --onnx @graph").err, "no operator for the slstm cell"));
  EXPECT_NEAR(metric("@model @tags.conll --precision int8", "loss"), metric("@model @tags.conll", "loss"), 0.01);
}

TEST_F(Tasks, TwoParallelFilesGiveTheModelThatOneTableDoes) {
  folder.write("pairs.tsv", "a b\tA B\nb c\tB C\nc a a\tC A A\n");
  folder.write("sources", "a b\nb c\nc a a\n");
  folder.write("targets", "A B\r\nB C\r\nC A A");
  train("seq2seq --train @pairs.tsv --steps 3");
  const std::string from_table = folder.read("model");
  train("seq2seq --train @sources --train-targets @targets --steps 3");
  EXPECT_EQ(folder.read("model"), from_table);
  EXPECT_EQ(metric("@model @sources --targets @targets", "loss"), metric("@model @pairs.tsv", "loss"));
  EXPECT_TRUE(has(train("seq2seq --train @pairs.tsv --steps 1 --seq-len 2").err, "pairs.tsv:3: 1 of 3 examples"));
}

TEST_F(Tasks, AModelRemembersItsColumnsAndStillTakesPlainLines) {
  std::string rows;
  for (int i = 0; i < 20; ++i) rows += "x1,\"ab, c\",left\nx2,\"ce, a\",right\n";
  folder.write("train.csv", rows);
  folder.write("new.txt", "ce, a\nab, c\n");
  train("classify --train @train.csv --input-column 2 --target-column 3 --header no --steps 40 --lr 0.03");
  EXPECT_EQ(metric("@model @train.csv", "accuracy"), 1);
  EXPECT_TRUE(succeed("predict @model @train.csv").out.starts_with("left\nright\nleft\n"));
  EXPECT_EQ(succeed("predict @model @new.txt").out, "right\nleft\n");

  folder.write("named", "id,note,side\n" + rows);
  folder.write("new.txt", "ce, a\nab, c\na note\twith a tab\n");
  train("classify --train @named --input-column note --target-column side --steps 40 --lr 0.03");
  EXPECT_TRUE(succeed("predict @model @named").out.starts_with("left\nright\nleft\n"));
  EXPECT_TRUE(succeed("predict @model @new.txt").out.starts_with("right\nleft\n"));
}

TEST_F(Tasks, UsersTextStaysTextInEveryOutput) {
  std::string rows;
  for (int i = 0; i < 20; ++i)
    rows += R"({"text": "aa", "label": "<b>\"x\"\ty\nz\u001b[2J"})"
            "\n"
            R"({"text": "<script>", "label": "{}"})"
            "\n";
  folder.write("train.jsonl", rows);
  folder.write("new.txt", "aa\n");
  train("classify --train @train.jsonl --valid @train.jsonl --steps 30 --lr 0.03 --report @page.html");
  EXPECT_EQ(succeed("predict @model @new.txt").out, "<b>\"x\"\\ty\\nz\\x1b[2J\n");
  const std::string label = R"("<b>\"x\"\ty\nz\u001b[2J")";
  EXPECT_TRUE(succeed("predict @model @new.txt --json")
                  .out.starts_with(R"({"line": 1, "input": "aa", "output": )" + label + R"(, "probabilities": {)" +
                                   label + ": 0.9"));
  EXPECT_FALSE(has(succeed("eval @model @train.jsonl").out, "\x1b"));
  const std::string page = folder.read("page.html");
  EXPECT_TRUE(has(page, "&lt;script&gt;") && has(page, "validation accuracy") && has(page, "<svg"));
  EXPECT_FALSE(has(page, "<script") || has(page, "<b>\""));
}

TEST_F(Tasks, PredictWritesOneLineForEachLineOrRow) {
  folder.write("train.tsv", toy_labels(200, 1));
  train("classify --train @train.tsv --steps 100 --lr 0.03");
  folder.write("new.txt", "\nab\rca\n \nba\n");
  EXPECT_EQ(succeed("predict @model @new.txt").out, "\nvowel\n\nconsonant\n");
  EXPECT_TRUE(succeed("predict @model @new.txt --json")
                  .out.starts_with(R"({"line": 1, "input": "", "output": null})"
                                   "\n"
                                   R"({"line": 2, "input": "ab\nca", )"));
  folder.write("new.csv", "id,text\n1,ab\n,\n3,ba\n");
  EXPECT_EQ(succeed("predict @model @new.csv").out, "vowel\n\nconsonant\n");

  std::string many, labels;
  for (int i = 0; i < 12'000; ++i) {
    many += "ab\n\nba\n";
    labels += "vowel\n\nconsonant\n";
  }
  folder.write("many.txt", many);
  EXPECT_TRUE(succeed("predict @model @many.txt").out == labels);
}

TEST_F(Tasks, ALineBreakAndATypedEscapePrintDifferently) {
  folder.write("train.csv", "text,label\naa,\"x\ny\"\nbb,x\\ny\n");
  train("classify --train @train.csv --steps 40 --lr 0.03");
  EXPECT_EQ(succeed("predict @model @train.csv").out, "x\\ny\nx\\\\ny\n");
}

TEST_F(Tasks, AnOutputThatIsNotFiniteIsAnError) {
  const std::vector<std::pair<std::string, std::string>> tasks{{"classify", "x\tab\ny\tba\nx\taa\n"},
                                                               {"classify --loss mse", "1\tab\n5\tba\n"},
                                                               {"tag", "a\tX\nb\tY\nc\tX\n"},
                                                               {"seq2seq", "source\ttarget\nab\tba\n"}};
  for (const auto& [task, rows] : tasks) {
    folder.write("data", rows);
    train(task + " --train @data --steps 1 --cell relu");
    SavedModel model = load_model(folder.path("model"));
    for (auto& [name, values] : model.weights) std::ranges::fill(values, 1e30F);
    save_model(folder.path("overflows"), model);
    for (const std::string command : {"predict", "eval"})
      expect_refusal(command + " @overflows @data", 1, {"data:", "not finite"});
    if (task == "seq2seq") expect_refusal("predict @overflows @data --beam 3", 1, {"not finite"});
  }
}

TEST_F(Tasks, ASeriesKeepsItsStepsOnAnOffsetThatFloatWouldRound) {
  std::string cases = "@classLabel true up down\n@data\n";
  for (int i = 0; i < 5; ++i) cases += fmt::format("{0}0,{0}4,{0}8:up\n{0}8,{0}4,{0}0:down\n", 300'000'000 + i % 2);
  folder.write("train.ts", cases);
  train("classify --train @train.ts --steps 150");
  EXPECT_EQ(metric("@model @train.ts", "accuracy"), 1);
  folder.write("wide.ts", "@data\n1:2\n");
  expect_refusal("predict @model @wide.ts", 1, {"wide.ts has 2 channels", "had 1"});
}

TEST_F(Tasks, EveryTaskReadsTheEncodingThatIsNamed) {
  for (const std::string task : {"lm --seq-len 2", "tag", "classify", "seq2seq"}) {
    folder.write("utf8", "é\tà\nü\tñ\n");
    folder.write("latin", "\xe9\t\xe0\n\xfc\t\xf1\n");
    train(task + " --train @utf8 --valid @utf8 --steps 1");
    const std::string expected = folder.read("model");
    expect_refusal("train " + task + " --train @latin --out @other", 1, {"latin:1:", "--encoding"});
    train(task + " --train @latin --valid @latin --steps 1 --encoding latin1");
    EXPECT_TRUE(folder.read("model") == expected) << task;
    EXPECT_EQ(metric("@model @latin --encoding latin1", "loss"), metric("@model @utf8", "loss"));
  }
}

TEST_F(Tasks, AnyCommandClearsTheCacheOfADeletedText) {
  const std::string corpora = folder.path("cache/elman/corpora");
  open_corpus(folder.write("secret", "a private text"), Unit::character, {.folder = corpora, .least_bytes = 1});
  const std::string command = "XDG_CACHE_HOME='" + folder.path("cache") + "' '" ELMAN_PROGRAM "' --help >/dev/null";
  ASSERT_EQ(std::system(command.c_str()), 0);
  EXPECT_FALSE(std::filesystem::is_empty(corpora));
  std::filesystem::remove(folder.path("secret"));
  ASSERT_EQ(std::system(command.c_str()), 0);
  EXPECT_TRUE(std::filesystem::is_empty(corpora));
}

TEST_F(Tasks, EncodedExamplesTakeUnderThreeBytesForEachOfTheirFiles) {
  for (const auto& [task, text] : {std::pair{TaskKind::classify, toy_labels(20'000, 1)},
                                   {TaskKind::classify, toy_series(2000, 1)},
                                   {TaskKind::tag, toy_tags(10'000, 1)},
                                   {TaskKind::seq2seq, toy_pairs(20'000, 1)}}) {
    const std::string path = folder.write("data", text);
    const Index before = heap_bytes();
    Dataset data = read_dataset(task, {.path = path});
    encode(learn_encoding(task, data, {}), data);
    EXPECT_LT(heap_bytes() - before, 3 * std::ssize(text)) << name_of(task);
  }
}

TEST_F(Tasks, TheRealProgramReadsStandardInputAndChoosesADevice) {
  folder.write("train.tsv", toy_labels(200, 1));
  train("classify --train @train.tsv --steps 100 --lr 0.03");
  const std::string command =
      "cd '" + folder.path("") + "' && printf 'abc\\nba' | '" ELMAN_PROGRAM "' predict model >out 2>err";
  EXPECT_EQ(std::system(command.c_str()), 0);
  EXPECT_EQ(folder.read("out"), "vowel\nconsonant\n");
  EXPECT_TRUE(has(folder.read("err"), " on cpu") || has(folder.read("err"), " on cuda:0"));
}

}  // namespace
}  // namespace elman::test

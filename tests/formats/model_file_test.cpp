#include <fmt/core.h>

#include <functional>

#include "formats/data/text_file.h"
#include "formats/model_file.h"
#include "formats/safetensors.h"
#include "support/program_fixture.h"
#include "support/refusal.h"

namespace elman::test {
namespace {

std::string kept(std::string_view name, int format = 1) {
  return fmt::format("{}/format-{}/{}", ELMAN_KEPT_MODELS, format, name);
}

struct Promise {
  std::string model, file, data;
  double loss;
  std::string output;
};

class ModelFile : public ProgramTest {
 protected:
  /// Writes "changed": a kept model with a valid checksum, but not as training would leave it.
  void change(std::string_view name, const std::function<void(TensorFile&)>& edit) const {
    TensorFile file = read_safetensors(kept(name));
    edit(file);
    write_safetensors(folder.path("changed"), file);
  }

  void expect_kept(int format, const std::vector<Promise>& promises) const {
    for (const Promise& promise : promises) {
      SCOPED_TRACE(promise.model);
      const std::string model = kept(promise.model + ".safetensors", format),
                        data = folder.write(promise.file, promise.data);
      EXPECT_NEAR(json_numbers(succeed("eval --json", {model, data}).out, "loss").at(0), promise.loss,
                  1e-4 * promise.loss);
      const std::string output = promise.model.starts_with("lm")
                                     ? succeed("generate --seed 7 --length 30 --temperature 0.5", {model}).out
                                     : succeed("predict", {model, data}).out;
      EXPECT_EQ(output.substr(0, promise.output.size()), promise.output) << output;
    }
  }
};

// Every release must pass this as it stands: neither the files nor these outputs may ever change.
TEST_F(ModelFile, ThoseOfFormatOneGiveTheOutputsThatTheyAlwaysGave) {
  const std::string tags = "ran\tV\nit\tV\ndog\tN\n";
  const std::vector<Promise> promises{
      {"lm", "text", "my cat ran up\n", 3.278860, "a dog ran off\nthe cat sat down"},
      {"tag", "data.conll", tags, 0.7988303, "ran\tV\nit\tV\ndog\tV\n\n"},
      {"tag-output", "data.conll", tags, 1.227946, "ran\tV\nit\tV\ndog\tV\n\n"},
      {"classify", "data.csv", "word,kind\nébcaaaa,consonant\nab,vowel\n", 0.5147610, "consonant\nvowel\n"},
      {"series-mse", "data.ts", "@targetLabel true\n@data\n1,2,3:30,10,20:2.5\n", 0.3372390, "1.889"},
      {"seq2seq", "data.tsv", "a b c\tABC\nc e\tCE\n", 0.01483861, "ABC\nCE\n"}};
  expect_kept(1, promises);
}

TEST_F(ModelFile, OneOfFormatTwoGivesTheOutputsThatItAlwaysGave) {
  const std::string model = ELMAN_KEPT_MODELS "/format-2/tag-leaky.safetensors";
  const std::string tags = "ran\tV\nit\tV\ndog\tN\n", data = folder.write("data.conll", tags);
  EXPECT_NEAR(json_numbers(succeed("eval --json", {model, data}).out, "loss").at(0), 0.2837761, 3e-5);
  EXPECT_EQ(succeed("predict", {model, data}).out, tags + "\n");
}

TEST_F(ModelFile, ThoseOfFormatThreeGiveTheOutputsThatTheyAlwaysGave) {
  const std::string forecaster = ELMAN_KEPT_MODELS "/format-3/forecast.safetensors";
  const std::string tagger = ELMAN_KEPT_MODELS "/format-3/tag-numbers.safetensors";
  const std::string data = folder.write("data.csv",
                                        "sales,echo,price\n50,100,1\n54,102,9\n51,118,3\n59,106,3\n53,106,7\n62,114,0\n"
                                        "57,100,5\n50,110,2\n54,104,8\n51,116,4\n");
  EXPECT_NEAR(json_numbers(succeed("eval --json", {forecaster, data}).out, "loss").at(0), 2.561801, 3e-4);
  const std::string forecast = succeed("predict --json --interval", {forecaster, data}).out;
  EXPECT_NEAR(json_numbers(forecast, "sales").at(0), 57.22630, 1e-3);
  EXPECT_NEAR(json_numbers(forecast, "echo_high").at(1), 118.1278, 1e-3);
  EXPECT_NEAR(json_numbers(succeed("eval --json", {tagger, data}).out, "mse").at(0), 13.75201, 1e-3);
  for (const std::string& model : {forecaster, tagger}) {
    save_model(folder.path("again"), load_model(model));
    EXPECT_EQ(read_safetensors(folder.path("again")), read_safetensors(model));
  }
  for (const char* key : {"context", "horizon", "patch", "season", "columns", "least_scales", "blend", "intervals"}) {
    TensorFile file = read_safetensors(forecaster);
    file.metadata.at(key) = "0";
    write_safetensors(folder.path("changed"), file);
    expect_refusal("predict @changed @data.csv", 1, {"damaged"});
  }
}

TEST_F(ModelFile, ThoseOfFormatFourGiveTheOutputsThatTheyAlwaysGave) {
  expect_kept(4, {{"lm-slstm", "text", "my cat ran up\n", 2.852769, "a dog ran off\nthe cat down\na d"},
                  {"tag-norm", "data.conll", "ran\tV\nit\tV\ndog\tN\n", 0.3622671, "ran\tV\nit\tN\ndog\tN\n\n"},
                  {"seq2seq-slstm", "data.tsv", "a b c\tABC\nc e\tCE\n", 0.01244392, "ABC\nCE\n"}});
  for (const std::string name : {"lm-slstm", "tag-norm", "seq2seq-slstm"}) {
    save_model(folder.path("again"), load_model(kept(name + ".safetensors", 4)));
    EXPECT_EQ(read_safetensors(folder.path("again")), read_safetensors(kept(name + ".safetensors", 4))) << name;
  }
}

TEST_F(ModelFile, OnlyAnSlstmHeadsOrLayerNormNeedFormatFour) {
  folder.write("text", toy_text(100, 1));
  for (const auto& [words, format] : {std::pair{"--heads 1", "1"},
                                      {"--cell leaky", "2"},
                                      {"--cell slstm", "4"},
                                      {"--cell tanh --heads 2", "4"},
                                      {"--cell gru --layer-norm", "4"}}) {
    train(std::string("lm --train @text --batch 2 --steps 1 ") + words);
    EXPECT_EQ(read_metadata(folder.path("model")).at("elman_format"), format) << words;
  }
}

TEST_F(ModelFile, HeadsAndLayerNormMustAgreeWithAllElse) {
  for (const auto& [name, key, value] : {std::tuple{"tag-norm", "heads", "4"},
                                         {"tag-norm", "heads", "0"},
                                         {"tag-norm", "heads", "1"},
                                         {"tag-norm", "heads", "6"},
                                         {"tag-norm", "heads", "two"},
                                         {"tag-norm", "layer_norm", "false"},
                                         {"tag-norm", "layer_norm", "1"},
                                         {"tag-norm", "cell", "slstm"},
                                         {"tag-norm", "cell", "norm_lstm"},
                                         {"tag-norm", "elman_format", "3"},
                                         {"seq2seq-slstm", "elman_format", "3"}}) {
    SCOPED_TRACE(fmt::format("{} is {}", key, value));
    TensorFile file = read_safetensors(kept(fmt::format("{}.safetensors", name), 4));
    file.metadata.at(key) = value;
    write_safetensors(folder.path("changed"), file);
    expect_refusal("predict @changed @changed", 1, {"is damaged"});
  }
}

TEST_F(ModelFile, SavingWhatWasLoadedLosesNothing) {
  for (const std::string name : {"lm", "tag", "tag-output", "classify", "series-mse", "seq2seq"}) {
    save_model(folder.path("again"), load_model(kept(name + ".safetensors")));
    EXPECT_EQ(read_safetensors(folder.path("again")), read_safetensors(kept(name + ".safetensors"))) << name;
  }
}

TEST_F(ModelFile, HasPyTorchsNamesAndShapes) {
  const TensorFile file = read_safetensors(kept("tag.safetensors"));
  EXPECT_EQ(file.tensors.size(), 19);
  EXPECT_EQ(file.tensors.at("embedding.weight").shape, (std::vector<Index>{4, 3}));
  EXPECT_EQ(file.tensors.at("rnn.weight_ih_l1_reverse").shape, (std::vector<Index>{16, 8}));
  EXPECT_EQ(file.tensors.at("rnn.bias_hh_l0").shape, (std::vector<Index>{16}));
  EXPECT_EQ(file.tensors.at("head.weight").shape, (std::vector<Index>{2, 8}));
}

TEST_F(ModelFile, ANewerFormatIsRefusedByName) {
  change("lm.safetensors", [](TensorFile& file) { file.metadata["elman_format"] = "99"; });
  expect_refusal("generate @changed", 1,
                 {"format \"99\"", fmt::format("up to {}", newest_model_format()), "newer release"});
  // Also if its tensors and its checksum are of kinds that this release does not know.
  std::string bytes = folder.read("changed");
  bytes.replace(bytes.find("F32"), 3, "I32").replace(bytes.find("xxh3"), 4, "sha2");
  folder.write("changed", bytes);
  expect_refusal("generate @changed", 1, {"format \"99\"", "newer release"});
}

// The checksum's own key and digits, the format's number and the header's padding are among these bytes.
TEST_F(ModelFile, OneThatIsCutOrHasAByteChangedAnywhereIsRefused) {
  const std::string whole = read_bytes(kept("series-mse.safetensors")).text;
  for (std::size_t place = 0; place < whole.size(); ++place) {
    const auto with = [&](int byte) { return std::string(whole).replace(place, 1, 1, static_cast<char>(byte)); };
    // White space of another kind leaves the JSON's meaning as it was.
    const char blank = whole[place] == '\n' ? ' ' : '\n';
    for (const std::string& bytes :
         {whole.substr(0, place), with(whole[place] ^ 1), with(~whole[place]), with(blank)}) {
      std::filesystem::remove(folder.path("damaged"));  // Some file systems sync a file that is written over.
      ASSERT_THROW(load_model(folder.write("damaged", bytes)), Error) << place;
    }
  }
}

TEST_F(ModelFile, AModelTooLargeToHoldIsRefusedBeforeItIsMade) {
  folder.write("text", toy_text(100, 1));
  expect_refusal("train lm --train @text --out @model --cell lstm --hidden 65536 --layers 64", 2,
                 {"needs at least", "lower --hidden"});
  const ModelDescription wide{.vocabulary = 1 << 24, .input = 1 << 16, .hidden = 1, .classes = 2};
  EXPECT_TRUE(has(refusal_of([&] { require_storable(wide, {}); }, Error::Kind::invalid_argument), "the limit is"));
}

TEST_F(ModelFile, TrainingStateAndUnknownMetadataArePassedOver) {
  change("lm.safetensors", [](TensorFile& file) {
    file.metadata["training.step"] = "7";
    file.tensors["training.moments"] = {{1}, {0.5F}};
  });
  EXPECT_EQ(load_model(folder.path("changed")).weights, load_model(kept("lm.safetensors")).weights);
}

TEST_F(ModelFile, OneThatIsDamagedOrContradictsItselfIsRefused) {
  const std::string whole = read_bytes(kept("lm.safetensors")).text;
  std::string flipped = whole;
  flipped.back() ^= 1;
  for (const std::string& bytes :
       {whole.substr(0, whole.size() / 2), flipped, std::string(), std::string("some text")}) {
    folder.write("damaged", bytes);
    expect_refusal("generate @damaged", 1, {"damaged"});
  }
  const std::vector<std::pair<std::string, std::string>> entries{
      {"cell", "lstm"},
      {"cell", "other"},
      {"hidden", "99999999999"},
      {"hidden", "-1"},
      {"layers", "64"},
      {"bidirectional", "true"},
      {"task", "seq2seq"},
      {"architecture", "final-output"},
      {"dropout", "nan"},
      {"vocabulary", "["},
      {"vocabulary", R"({"specials": ["unknown"], "tokens": ["a", "b", "c", "d"]})"}};
  for (const auto& entry : entries) {
    change("lm.safetensors", [&](TensorFile& file) { file.metadata[entry.first] = entry.second; });
    expect_refusal("generate @changed", 1, {"changed", "damaged"});
  }
  change("lm.safetensors", [](TensorFile& file) { file.tensors.erase("head.bias"); });
  expect_refusal("generate @changed", 1, {"head.bias"});
  change("lm.safetensors", [](TensorFile& file) { file.metadata.clear(); });
  expect_refusal("generate @changed", 1, {"not an elman model"});
}

TEST_F(ModelFile, ACommandForAnotherTaskNamesTheRightOne) {
  folder.write("lm", read_bytes(kept("lm.safetensors")).text);
  folder.write("tag", read_bytes(kept("tag.safetensors")).text);
  expect_refusal("predict @lm @lm", 2, {"elman generate"});
  expect_refusal("generate @tag", 2, {"elman predict"});
  expect_refusal("predict @tag @tag --beam 2", 2, {"seq2seq"});
}

}  // namespace
}  // namespace elman::test

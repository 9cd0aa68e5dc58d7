#include "data/conll.h"

#include "data/reading.h"

namespace elman {
namespace {

std::string conllu_row(const std::string& id, const std::string& form, const std::string& upos) {
  return id + "\t" + form + "\t_\t" + upos + "\tx" + upos + "\t_\t_\t_\t_\t_\n";
}

std::string treebank() {
  return "# text = \"café, #\n" + conllu_row("1", "\"", "P") + conllu_row("2-3", "café,", "_") +
         conllu_row("2", "café", "N") + conllu_row("2.1", "is", "V") + conllu_row("3", ",", "P") + "\n# sent_id = 2\n" +
         conllu_row("1", "#", "S") + conllu_row("2", "\"", "P");
}

constexpr const char* kColumns = "\"\tP\ncafé\tN\n,\tP\n\n#\tS\n\"\tP\n";

class Conll : public Reading {
 protected:
  static Strings flat(const std::vector<Sentence>& sentences) {
    Strings result;
    for (const Sentence& sentence : sentences) {
      std::string& text = result.emplace_back();
      for (std::size_t index = 0; index < sentence.words.size(); ++index) {
        text +=
            (index > 0 ? " " : "") + sentence.words[index] + (sentence.tags.empty() ? "" : "/" + sentence.tags[index]);
      }
    }
    return result;
  }
  Strings tagged(const std::string& name, const std::string& bytes) {
    return flat(read_tagged(file_of(name, bytes), options));
  }
  Strings words(const std::string& name, const std::string& bytes) {
    return flat(read_untagged(file_of(name, bytes), options));
  }
};

TEST_F(Conll, ReadsEveryLayoutAndWayOfSavingAlike) {
  const std::string columns = kColumns, spaced = replaced(columns, "\t", " a b ");
  const std::vector<std::pair<std::string, std::string>> layouts{
      {"a.conllu", treebank()},
      {"standard input", treebank()},
      {"title.conllu", "A treebank\n\n" + treebank()},
      {"blank-rows.conllu", replaced(treebank(), "\n", "\n\n")},
      {"no-blank-rows.conllu", replaced(treebank(), "\n\n", "\n")},
      {"tabs.txt", columns},
      {"spaces.txt", spaced},
      {"documents.conll", "-DOCSTART- -X- -X- O\n\n" + spaced},
      {"comments.conll", "# sent_id = 1\n" + spaced},
      {"header.tsv", "Word\tTag\n" + columns},
      {"title.tsv", "A corpus\n\n" + columns},
      {"numbered.conll", "1\t\"\tP\n2\tcafé\tN\n3\t,\tP\n\n1\t#\tS\n2\t\"\tP\n"},
      {"spreadsheet.txt", replaced(replaced(columns, "\"", "\"\"\"\""), "\n\n", "\n\t\n")},
      {"spreadsheet.csv", "tag,word\nP,\"\"\"\"\nN,café\nP,\",\"\n,\nS,#\nP,\"\"\"\"\n"},
      {"semicolons.csv", replaced(replaced(columns, "\"", "\"\"\"\""), "\t", ";")}};
  for (const auto& [name, clean] : layouts) {
    for (const auto& [way, bytes] : as_people_save(clean)) {
      SCOPED_TRACE(testing::Message() << name << ", " << way);
      EXPECT_THAT(tagged(name, bytes), ElementsAre("\"/P café/N ,/P", "#/S \"/P"));
      EXPECT_THAT(words(name, bytes), ElementsAre("\" café ,", "# \""));
    }
  }
}

TEST_F(Conll, ChoosesOtherColumns) {
  for (const char* column : {"XPOS", "5"}) {
    options.target_column = column;
    EXPECT_EQ(tagged("a", treebank()).back(), "#/xS \"/xP");
  }
  options.target_column = "lemma";
  EXPECT_THAT(refusal_of([&] { tagged("a", treebank()); }), HasSubstr("\"_\" throughout"));
  options.target_column = "ner";
  EXPECT_THAT(refusal_of([&] { tagged("a", treebank()); }, Error::Kind::invalid_argument),
              HasSubstr("no column of CoNLL-U"));
  options.target_column = "2";
  EXPECT_THAT(tagged("a", "Oslo NNP B-LOC\nis VBZ O\n"), ElementsAre("Oslo/NNP is/VBZ"));
}

TEST_F(Conll, KeepsSpacesWithinATabbedWord) {
  EXPECT_THAT(tagged("a", "New York\tN\n#tag\tX\n\n#tag\tX\n"), ElementsAre("New York/N #tag/X", "#tag/X"));
}

TEST_F(Conll, ReadsPlainTextASentenceALine) {
  EXPECT_THAT(words("standard input", "# one , two\n\nthree, four\n"), ElementsAre("# one , two", "three, four"));
  EXPECT_THAT(words("a.txt", "Yes, please\nNo, thanks\n"), ElementsAre("Yes, please", "No, thanks"));
  EXPECT_THAT(words("a.txt", "word\n"), ElementsAre("word"));
  EXPECT_THAT(notes, IsEmpty());
  EXPECT_THAT(words("a.txt", "one\ntwo\n\nthree\nfour\n"), ElementsAre("one two", "three four"));
  EXPECT_THAT(notes, ElementsAre(HasSubstr("--format text")));
  options.format = FileFormat::text;
  EXPECT_EQ(words("a.txt", "one\ntwo\n\nthree\nfour\n").size(), 4);
}

TEST_F(Conll, RefusesWhatIsBroken) {
  const std::string first = conllu_row("1", "a", "X");
  expect_refusals({{"a.conllu", "# only a comment\n", " has no examples", ""},
                   {"a.conll", "\n", " has no examples", ""},
                   {"a.conllu", first + conllu_row("3", "c", "X"), ":2:", "\"3\" where 2 is due"},
                   {"a.conllu", first + conllu_row("2", "b", "X") + "3\tc\t_\tX\n", ":3:", "4 fields"},
                   {"a.conllu", first + conllu_row("2", "b", "_"), ":2:", "upos column is not filled in"},
                   {"a.conllu", "a\tX\nb\tY\n", ":1:", "--format conll"},
                   {"a.conll", "a\tX\nb\nc\tX\n", ":2:", "1 field where the table has 2"},
                   {"a.conll", "a\nb\tX\nc\tX\n", ":1:", "1 field where the table has 2"},
                   {"a.conll", "a X\nNew York X\nc X\n", ":2:", "use tabs"},
                   {"a.txt", "This is prose,\nwith lines\nof all sorts of\nlengths.\n", ":1:", "no table"},
                   {"a.conll", "a\nb\n", ":1:", "needs a word and a tag"}},
                  [](const TextFile& file) { read_tagged(file); });
}

}  // namespace
}  // namespace elman

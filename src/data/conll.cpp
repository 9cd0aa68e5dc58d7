#include "data/conll.h"

#include <algorithm>
#include <array>
#include <utility>

#include "core/fail.h"
#include "data/numbers.h"
#include "data/table/columns.h"
#include "data/table/header.h"
#include "data/tokens.h"
#include "data/unicode.h"

namespace elman {
namespace {

using namespace tabular;

constexpr std::array<std::string_view, 10> kConlluColumns{"id",    "form", "lemma",  "upos", "xpos",
                                                          "feats", "head", "deprel", "deps", "misc"};
constexpr Index kConlluWidth = kConlluColumns.size(), kForm = 1, kUpos = 3;

bool starts_with_hash(const Row& row) { return row.cells.front().starts_with('#'); }

/// "3-4" spans the words of a contraction and "8.1" is an elided word. Neither is a word of the sentence.
bool is_range_or_empty_node(std::string_view id) {
  const std::size_t mark = id.find_first_of("-.");
  return mark != std::string_view::npos && parse_count(id.substr(0, mark)) && parse_count(id.substr(mark + 1));
}

bool is_conllu_row(const Row& row) {
  return row.extent() == kConlluWidth && (parse_count(row.cells.front()) || is_range_or_empty_node(row.cells.front()));
}

/// The rows of the file's start that are no comments.
std::vector<Row> sample_words(const TextFile& file, char separator) {
  std::vector<Row> rows = sample_delimited(file, separator).rows;
  for (std::size_t index = 1; index < rows.size(); ++index) {
    if (starts_with_hash(rows[index - 1]) && rows[index - 1].after_blank) rows[index].after_blank = true;
  }
  std::erase_if(rows, starts_with_hash);
  return rows;
}

/// Tabs where there are any, and commas or semicolons only where they leave no row whole: words can be either.
char separator_of(const TextFile& file, const ReadOptions& options) {
  const FileFormat format = declared_format(file, options);
  if (format == FileFormat::csv) {
    if (const char found = find_separator(file, options)) return found;
  }
  for (const char separator : {'\t', ';', ','}) {
    const std::vector<Row> rows = sample_words(file, separator);
    const Index split = std::ranges::count_if(rows, [](const Row& row) { return row.filled() > 1; });
    if (separator == '\t' ? 2 * split > std::ssize(rows) : 10 * split > 9 * std::ssize(rows)) {
      const auto has_space = [](const Row& row) { return row.cells.front().find(' ') != std::string::npos; };
      if (separator == '\t' || 2 * std::ranges::count_if(rows, has_space) < std::ssize(rows)) return separator;
    }
  }
  return format == FileFormat::csv ? ',' : kSpaces;
}

bool holds_conllu(const TextFile& file, char separator, const ReadOptions& options) {
  if (options.format == FileFormat::conllu || options.format == FileFormat::conll) {
    return options.format == FileFormat::conllu;
  }
  const std::vector<Row> rows = sample_words(file, separator);
  const Index fitting = std::ranges::count_if(rows, is_conllu_row);
  return declared_format(file, options) == FileFormat::conllu || 2 * fitting > std::ssize(rows);
}

Index conllu_column(const std::string& column, Index usual, std::string_view flag) {
  if (column.empty()) return usual;
  const Index index =
      parse_count(column).value_or(1 + std::ranges::find(kConlluColumns, ascii_lower(column)) - kConlluColumns.begin());
  require(index >= 1 && index <= kConlluWidth,
          "{} {} is no column of CoNLL-U; give form, lemma, upos, xpos, feats, deprel or a number from 1 to 10", flag,
          excerpt(column));
  return index - 1;
}

/// The word numbers, and not the blank lines, say where a sentence starts.
std::vector<Sentence> read_conllu(const TextFile& file, Table table, bool tagged, const ReadOptions& options) {
  const Index word = conllu_column(options.input_column, kForm, "--input-column");
  const Index tag = tagged ? conllu_column(options.target_column, kUpos, "--target-column") : word;
  std::vector<Sentence> sentences;
  bool any_tag = false;
  for (Row& row : table.rows) {
    const std::string& id = row.cells.front();
    if (starts_with_hash(row) || is_range_or_empty_node(id)) continue;
    const auto number = parse_count(id);
    if (!number && sentences.empty() && (row.filled() == 1 || ascii_lower(id) == "id")) {
      note_at(file, options, row.line, fmt::format("passed over {} as a title", list_cells(row)));
      continue;
    }
    if (row.extent() != kConlluWidth) {
      fail_at(file, row.line,
              fmt::format("{} fields where CoNLL-U has 10; complete the row, or give --format conll for other columns",
                          row.extent()));
    }
    if (number == 1) sentences.push_back({.line = row.line});
    const Index expected = sentences.empty() ? 1 : std::ssize(sentences.back().words) + 1;
    if (number != expected) {
      fail_at(file, row.line,
              fmt::format("the word's number is {} where {} is due; restore the missing row or correct the number",
                          excerpt(id), expected));
    }
    if (row.cells[word].empty() || row.cells[tag].empty() || (tagged && tag == kUpos && row.cells[tag] == "_")) {
      fail_at(file, row.line,
              fmt::format("the {} column is not filled in; complete it or remove the sentence",
                          kConlluColumns[row.cells[word].empty() ? word : tag]));
    }
    any_tag = any_tag || row.cells[tag] != "_";
    if (tagged) sentences.back().tags.push_back(row.cells[tag]);
    sentences.back().words.push_back(std::move(row.cells[word]));
  }
  if (sentences.empty()) fail_empty(file);
  if (tagged && !any_tag) {
    fail_at(file, sentences.front().line,
            fmt::format("the {} column is \"_\" throughout; choose another with --target-column", kConlluColumns[tag]));
  }
  return sentences;
}

/// Takes out document markers, and comments above a sentence. "#" and "#tag" can be words too.
void remove_markers(const TextFile& file, Table& table, const ReadOptions& options) {
  const Index width = usual_width(table.rows);
  std::vector<Row> words;
  Index comments = 0, first_comment = 0;
  bool between_sentences = true;
  for (Row& row : table.rows) {
    between_sentences = between_sentences || row.after_blank;
    const bool is_comment = table.separator == kSpaces
                                ? row.cells.front() == "#" && (row.width() != width || row.cell(2) == "=")
                                : row.cells.front().starts_with("# ");
    if (between_sentences && is_comment) {
      if (comments++ == 0) first_comment = row.line;
    } else if (row.cells.front() == "-DOCSTART-") {
      between_sentences = true;
    } else {
      row.after_blank = std::exchange(between_sentences, false) && !words.empty();
      words.push_back(std::move(row));
    }
  }
  table.rows = std::move(words);
  if (comments > 0) note_at(file, options, first_comment, fmt::format("passed over comments, {} in all", comments));
}

std::vector<Sentence> read_columns(const TextFile& file, Table table, bool tagged, const ReadOptions& options) {
  remove_markers(file, table, options);
  std::vector<Sentence> sentences;
  for (Record& record : select_columns(file, table, {.targets = Targets::tags, .needs_target = tagged}, options)) {
    if (sentences.empty() || record.after_blank) sentences.push_back({.line = record.line});
    sentences.back().words.push_back(std::move(record.input));
    if (tagged) sentences.back().tags.push_back(std::move(record.target));
  }
  constexpr std::size_t kLongSentence = 500;
  if (sentences.size() == 1 && sentences.front().words.size() > kLongSentence) {
    note_at(file, options, sentences.front().line, "the whole file is one sentence; a blank line ends each");
  }
  return sentences;
}

std::vector<Sentence> read_words(const TextFile& file, char separator, bool tagged, const ReadOptions& options) {
  const FileFormat format = declared_format(file, options);
  if (format == FileFormat::text || format == FileFormat::jsonl || format == FileFormat::ts) {
    fail(Error::Kind::bad_input,
         "{} is taken for a {} file, but tagging reads a word and its tag on each line; give --format conll or conllu",
         file.name, name_of(format));
  }
  const auto read = holds_conllu(file, separator, options) ? read_conllu : read_columns;
  return read(file, split_delimited(file, separator, options), tagged, options);
}

/// Space-separated columns differ from plain text in that every line has as many fields, in blocks of several lines.
bool holds_columns(const TextFile& file, char separator, const ReadOptions& options) {
  if (declared_format(file, options) != FileFormat::automatic || !options.input_column.empty()) return true;
  if (separator == '\t') return true;
  const std::vector<Row> rows = sample_words(file, separator);
  if (rows.empty()) return false;
  if (has_known_header(rows, {.targets = Targets::tags})) return true;
  const Index breaks = std::ranges::count_if(std::span(rows).subspan(1), &Row::after_blank);
  const bool is_regular = std::ranges::count(rows, rows.front().width(), &Row::width) == std::ssize(rows);
  if (!is_regular || breaks == 0 || std::ssize(rows) < 2 * (breaks + 1)) return false;
  note_at(file, options, rows.front().line, "read as a word on each line; give --format text for a sentence on each");
  return true;
}

}  // namespace

std::vector<Sentence> read_tagged(const TextFile& file, const ReadOptions& options) {
  return read_words(file, separator_of(file, options), true, options);
}

std::vector<Sentence> read_untagged(const TextFile& file, const ReadOptions& options) {
  if (options.format != FileFormat::text) {
    const char separator = separator_of(file, options);
    if (holds_columns(file, separator, options)) return read_words(file, separator, false, options);
  }
  std::vector<Sentence> sentences;
  for (const Line& line : filled_lines_of(file.text)) {
    const std::vector<std::string_view> words = split_tokens(line.text, Unit::word);
    sentences.push_back({.words = {words.begin(), words.end()}, .line = line.number});
  }
  if (sentences.empty()) fail_empty(file);
  return sentences;
}

}  // namespace elman

#include "data/labelled_text.h"

#include <algorithm>
#include <utility>

#include "core/fail.h"
#include "data/numbers.h"
#include "data/table/columns.h"
#include "data/unicode.h"

namespace elman {
namespace {

std::vector<LabelledText> read_examples(const TextFile& file, const tabular::Wanted& wanted,
                                        const ReadOptions& options) {
  std::vector<LabelledText> examples;
  for (tabular::Record& record : tabular::read_records(file, wanted, options)) {
    examples.push_back({.text = std::move(record.input), .label = std::move(record.target), .line = record.line});
  }
  return examples;
}

/// Equal for labels that differ only as slips in typing or exporting make them: "Spam" and "spam.", "1" and "1.0".
std::string likeness_of(std::string_view label) {
  if (const auto number = parse_number(label)) return fmt::format("{}", *number);
  if (label.size() > 1 && label.ends_with('.')) label.remove_suffix(1);
  return folded(label);
}

void note_alike_labels(const TextFile& file, std::span<const LabelledText> examples, const ReadOptions& options) {
  constexpr int kMaxNotes = 5;
  TokenMap<const LabelledText*> by_label, by_likeness;
  int notes = 0;
  for (const LabelledText& example : examples) {
    if (!by_label.try_emplace(example.label, &example).second) continue;
    const auto [first, is_new] = by_likeness.try_emplace(likeness_of(example.label), &example);
    if (is_new || ++notes > kMaxNotes) continue;
    note_at(file, options, example.line,
            fmt::format("the label {} is another class than {} on line {}; spell them alike if they are one",
                        excerpt(example.label), excerpt(first->second->label), first->second->line));
  }
}

/// Whether the label has a comma that cannot be there to group thousands.
bool shows_decimal_comma(const LabelledText& example) {
  const std::string_view label = example.label;
  const std::size_t comma = label.find(',');
  if (comma == std::string_view::npos || !parse_number_with_comma(label)) return false;
  const std::string_view whole = label.substr(0, comma).substr(label.find_first_not_of("+-"));
  return label.size() - comma != 4 || whole.size() > 3 || whole.empty() || whole.starts_with('0');
}

}  // namespace

std::vector<LabelledText> read_labelled_text(const TextFile& file, const ReadOptions& options,
                                             const Vocabulary* classes) {
  std::vector<LabelledText> examples = read_examples(file, {.classes = classes}, options);
  note_alike_labels(file, examples, options);
  return examples;
}

std::vector<LabelledText> read_scored_text(const TextFile& file, const ReadOptions& options) {
  std::vector<LabelledText> examples = read_examples(file, {.targets = tabular::Targets::numbers}, options);
  const auto with_comma = std::ranges::find_if(examples, shows_decimal_comma);
  for (LabelledText& example : examples) {
    const auto value =
        with_comma != examples.end() ? parse_number_with_comma(example.label) : parse_number(example.label);
    if (value) {
      example.value = *value;
    } else if (parse_number(example.label)) {
      fail_at(file, example.line,
              fmt::format("{} has a point, but {} on line {} has a decimal comma; write all the numbers one way",
                          excerpt(example.label), excerpt(with_comma->label), with_comma->line));
    } else {
      const bool is_ambiguous = parse_number_with_comma(example.label).has_value();
      fail_at(file, example.line,
              fmt::format("the value {} {}; write it as in 1234.5", excerpt(example.label),
                          is_ambiguous ? "may have a decimal comma or group its thousands" : "is not a finite number"));
    }
  }
  return examples;
}

std::vector<LabelledText> read_unlabelled_text(const TextFile& file, const ReadOptions& options) {
  return read_examples(file, {.needs_target = false}, options);
}

}  // namespace elman

#include "data/corpus.h"

#include <algorithm>

#include "core/fail.h"

namespace elman {

Vocabulary corpus_vocabulary(std::string_view text, Unit unit, Index min_count, Index max_size) {
  if (unit == Unit::byte) return Vocabulary::of_all_bytes();
  TokenCounts counts;
  counts.add_text(text, unit);
  if (unit == Unit::word) {
    counts.forget("<unk>");
    if (!text.ends_with('\n')) counts.add("\n");
  }
  return Vocabulary(counts, {.min_count = min_count, .max_size = max_size});
}

std::vector<TokenId> encode_corpus(const TextFile& file, Unit unit, const Vocabulary& vocabulary) {
  if (file.text.empty()) fail(Error::Kind::bad_input, "{} is empty; give a file with text in it", file.name);
  std::vector<TokenId> ids = vocabulary.encode(file.text, unit);
  if (unit == Unit::word && !file.text.ends_with('\n')) ids.push_back(vocabulary.id_of("\n"));
  if (ids.size() < 2) {
    fail(Error::Kind::bad_input, "{} has only one token, and a language model needs at least 2; give a longer text",
         file.name);
  }
  return ids;
}

CorpusBatches::CorpusBatches(std::span<const TokenId> ids, Index rows, Index steps) : ids_(ids) {
  require(rows > 0 && steps > 0, "a batch needs at least one row and one step, not {} and {}", rows, steps);
  require(ids.size() >= 2, "a corpus needs at least 2 tokens, not {}", ids.size());
  const Index targets = std::ssize(ids) - 1;
  steps_ = std::min(steps, targets);
  rows_ = std::min(rows, targets / steps_);
}

Index CorpusBatches::count() const { return ceil_div(ceil_div(std::ssize(ids_) - 1, rows_), steps_); }

std::span<const TokenId> CorpusBatches::window(Index index, Index row) const {
  require(index >= 0 && index < count(), "batch {} is outside a pass of {}", index, count());
  const Index targets = std::ssize(ids_) - 1;
  const auto row_start = [&](Index which) { return which * (targets / rows_) + std::min(which, targets % rows_); };
  const Index first = row_start(row) + index * steps_;
  return ids_.subspan(first, std::min(steps_, row_start(row + 1) - first) + 1);
}

}  // namespace elman

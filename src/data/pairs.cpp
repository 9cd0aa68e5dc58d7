#include "data/pairs.h"

#include <algorithm>
#include <utility>

#include "core/fail.h"
#include "data/table/columns.h"

namespace elman {
namespace {

std::vector<TextPair> read_table(const TextFile& file, bool needs_target, const ReadOptions& options) {
  std::vector<TextPair> pairs;
  for (tabular::Record& record :
       tabular::read_records(file, {.targets = tabular::Targets::texts, .needs_target = needs_target}, options)) {
    pairs.push_back({.source = std::move(record.input), .target = std::move(record.target), .line = record.line});
  }
  return pairs;
}

}  // namespace

std::vector<TextPair> read_pairs(const TextFile& file, const ReadOptions& options) {
  return read_table(file, true, options);
}

std::vector<TextPair> read_parallel(const TextFile& sources, const TextFile& targets) {
  const std::vector<Line> from = filled_lines_of(sources.text), to = filled_lines_of(targets.text);
  if (from.empty()) fail_empty(sources);
  if (to.empty()) fail_empty(targets);
  const auto [source, target] = std::ranges::mismatch(from, to, {}, &Line::number, &Line::number);
  if (source != from.end() || target != to.end()) {
    const bool source_is_alone = target == to.end() || (source != from.end() && source->number < target->number);
    const bool other_has_ended = source_is_alone ? target == to.end() : source == from.end();
    fail_at(
        source_is_alone ? sources : targets, source_is_alone ? source->number : target->number,
        fmt::format("this line has no partner, since {} {}; the two files' lines must correspond",
                    (source_is_alone ? targets : sources).name, other_has_ended ? "ends before it" : "is blank there"));
  }
  std::vector<TextPair> pairs;
  pairs.reserve(from.size());
  for (std::size_t index = 0; index < from.size(); ++index) {
    pairs.push_back({std::string(from[index].text), std::string(to[index].text), from[index].number});
  }
  return pairs;
}

std::vector<TextPair> read_sources(const TextFile& file, const ReadOptions& options) {
  return read_table(file, false, options);
}

}  // namespace elman

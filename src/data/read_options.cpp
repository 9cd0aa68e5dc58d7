#include "data/read_options.h"

#include <algorithm>

#include "core/fail.h"
#include "data/unicode.h"

namespace elman {

std::string_view name_of(FileFormat format) {
  constexpr std::array<std::string_view, kFileFormats.size()> kNames{"auto",  "text",  "tsv",    "csv",
                                                                     "jsonl", "conll", "conllu", "ts"};
  return kNames[static_cast<std::size_t>(format)];
}

FileFormat declared_format(const TextFile& file, const ReadOptions& options) {
  const std::size_t dot = file.name.rfind('.');
  if (options.format != FileFormat::automatic || dot == std::string::npos) return options.format;
  const std::string extension = ascii_lower(std::string_view(file.name).substr(dot + 1));
  if (extension == "json" || extension == "ndjson") return FileFormat::jsonl;
  const auto* const found = std::ranges::find(kFileFormats, extension, [](FileFormat next) { return name_of(next); });
  return found == kFileFormats.end() || *found == FileFormat::text ? FileFormat::automatic : *found;
}

void note_at(const TextFile& file, const ReadOptions& options, Index line, std::string_view what) {
  if (options.note) options.note(at_line(file, line, what));
}

void fail_empty(const TextFile& file) {
  fail(Error::Kind::bad_input, "{} has no examples; give a file with at least one", file.name);
}

}  // namespace elman

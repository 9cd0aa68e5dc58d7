#pragma once

#include <string>
#include <vector>

#include "data/read_options.h"
#include "data/text_file.h"

namespace elman {

/// Neither side is blank, but `target` is empty if only the sources were read.
struct TextPair {
  std::string source, target;
  Index line = 0;
};

/// From TSV, CSV or JSON Lines. Without a header, the source comes first.
std::vector<TextPair> read_pairs(const TextFile& file, const ReadOptions& options = {});

/// From two files whose lines correspond.
std::vector<TextPair> read_parallel(const TextFile& sources, const TextFile& targets);

/// The source column of a table, with or without its targets, or the lines of plain text that are not blank.
std::vector<TextPair> read_sources(const TextFile& file, const ReadOptions& options = {});

}  // namespace elman

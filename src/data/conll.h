#pragma once

#include <string>
#include <vector>

#include "data/read_options.h"
#include "data/text_file.h"

namespace elman {

struct Sentence {
  std::vector<std::string> words;  ///< At least one.
  std::vector<std::string> tags;   ///< One for each word, or none if the sentence was read untagged.
  Index line = 0;                  ///< Of the first word.
};

/// CoNLL-U (by default FORM and UPOS) or CoNLL columns (by default the first and the last).
std::vector<Sentence> read_tagged(const TextFile& file, const ReadOptions& options = {});

/// The words of either of those formats, or of plain text with a sentence on each line.
std::vector<Sentence> read_untagged(const TextFile& file, const ReadOptions& options = {});

}  // namespace elman

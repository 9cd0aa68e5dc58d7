#pragma once

// Text with a label or a number, from TSV, CSV or JSON Lines. Without a header, the label comes first.

#include <string>
#include <vector>

#include "data/read_options.h"
#include "data/text_file.h"
#include "data/vocabulary.h"

namespace elman {

struct LabelledText {
  std::string text;   ///< Never blank.
  std::string label;  ///< As written. Empty if the text was read unlabelled.
  double value = 0;   ///< The label as a finite number, from read_scored_text.
  Index line = 0;
};

/// Give a trained model's `classes` when there is one: they tell a header from a first row that has a rare label.
std::vector<LabelledText> read_labelled_text(const TextFile& file, const ReadOptions& options = {},
                                             const Vocabulary* classes = nullptr);

/// For regression.
std::vector<LabelledText> read_scored_text(const TextFile& file, const ReadOptions& options = {});

/// The text column of such a table, with or without its labels, or the lines of plain text that are not blank.
std::vector<LabelledText> read_unlabelled_text(const TextFile& file, const ReadOptions& options = {});

}  // namespace elman

#pragma once

// A language model's text as token ids, and its batches for truncated BPTT.

#include <span>
#include <string_view>
#include <vector>

#include "data/vocabulary.h"

namespace elman {

/// Bytes get all 256 values and no unknown token. Among words, "<unk>" is left out and so counts as unknown: that is
/// what it means in prepared corpora, and how the model writes an unknown word.
Vocabulary corpus_vocabulary(std::string_view text, Unit unit, Index min_count = 1, Index max_size = 0);

/// Among words, the last line gets its end token whether or not the file has a last newline. Throws a bad_input Error
/// if there are fewer than two tokens, since then nothing can be predicted.
std::vector<TokenId> encode_corpus(const TextFile& file, Unit unit, const Vocabulary& vocabulary);

/// Cuts a corpus into contiguous rows of nearly equal length and walks along them, so each batch continues the one
/// before. One pass has every token but the first as a target exactly once.
class CorpusBatches {
 public:
  /// `ids`, at least two, must outlive this. If they cannot fill one batch, it gets fewer rows, and then fewer steps.
  CorpusBatches(std::span<const TokenId> ids, Index rows, Index steps);

  Index rows() const { return rows_; }
  Index steps() const { return steps_; }
  /// Batches in a pass.
  Index count() const;
  /// A row of a batch: all but the last of these ids are its inputs, and all but the first its targets. Batch 0 starts
  /// from a zero state, and only a pass's last batch has shorter rows.
  std::span<const TokenId> window(Index index, Index row) const;

 private:
  std::span<const TokenId> ids_;
  Index rows_, steps_;
};

}  // namespace elman

#pragma once

// Scores that are fed an example at a time. Shares run from 0 to 1, and are 0 while nothing has been added.

#include <array>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/arithmetic.h"

namespace elman {

struct ClassRecall {
  std::string label;
  Index examples = 0, correct = 0;

  double recall() const { return static_cast<double>(correct) / static_cast<double>(examples); }
};

/// Takes labels as text, so that one which the model has never seen still counts against it.
class ClassificationScore {
 public:
  void add(std::string_view truth, std::string_view predicted);

  Index examples() const;
  double accuracy() const;
  /// Of the classes that occurred as the truth, the commonest first.
  std::vector<ClassRecall> classes() const;
  double mean_recall() const;

 private:
  std::map<std::string, ClassRecall, std::less<>> classes_;
};

/// Takes tokens as text, so that an unknown token in the output does not match every rare word of the reference.
class SequenceScore {
 public:
  void add(std::span<const std::string_view> output, std::span<const std::string_view> reference);

  Index examples() const { return examples_; }
  double exact_match() const;
  /// Corpus BLEU from 0 to 100, as sacreBLEU gives it with `tokenize="none"` and its other defaults.
  double bleu() const;

 private:
  static constexpr int kOrders = 4;

  Index examples_ = 0, exact_ = 0, reference_tokens_ = 0;
  std::array<Index, kOrders> ngrams_{}, matches_{};
};

}  // namespace elman

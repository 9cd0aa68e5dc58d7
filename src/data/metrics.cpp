#include "data/metrics.h"

#include <algorithm>
#include <cmath>

namespace elman {
namespace {

using Tokens = std::span<const std::string_view>;

double share(Index part, Index whole) {
  return whole == 0 ? 0 : static_cast<double>(part) / static_cast<double>(whole);
}

std::map<std::vector<std::string_view>, Index> count_ngrams(Tokens tokens, std::size_t order) {
  std::map<std::vector<std::string_view>, Index> counts;
  for (; tokens.size() >= order; tokens = tokens.subspan(1)) ++counts[{tokens.data(), tokens.data() + order}];
  return counts;
}

}  // namespace

void ClassificationScore::add(std::string_view truth, std::string_view predicted) {
  auto found = classes_.find(truth);
  if (found == classes_.end()) found = classes_.emplace(truth, ClassRecall{.label = std::string(truth)}).first;
  ++found->second.examples;
  found->second.correct += truth == predicted ? 1 : 0;
}

Index ClassificationScore::examples() const {
  Index sum = 0;
  for (const auto& [label, counts] : classes_) sum += counts.examples;
  return sum;
}

double ClassificationScore::accuracy() const {
  Index correct = 0;
  for (const auto& [label, counts] : classes_) correct += counts.correct;
  return share(correct, examples());
}

std::vector<ClassRecall> ClassificationScore::classes() const {
  std::vector<ClassRecall> result;
  result.reserve(classes_.size());
  for (const auto& [label, counts] : classes_) result.push_back(counts);
  std::ranges::stable_sort(result, std::greater<>(), &ClassRecall::examples);
  return result;
}

double ClassificationScore::mean_recall() const {
  double sum = 0;
  for (const auto& [label, counts] : classes_) sum += counts.recall();
  return classes_.empty() ? 0 : sum / static_cast<double>(classes_.size());
}

void SequenceScore::add(Tokens output, Tokens reference) {
  ++examples_;
  exact_ += std::ranges::equal(output, reference) ? 1 : 0;
  reference_tokens_ += std::ssize(reference);
  for (int index = 0; index < kOrders; ++index) {
    auto allowed = count_ngrams(reference, index + 1);
    for (const auto& [ngram, count] : count_ngrams(output, index + 1)) {
      ngrams_[index] += count;
      matches_[index] += std::min(count, allowed[ngram]);
    }
  }
}

double SequenceScore::exact_match() const { return share(exact_, examples_); }

double SequenceScore::bleu() const {
  if (matches_.front() == 0 || ngrams_.back() == 0) return 0;
  double log_precisions = 0;
  double smoothing = 1;  // Each order without a match counts 1/2, 1/4, ... of one (Chen and Cherry, 2014, method 3).
  for (int index = 0; index < kOrders; ++index) {
    if (matches_[index] == 0) smoothing /= 2;
    const double matches = matches_[index] == 0 ? smoothing : static_cast<double>(matches_[index]);
    log_precisions += std::log(matches / static_cast<double>(ngrams_[index]));
  }
  const double log_brevity = std::min(0.0, 1 - share(reference_tokens_, ngrams_.front()));
  return 100 * std::exp(log_brevity + log_precisions / kOrders);
}

}  // namespace elman

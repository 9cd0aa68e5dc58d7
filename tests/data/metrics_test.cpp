#include "data/metrics.h"

#include <gtest/gtest.h>

#include "data/tokens.h"

namespace elman {
namespace {

SequenceScore score_of(const std::vector<std::array<std::string_view, 2>>& outputs_and_references) {
  SequenceScore score;
  for (const auto& [output, reference] : outputs_and_references) {
    score.add(split_tokens(output, Unit::word), split_tokens(reference, Unit::word));
  }
  return score;
}

// The values are those of sacreBLEU 2.6.0: corpus_bleu(outputs, [references], tokenize="none").
TEST(Bleu, AgreesWithSacreBleu) {
  constexpr double kTolerance = 1e-10;
  EXPECT_NEAR(score_of({{"the cat sat on the mat .", "the cat sat on the red mat ."}}).bleu(), 61.29752413741059,
              kTolerance);
  EXPECT_NEAR(score_of({{"a b c d e f", "a b c x e f"}, {"x y z", "x y z w"}}).bleu(), 40.58841603380763, kTolerance);
  EXPECT_NEAR(score_of({{"the the the the the", "the cat is on the mat"}}).bleu(), 10.400597689005304, kTolerance);
  EXPECT_NEAR(score_of({{"a b c d e f g h", "a b c d"}}).bleu(), 34.57207846419409, kTolerance);
  EXPECT_NEAR(score_of({{"", "p q"}, {"a b c d e", "a b c d e"}}).bleu(), 67.03200460356396, kTolerance);
  EXPECT_EQ(score_of({{"a b c", "a b c"}}).bleu(), 0);
  EXPECT_EQ(score_of({{"a b c d", "e f g h"}}).bleu(), 0);
}

TEST(ExactMatch, NeedsEveryToken) {
  EXPECT_EQ(score_of({{"a b", "a b"}, {"a", "a b"}, {"a b c", "a b"}, {"b a", "a b"}}).exact_match(), 0.25);
}

TEST(ClassificationScore, GivesRecallByClassCommonestFirst) {
  ClassificationScore score;
  score.add("rare", "common");
  score.add("common", "common");
  score.add("common", "common");
  score.add("common", "never true");
  EXPECT_EQ(score.examples(), 4);
  EXPECT_EQ(score.accuracy(), 0.5);
  EXPECT_DOUBLE_EQ(score.mean_recall(), 1.0 / 3);
  const std::vector<ClassRecall> classes = score.classes();
  ASSERT_EQ(classes.size(), 2);
  EXPECT_EQ(classes[0].label, "common");
  EXPECT_DOUBLE_EQ(classes[0].recall(), 2.0 / 3);
  EXPECT_EQ(classes[1].recall(), 0);
}

TEST(Scores, AreZeroWhileEmpty) {
  EXPECT_EQ(ClassificationScore().accuracy(), 0);
  EXPECT_EQ(ClassificationScore().mean_recall(), 0);
  EXPECT_EQ(SequenceScore().exact_match(), 0);
  EXPECT_EQ(SequenceScore().bleu(), 0);
}

}  // namespace
}  // namespace elman

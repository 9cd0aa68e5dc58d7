#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "support/arrays.h"

namespace elman::test {
namespace {

using Tokens = std::vector<std::int32_t>;

/// Skewed as words are, with some padding.
Tokens random_tokens(Index count, Index vocabulary) {
  SeededRandom random(count);
  Tokens tokens(count);
  for (std::int32_t& token : tokens) {
    token = random.below(8) == 0 ? -1 : static_cast<std::int32_t>(std::pow(random.uniform(), 4) * vocabulary);
  }
  return tokens;
}

struct Table {
  Index vocabulary = 0, width = 0;
  DType type = DType::f32;  ///< Of the vectors.
  Arrangement arrangement = Arrangement::time_major;

  bool has(std::int32_t token) const { return token >= 0 && token < vocabulary; }

  std::uint32_t status_for(const Tokens& tokens) const {
    return std::ranges::any_of(tokens, [this](std::int32_t token) { return token >= vocabulary; }) ? +kBadToken : 0;
  }
};

void expect_lookup(const Table& table, const Tokens& tokens) {
  SeededRandom random(1);
  const Array values = random_matrix(random, table.type, table.vocabulary, table.width);
  Array wanted = Array::zeros(1, std::ssize(tokens), table.width);
  for (Index row = 0; row < wanted.rows; ++row) {
    if (table.has(tokens[row])) reference::add(values.at(0, tokens[row]), wanted.at(0, row));
  }
  const PlacedArray placed = on_device(values, DType::f32, table.arrangement);
  const PlacedArray vectors = poisoned(wanted, table.type, table.arrangement);
  const auto on_card = on_device(tokens);
  const auto status = on_device(std::vector<std::uint32_t>{0});
  device().embed({on_card.data(), placed.view(), vectors.view(), status.data()}, stream());
  EXPECT_TRUE(close_to(vectors.download(), wanted, 0));
  EXPECT_EQ(status.download(stream())[0], table.status_for(tokens));
}

void expect_gradient(const Table& table, const Tokens& tokens) {
  SeededRandom random(2);
  Array gradients = random_matrix(random, table.type, std::ssize(tokens), table.width);
  Array wanted = Array::zeros(1, table.vocabulary, table.width);
  for (Index row = 0; row < gradients.rows; ++row) {
    if (table.has(tokens[row])) {
      reference::add(gradients.at(0, row), wanted.at(0, tokens[row]));
    } else {
      std::ranges::fill(gradients.at(0, row), kNan);
    }
  }
  const PlacedArray vectors = on_device(gradients, table.type, table.arrangement);
  const PlacedArray sums = poisoned(wanted, DType::f32, table.arrangement);
  const auto on_card = on_device(tokens);
  const auto status = on_device(std::vector<std::uint32_t>{0});
  const EmbeddingOp op{on_card.data(), sums.view(), vectors.view(), status.data()};
  device().embed_backward(op, stream());
  const Array once = sums.download();
  EXPECT_TRUE(close_to(once, wanted, tolerance(Precision::fp32)));
  EXPECT_EQ(status.download(stream())[0], table.status_for(tokens));
  if (gradients.rows > 1000) return;
  device().embed_backward(op, stream());
  EXPECT_TRUE(close_to(sums.download(), once, 0)) << "a second run";
}

void expect_both(const Table& table, const Tokens& tokens) {
  SCOPED_TRACE(testing::Message() << tokens.size() << " tokens of " << table.vocabulary << ", width " << table.width
                                  << ", " << name_of(table.type));
  expect_lookup(table, tokens);
  expect_gradient(table, tokens);
}

TEST(Embedding, TakesEveryTypeAndAlignment) {
  for (const DType type : device_types()) {
    for (const Index width : {1, 35, 72}) expect_both({29, width, type}, random_tokens(150, 29));
    expect_both({29, 16, type, Arrangement::strided}, random_tokens(150, 29));
  }
}

TEST(Embedding, TakesAnyNumberOfTokens) {
  // The last two are sorted in runs that are then merged.
  for (const Index count : {0, 1, 16, 17, 601, 4099, 4608}) expect_both({700, 4}, random_tokens(count, 700));
}

TEST(Embedding, SumsOneTokenThatFillsTheBatch) {
  expect_both({3, 8}, Tokens(900, 1));
  expect_both({3, 8}, Tokens(40, -1));
}

TEST(Embedding, ReportsATokenPastTheTable) {
  expect_both({5, 8}, {1, 5, 4, std::numeric_limits<std::int32_t>::max(), 1});
}

TEST(Embedding, SumsMoreTokensThanItSortsAtOnce) {
  if (!large_run()) GTEST_SKIP() << "needs --large";
  expect_both({5000, 4}, random_tokens(530'000, 5000));
}

}  // namespace
}  // namespace elman::test

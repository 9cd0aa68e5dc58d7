// Holds ptx.cuh to plain arithmetic. It is built by nvcc and for the emulator, so that the two cannot drift apart.

#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <random>

#include "kernels/ptx/fixture.h"
#include "kernels/ptx/probes.h"

namespace elman::test {
namespace {

using probe::Ring;
using probe::Word;

constexpr float kInfinity = std::numeric_limits<float>::infinity();

/// A binary floating-point format of 16 bits.
struct Format {
  int fraction_bits, bias;

  double unit_in_last_place(double value) const {
    return std::ldexp(1, std::max(std::ilogb(value), 1 - bias) - fraction_bits);
  }

  double nearest(double value) const {
    if (value == 0 || !std::isfinite(value)) return value;
    const double unit = unit_in_last_place(value), rounded = std::nearbyint(value / unit) * unit;
    return std::ilogb(rounded) > bias ? std::copysign(kInfinity, value) : rounded;
  }

  double decode(Word bits) const {
    const int exponent = static_cast<int>((bits & 0x7fffU) >> fraction_bits), one = 1 << fraction_bits;
    const int fraction = static_cast<int>(bits & (one - 1U));
    const double magnitude = exponent == 2 * bias + 1 ? (fraction == 0 ? kInfinity : std::nan(""))
                                                      : std::ldexp(fraction + (exponent > 0 ? one : 0),
                                                                   std::max(exponent, 1) - bias - fraction_bits);
    return (bits & 0x8000U) != 0 ? -magnitude : magnitude;
  }
};
constexpr Format kBf16{7, 127}, kF16{10, 15}, kTf32{10, 127};

bool same(double a, double b) { return std::isnan(a) ? std::isnan(b) : a == b && std::signbit(a) == std::signbit(b); }

class Ptx : public KernelTest {
 protected:
  std::vector<Word> random_words(Index count) {
    std::vector<Word> words(count);
    for (Word& word : words) word = random_();
    return words;
  }

  /// A matrix of magnitudes from 1/4 to 4 that use every bit of their words, and what a tensor core takes them for.
  std::pair<std::vector<Word>, std::vector<double>> random_operand(Precision precision, Index count) {
    std::vector<Word> words = random_words(count);
    std::vector<double> values;
    const Format format = precision == Precision::fp16 ? kF16 : kBf16;
    const auto tame = [&](Word half) {
      return (half & 0x8000U) | (((format.bias - 2U) << format.fraction_bits) + half % (4U << format.fraction_bits));
    };
    for (Word& word : words) {
      word = tame(word >> 16) << 16 | tame(word & 0xffffU);
      if (precision == Precision::tf32) {
        const double value = std::bit_cast<float>(word), unit = kTf32.unit_in_last_place(value);
        values.push_back(std::trunc(value / unit) * unit);
      } else {
        values.insert(values.end(), {format.decode(word), format.decode(word >> 16)});
      }
    }
    return {words, values};
  }

  template <class Multiply>
  void check_product(Index rows, Index columns, Index row_words, Multiply multiply) {
    for (const Precision precision : {Precision::bf16, Precision::fp16, Precision::tf32}) {
      const auto [a_words, a] = random_operand(precision, rows * row_words);
      const auto [b_words, b] = random_operand(precision, columns * row_words);
      std::vector<float> before(rows * columns);
      for (float& value : before) value = std::uniform_real_distribution<float>(-4, 4)(random_);
      float* c = upload(before);
      multiply(precision, probe::Product{upload(a_words), upload(b_words), c});
      const std::vector<float> after = download(c, rows * columns);
      const Index depth = std::ssize(a) / rows;
      for (Index i = 0; i < rows * columns; ++i) {
        double sum = before[i], scale = std::abs(sum);
        for (Index k = 0; k < depth; ++k) {
          const double term = a[i / columns * depth + k] * b[i % columns * depth + k];
          sum += term;
          scale += std::abs(term);
        }
        ASSERT_NEAR(after[i], sum, 2e-6 * scale) << name_of(precision) << " at " << i;
      }
    }
  }

  template <class Pass>
  void check_ring(int blocks, int ring_blocks, Pass pass) {
    constexpr int kBlockWords = 4 * Ring::kThreads;
    std::vector<Word> expected = random_words(Index{blocks} * kBlockWords);
    const Ring ring{upload(expected), blocks, ring_blocks};
    pass(ring);
    for (int round = 0; round < Ring::kRounds; ++round) {
      const std::vector<Word> sent = expected;
      for (int i = 0; i < blocks * kBlockWords; ++i) {
        const int block = i / kBlockWords, previous = block % ring_blocks == 0 ? block + ring_blocks - 1 : block - 1;
        expected[i] = 3 * sent[previous * kBlockWords + i % kBlockWords] + block;
      }
    }
    EXPECT_EQ(download(ring.words, std::ssize(expected)), expected);
  }

 private:
  std::mt19937 random_{1};
};

TEST_F(Ptx, ConversionsRoundAsDocumented) {
  std::vector<float> values = {0,        1,          65504,        65519.996F,  65520,     0x1p-14F,     0x1p-24F,
                               0x1p-25F, 0x1.8p-24F, 0x1.ffep-15F, 0x1.ffp127F, kInfinity, std::nanf("")};
  for (const Word bits : random_words(300)) {
    // Exponents from -30 to 33. Clearing low bits makes ties for each format.
    const Word word = (bits & 0x81ffffffU) + (97U << 23) + (bits & 0x02000000U) * (bits >> 26 & 7U);
    for (const Word kept : {~0U, ~0xfffU, ~0x7fffU}) values.push_back(std::bit_cast<float>(word & kept));
  }
  const int count = static_cast<int>(values.size());
  auto* results = allocate<probe::Converted>(count);
  probe::convert(upload(values), results, count, stream());
  for (int i = 0; const probe::Converted& result : download(results, count)) {
    const double value = values[i++];
    SCOPED_TRACE(value);
    ASSERT_PRED2(same, kBf16.decode(result.bf16_pair), kBf16.nearest(value));
    ASSERT_PRED2(same, kBf16.decode(result.bf16_pair >> 16), kBf16.nearest(-value));
    ASSERT_PRED2(same, kF16.decode(result.f16_pair), kF16.nearest(value));
    ASSERT_PRED2(same, result.from_f16_low, kF16.nearest(value));
    ASSERT_PRED2(same, result.from_f16_high, kF16.nearest(-value));
    const double unit = kTf32.unit_in_last_place(value);
    const bool rounds = arch() >= 80 && value != 0 && std::isfinite(value);
    ASSERT_PRED2(same, result.tf32, rounds ? std::round(value / unit) * unit : value);
    if (std::isnan(value)) {
      ASSERT_TRUE(std::isnan(result.tanh) && std::isnan(result.exp2) && std::isnan(result.reciprocal));
      continue;
    }
    ASSERT_NEAR(result.tanh, std::tanh(value), 0x1.01p-11 * std::abs(std::tanh(value)));
    if (std::abs(value) < 126) {
      ASSERT_NEAR(result.exp2, std::exp2(value), 0x1p-21 * std::exp2(value));
    } else if (std::abs(value) > 128) {
      ASSERT_EQ(result.exp2, value < 0 ? 0 : kInfinity);
    }
    if (value > 0x1p-126 && std::isfinite(value)) {
      ASSERT_NEAR(result.log2, std::log2(value), 0x1p-21 * std::max(std::abs(std::log2(value)), 1.0));
      ASSERT_NEAR(result.inverse_root * std::sqrt(double{value}), 1, 0x1p-22);
    }
    if (std::abs(value) > 0x1p126) {
      ASSERT_EQ(result.reciprocal, 0);
    } else if (std::isnormal(value) && std::abs(value) < 0x1p125) {
      ASSERT_NEAR(result.reciprocal * double{value}, 1, 0x1p-22);
    }
  }
}

TEST_F(Ptx, ThreadsKnowTheirPlaceAndExchangeValues) {
  constexpr int kBlocksX = 3, kBlocksY = 2, kThreads = probe::kExchangeThreads, kCount = kBlocksX * kBlocksY * kThreads;
  auto* results = allocate<probe::Exchanged>(kCount);
  Word* blocks_seen = upload<Word>({0x100});
  probe::exchange(results, blocks_seen, kBlocksX, kBlocksY, stream());
  EXPECT_EQ(download(blocks_seen, 1)[0], 0x13fU);
  for (int i = 0; const probe::Exchanged& got : download(results, kCount)) {
    const int block = i / kThreads, thread = i++ % kThreads;
    const bool first_warp = thread < 32;
    ASSERT_EQ(std::tuple(got.block_x, got.block_y, got.grid_x, got.grid_y, got.threads),
              std::tuple(block % kBlocksX, block / kBlocksX, kBlocksX, kBlocksY, kThreads));
    ASSERT_EQ(got.from_mirror_thread, kThreads - 1 - thread);
    ASSERT_EQ(got.from_lane_5, first_warp ? 5 : 37);
    ASSERT_EQ(got.from_xor_9, (thread ^ 9) / 3.0);
    ASSERT_EQ(got.multiples_of_3, first_warp ? 0x49249249U : 0x92492492U);
    ASSERT_EQ(got.lowest_multiple_of_3, first_warp ? 0 : 1);
  }
}

TEST_F(Ptx, AsynchronousCopiesLandGroupByGroup) {
  if (arch() < 80) GTEST_SKIP() << "needs sm_80";
  std::vector<Word> words = random_words(probe::kCopyWords);
  Word* copied = allocate<Word>(probe::kCopyWords);
  probe::copy_async(upload(words), copied, stream());
  for (int first = 0; const int piece_words : {4, 2, 1}) {
    for (int i = 0; i < 32 * piece_words; ++i) {
      if (i / piece_words % 3 == 0) words[first + i] = 0;
    }
    first += 32 * piece_words;
  }
  EXPECT_EQ(download(copied, probe::kCopyWords), words);
}

TEST_F(Ptx, LoadedMatricesHaveTheFragmentLayout) {
  if (arch() < 80) GTEST_SKIP() << "needs sm_80";
  constexpr int kWords = 128;
  const std::vector<Word> words = random_words(kWords);
  const auto element = [&words](int matrix, int row, int column) {
    return words[(31 - 8 * matrix - row) * 4 + column / 2] >> 16 * (column % 2) & 0xffffU;
  };
  for (const bool transposed : {false, true}) {
    Word* loaded = allocate<Word>(kWords);
    probe::load_matrices(upload(words), loaded, transposed, stream());
    for (int i = 0; const Word word : download(loaded, kWords)) {
      const int lane = i / 4, matrix = i++ % 4, row = lane / 4, column = lane % 4 * 2;
      ASSERT_EQ(word, transposed ? element(matrix, column, row) | element(matrix, column + 1, row) << 16
                                 : element(matrix, row, column) | element(matrix, row, column + 1) << 16);
    }
  }
}

TEST_F(Ptx, WarpsMultiply) {
  if (arch() < 80) GTEST_SKIP() << "needs sm_80";
  check_product(16, 8, 8, [this](Precision precision, const probe::Product& product) {
    probe::mma(precision, product, stream());
  });
}

TEST_F(Ptx, WarpgroupsMultiply) {
  if (!probe::has_warpgroup_mma(allocate<Word>(1), stream())) GTEST_SKIP() << "needs sm_90a";
  for (const int columns : {16, 64, 128, 256}) {
    check_product(128, columns, 32, [&](Precision precision, const probe::Product& product) {
      probe::warpgroup_mma(precision, columns, product, stream());
    });
  }
}

TEST_F(Ptx, BlocksOfAClusterSendToEachOther) {
  if (arch() < 90) GTEST_SKIP() << "needs sm_90";
  for (const int ring_blocks : {2, 3, 8}) {
    for (const int words_at_once : {2, 4}) {
      check_ring(2 * ring_blocks, ring_blocks,
                 [&](const Ring& ring) { probe::pass_in_clusters(ring, words_at_once, stream()); });
    }
  }
}

TEST_F(Ptx, BlocksOfAClusterLoadFromEachOther) {
  if (arch() < 90) GTEST_SKIP() << "needs sm_90";
  check_ring(8, 4, [this](const Ring& ring) { probe::pass_by_loading_in_clusters(ring, stream()); });
}

TEST_F(Ptx, AKernelThatOverlapsAnotherSeesItsResults) {
  if (arch() < 90) GTEST_SKIP() << "needs sm_90";
  constexpr int kBlocks = 14;
  check_ring(kBlocks, kBlocks / 2, [this](const Ring& ring) {
    probe::pass_between_kernels(ring, allocate<Word>(Index{kBlocks} * Ring::kThreads * 4), stream());
  });
}

TEST_F(Ptx, BoxesAreSwizzledAndZeroOutsideTheTensor) {
  if (arch() < 90) GTEST_SKIP() << "needs sm_90";
  constexpr Index kPlanes = 3, kRows = 21, kWidth = 48, kPitch = 52, kBoxRows = 16, kLineWords = 32, kFirstRow = 8;
  const std::vector<Word> words = random_words(kPlanes * kRows * kPitch);
  const cuda::BoxedBytes from{upload(words), kPlanes, kRows, 4 * kWidth, 4 * kPitch, kBoxRows, kPlanes};
  for (const Index first_word : {0, 32, 64}) {
    Word* box = allocate<Word>(kPlanes * kBoxRows * kLineWords);
    probe::copy_box(from, static_cast<int>(4 * first_word), kFirstRow, box, stream());
    for (Index i = 0; const Word word : download(box, kPlanes * kBoxRows * kLineWords)) {
      const Index line = i / kLineWords, row = kFirstRow + line % kBoxRows;
      const Index column = first_word + (i++ % kLineWords ^ line % 8 * 4);
      ASSERT_EQ(word, row < kRows && column < kWidth ? words[(line / kBoxRows * kRows + row) * kPitch + column] : 0);
    }
  }
}

TEST_F(Ptx, ABoxOfOnePlaneReachesBothBlocksOfACluster) {
  if (!probe::has_warpgroup_mma(allocate<Word>(1), stream())) GTEST_SKIP() << "needs sm_90a";
  constexpr Index kRows = 16, kLineWords = 32, kPlaneWords = kRows * kLineWords;
  const std::vector<Word> words = random_words(3 * kPlaneWords);
  Word* boxes = allocate<Word>(2 * kPlaneWords);
  probe::share_box({upload(words), 3, kRows, 4 * kLineWords, 4 * kLineWords, kRows}, boxes, stream());
  for (Index i = 0; const Word word : download(boxes, 2 * kPlaneWords)) {
    const Index place = i++ % kPlaneWords;
    ASSERT_EQ(word, words[kPlaneWords + (place ^ place / kLineWords % 8 * 4)]);
  }
}

TEST_F(Ptx, DataCanBeItsOwnFlag) {
  constexpr int kBlocks = 14;
  check_ring(kBlocks, kBlocks / 2, [this](const Ring& ring) {
    const std::vector<Word> unwritten(Index{Ring::kRounds} * kBlocks * Ring::kThreads * 4, ~0U);
    probe::pass_by_polling_in_grid(ring, upload(unwritten), stream());
  });
}

TEST_F(Ptx, BlocksOfACooperativeGridWaitForEachOther) {
  constexpr int kBlocks = 14;
  check_ring(kBlocks, kBlocks / 2, [this](const Ring& ring) {
    probe::pass_in_grid(ring, allocate<Word>(Index{Ring::kRounds} * kBlocks * Ring::kThreads * 4),
                        upload(std::vector<Word>(kBlocks)), stream());
  });
}

}  // namespace
}  // namespace elman::test

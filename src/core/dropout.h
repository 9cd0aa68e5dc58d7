#pragma once

#include <cstdint>

#include "base/arithmetic.h"

namespace elman {

/// Lives in device memory, so that each replay of a captured step draws new masks.
struct RandomState {
  std::uint64_t seed = 0;
  /// The low kDrawBits count the draws. The rest are added to each row's number, so that a part of a batch can draw
  /// the masks that its rows have in the whole.
  std::uint64_t offset = 0;
};

inline constexpr int kDrawBits = 40;

/// A mask that is a function of seed, offset, site and position alone: every backend and partition draws the same one,
/// and the backward pass draws it again instead of storing it.
struct Dropout {
  float probability = 0;  ///< Zero switches it off.
  const RandomState* random = nullptr;
  std::uint32_t site = 0;  ///< Tells apart the masks drawn from one state.
};

/// The sites of a layer's groups lie so far apart. Each group counts its columns from zero.
inline constexpr std::uint32_t kSitesOfGroup = 1U << 16;

ELMAN_HOST_DEVICE Dropout of_group(Dropout dropout, Index group) {
  dropout.site += static_cast<std::uint32_t>(group) * kSitesOfGroup;
  return dropout;
}

/// What four neighbouring columns are multiplied by: 0, or 1 / (1 - probability).
struct KeepFactors {
  float of[4];
};

/// The factors of columns 4 `quad` to 4 `quad` + 3, from Philox-4x32-10 (Salmon et al., 2011).
ELMAN_HOST_DEVICE KeepFactors keep_factors(const Dropout& dropout, RandomState state, Index step, Index row,
                                           Index quad) {
  using Word = std::uint32_t;
  using Wide = std::uint64_t;
  const Wide key = state.seed + state.offset % (Wide{1} << kDrawBits) * 0x9e3779b97f4a7c15ULL;
  row += static_cast<Index>(state.offset >> kDrawBits);
  Word key_low = static_cast<Word>(key), key_high = static_cast<Word>(key >> 32);
  Word words[4] = {static_cast<Word>(quad), static_cast<Word>(row), static_cast<Word>(step), dropout.site};
  for (int round = 0; round < 10; ++round) {
    const Wide first = Wide{0xd2511f53} * words[0], second = Wide{0xcd9e8d57} * words[2];
    words[0] = static_cast<Word>(second >> 32) ^ words[1] ^ key_low;
    words[1] = static_cast<Word>(second);
    words[2] = static_cast<Word>(first >> 32) ^ words[3] ^ key_high;
    words[3] = static_cast<Word>(first);
    key_low += 0x9e3779b9;
    key_high += 0xbb67ae85;
  }
  const float kept = dropout.probability < 1 ? 1 / (1 - dropout.probability) : 0;
  KeepFactors factors{};
  for (int i = 0; i < 4; ++i) {
    factors.of[i] = static_cast<float>(words[i] >> 8) * 0x1p-24F >= dropout.probability ? kept : 0;
  }
  return factors;
}

}  // namespace elman

#pragma once

// Tensor-core operands from a row-major matrix in shared memory, along either of its axes.
//
// Rows are an odd number of 16-byte pieces apart, which keeps every access here free of bank conflicts. A step is the
// 32 bytes of depth that one mma takes.

#include <ptx.cuh>

#include "formats.cuh"

namespace elman::kernels {

inline constexpr int kStepBytes = 32;
inline constexpr int kRowPaddingBytes = 16;

template <class Format>
inline constexpr int kStepElements = kStepBytes / kElementBytes<Format>;
template <class Format>
inline constexpr bool kIsTf32 = Format::kPrecision == Precision::tf32;

ELMAN_DEVICE int lane_index() { return ptx::thread_index() % kWarpLanes; }
/// A lane's accumulators are in rows `quad_index()` and 8 more, and in columns 2 `quad_lane()` and one more.
ELMAN_DEVICE int quad_index() { return lane_index() / 4; }
ELMAN_DEVICE int quad_lane() { return ptx::thread_index() % 4; }

/// ldmatrix cannot transpose tf32, so plain loads do. They avoid conflicts by taking a step's eight rows in the order
/// 0, 2, 4, 6, 1, 3, 5, 7, and the product's other operand must come in that order too. This is the row at `place`.
template <class Format>
ELMAN_DEVICE int transposed_order(int place) {
  return kIsTf32<Format> ? place % 4 * 2 + place / 4 : place;
}

template <class Format>
ELMAN_DEVICE Words<4> rounded(Words<4> fragment) {
  if constexpr (kIsTf32<Format>) {
    ELMAN_UNROLL
    for (Word& word : fragment.at) word = ptx::as_word(ptx::round_to_tf32(ptx::as_float(word)));
  }
  return fragment;
}

template <class Format>
struct SharedMatrix {
  std::byte* data = nullptr;
  int pitch = 0;  ///< In bytes.

  ELMAN_DEVICE std::byte* at(int row, int column) const {
    return data + (row * pitch + column * kElementBytes<Format>);
  }

  /// The A operand of 16 rows, for a step along them.
  ELMAN_DEVICE Words<4> rows_as_a(int row, int column) const {
    return ptx::load_matrices(at(row + lane_index() % 16, column) + lane_index() / 16 * 16);
  }

  /// The B operands of 8 rows, for two steps along them.
  ELMAN_DEVICE Words<4> rows_as_b(int row, int column) const {
    return ptx::load_matrices(at(row + lane_index() % 8, column) + lane_index() / 8 * 16);
  }

  /// The A operand of 16 columns, for a step down them.
  ELMAN_DEVICE Words<4> columns_as_a(int row, int column) const { return transposed<2>(row, column); }

  /// The B operands of twice 8 columns, for a step down them.
  ELMAN_DEVICE Words<4> columns_as_b(int row, int column) const { return transposed<1>(row, column); }

 private:
  /// Bit kDepthBit of a register's number picks the half of the step, and the other bit the half of the columns.
  template <int kDepthBit>
  ELMAN_DEVICE Words<4> transposed(int row, int column) const {
    const auto depth_half = [](int number) { return number / kDepthBit % 2; };
    const auto column_half = [](int number) { return number / (3 - kDepthBit) % 2; };
    if constexpr (kIsTf32<Format>) {
      Words<4> fragment;
      ELMAN_UNROLL
      for (int i = 0; i < 4; ++i) {
        fragment.at[i] =
            load<Word>(at(row + 2 * quad_lane() + depth_half(i), column + 8 * column_half(i) + quad_index()));
      }
      return fragment;
    } else {
      const int matrix = lane_index() / 8;
      return ptx::load_matrices_transposed(
          at(row + 8 * depth_half(matrix) + lane_index() % 8, column + 8 * column_half(matrix)));
    }
  }
};

/// Adds a times the two operands that columns_as_b gave to two neighbouring accumulators.
template <class Format>
ELMAN_DEVICE void multiply_pair(float (&c)[2][4], const Words<4>& a, const Words<4>& b) {
  ptx::mma<Format::kOperand>(c[0], a, b.at[0], b.at[1]);
  ptx::mma<Format::kOperand>(c[1], a, b.at[2], b.at[3]);
}

}  // namespace elman::kernels

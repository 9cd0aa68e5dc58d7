#pragma once

// The arguments of a backend's operations, other than the recurrence and the loss. Every pointer is to device memory.
// Any size may be zero, no alignment beyond an element's is needed, and results repeat bit for bit.

#include <cstdint>

#include "core/dropout.h"
#include "core/optimizer_math.h"
#include "core/tensor.h"

namespace elman {

/// Bits of a status word. A backend sets one when it finds a bad value in device memory, which it then makes harmless.
enum StatusBit : std::uint32_t {
  kBadLength = 1,  ///< Clamped to 0..T.
  kBadTarget = 2,  ///< Its row is ignored.
  kBadToken = 4,   ///< Embedded as zeros.
};

/// A side of a copy. `addend` goes with `to`.
enum class CopySide : std::uint8_t { neither, from, to };

/// Repeats a copy for groups of columns. Its views are then those of the first group.
struct CopyGroups {
  std::int32_t count = 1;
  std::int32_t from_count = 1;                ///< `from` reads as zero in further groups.
  std::int32_t from_pitch = 0, to_pitch = 0;  ///< From one group to the next, in elements.
};

/// Writes all of `to` with (from + addend) * dropout, converting types, padding and cropping on the way.
///
/// An input reads as zero outside its own extent, and an absent `from` as `fill` everywhere. Steps at or past a row's
/// length, and dropped elements, become exactly zero whatever the inputs hold there. `to` may be the same view as an
/// input, and must not otherwise overlap one.
struct CopyOp {
  Tensor from;
  Tensor to;
  Tensor addend;
  float fill = 0;
  const std::int32_t* lengths = nullptr;  ///< [to.rows], or null.
  Index first_step = 0;                   ///< Where the views start in the whole sequence, for lengths and dropout.
  Index first_row = 0;                    ///< Where they start in the whole batch, for dropout.
  Dropout dropout;
  bool round_to_tf32 = false;
  /// `to` becomes the transpose of `from`. Both are whole matrices that do not overlap, and no other field may be set.
  bool transposes = false;

  /// The side whose rows lie where the next two say. Those of the other, and the lengths, are in the copy's own order.
  CopySide rearranged = CopySide::neither;
  /// [to.rows], or null: the number of each row in the caller's batch. Dropout's masks follow it on either side.
  const std::int32_t* order = nullptr;
  /// [to.steps], or null: the row at which each step starts, in a view with no step stride. Padding has no place there,
  /// so it is neither read nor written. It needs `lengths`.
  const std::int32_t* step_starts = nullptr;

  CopyGroups groups;

  ELMAN_HOST_DEVICE Index callers_row(Index row) const { return order ? order[row] : row; }
  /// The row of a side's views that holds one of the copy's.
  ELMAN_HOST_DEVICE Index place_of(CopySide side, Index step, Index row) const {
    return side == rearranged ? callers_row(row) + (step_starts ? step_starts[step] : 0) : row;
  }
  ELMAN_HOST_DEVICE bool writes_padding() const { return rearranged != CopySide::to || !step_starts; }
};

/// c = a b, or c += a b, on matrices, with fp32 sums. `a` and `b` have the precision's storage type; `c` has that or
/// is fp32.
struct GemmOp {
  Precision precision = Precision::fp32;
  Tensor a;
  bool transpose_a = false;
  Tensor b;
  bool transpose_b = false;
  Tensor c;
  bool accumulate = false;
  /// For so many products at once, whose matrices lie so many elements after each other.
  Index count = 1, a_pitch = 0, b_pitch = 0, c_pitch = 0;
};

/// Layer normalisation of U x, or its gradient. Every matrix has the precision's storage type and the columns of
/// core/layer.h. Each group of each row is normalised over all its gates' units, less the padding.
struct NormOp {
  Precision precision = Precision::fp32;
  Index gates = 1, groups = 1, group_padding = 0;
  Tensor products;
  const float* gains = nullptr;  ///< One for each column.
  /// Forward, this gets the normalised products times their gains. Backward, it is the gradient of that.
  Tensor terms;
  /// Both are present going backward. The column sums of the second are the gains' gradient. Padding gets zeros.
  Tensor d_products, d_gains;
};

/// sums[j] = the sum of column j of a matrix, or += that.
struct ColumnSumOp {
  Tensor matrix;
  float* sums = nullptr;
  bool accumulate = false;
};

/// Forward, row i of `vectors` becomes row tokens[i] of `table`. Backward, all of `table` is overwritten with the sums
/// of the rows of `vectors`, by token. A negative token is padding: its vector is zero, and is not read going backward.
struct EmbeddingOp {
  const std::int32_t* tokens = nullptr;  ///< [vectors.rows]
  Tensor table;                          ///< [vocabulary, width], fp32.
  Tensor vectors;                        ///< [tokens, width], any type.
  std::uint32_t* status = nullptr;       ///< Optional; gets kBadToken for a token past the table.
};

/// One step on a flat array of parameters: the norm, `begin_step`, then `update_parameter` unless the step is skipped.
/// The arrays are aligned to 16 bytes.
struct OptimizerOp {
  OptimizerSettings settings;
  Index count = 0;
  float* parameters = nullptr;
  const float* gradients = nullptr;
  float* first_moments = nullptr;
  float* second_moments = nullptr;  ///< May be null for SGD.
  OptimizerState* state = nullptr;
};

/// Sets kBadLength in `status` if any of `rows` lengths is outside 0..steps.
struct CheckLengthsOp {
  const std::int32_t* lengths = nullptr;
  Index rows = 0;
  Index steps = 0;
  std::uint32_t* status = nullptr;             ///< Optional.
  const std::int64_t* wide_lengths = nullptr;  ///< Instead of `lengths`.
  std::int32_t* narrowed = nullptr;            ///< [rows], optional: gets the lengths, clamped to 0..steps.

  /// Deals with one row, and returns whether `status` must hear of it.
  ELMAN_HOST_DEVICE bool flags(Index row) const {
    const Index given = wide_lengths ? wide_lengths[row] : lengths[row];
    const Index clamped = greater(lesser(given, steps), Index{0});
    if (narrowed) narrowed[row] = static_cast<std::int32_t>(clamped);
    return status && clamped != given;
  }
};

}  // namespace elman

#pragma once

// Vector code over runs of floats, each on the calling thread.

#include <cstdint>

#include "core/cell.h"
#include "core/ops.h"

namespace elman::cpu {

struct SoftmaxRow {
  float* logits = nullptr;      ///< Without the bias, and with room up to a whole line. Overwritten.
  const float* bias = nullptr;  ///< Padded to a whole line with -infinity.
  Index classes = 0;
  Index target = 0;
  float smoothing = 0;
  bool wants_gradient = false;  ///< Leave the loss's gradient, times `gradient_scale`, in `logits`.
  float gradient_scale = 1;
  std::int32_t* prediction = nullptr;  ///< Optional.
};

/// A class's log-probability is its logit - largest - log_sum.
struct Normaliser {
  float largest = 0, log_sum = 0;
};

struct RowKernels {
  void (*add)(const float* values, Index count, float* sums);
  /// As `add` for each of so many rows in turn.
  void (*add_rows)(const float* values, Index stride, Index rows, Index count, float* sums);
  /// In each group, copies `count` floats and zeroes the rest of `width`.
  void (*move_groups)(const CopyGroups& groups, const float* from, Index count, float* to, Index width);
  /// Applies the mask to values that start at `column`, a multiple of four.
  void (*drop)(const Dropout& dropout, Index step, Index row, Index column, Index count, float* values);
  double (*sum_squares)(const float* values, Index count);
  /// Applies `update_parameter` to a range of the parameters.
  void (*update)(const OptimizerOp& op, Index begin, Index end);
  /// Returns the row's loss.
  double (*softmax)(const SoftmaxRow& row);
  /// y = tanh(sums + bias), or the ReLU of that. The bias may be null.
  void (*activate)(Activation activation, const float* sums, const float* bias, Index count, float* y);
  /// d_sums = d_y times the slope of that.
  void (*activate_backward)(Activation activation, const float* sums, const float* bias, const float* d_y, Index count,
                            float* d_sums);
  /// Of logits + bias, which may be null.
  Normaliser (*normalise)(const float* logits, const float* bias, Index count);
};

/// Those of the best instruction set at hand.
const RowKernels& row_kernels();

}  // namespace elman::cpu

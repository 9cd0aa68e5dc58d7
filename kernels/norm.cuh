#pragma once

// A NormOp. A warp has one group of one row, which it reads again from the cache for each sum.

#include "core/cell.h"
#include "core/ops.h"
#include "pieces.cuh"
#include "reduce.cuh"

namespace elman::kernels {

inline constexpr int kNormThreads = 128;

class WarpNorm {
  static constexpr int kPiece = 4;
  using Values = float[kPiece];

 public:
  ELMAN_DEVICE WarpNorm(const NormOp& op, Index row, Index group)
      : op_(op),
        row_(row),
        hidden_(static_cast<int>(op.products.width / op.gates)),
        units_(hidden_ / static_cast<int>(op.groups)),
        first_(static_cast<int>(group) * units_),
        real_units_(units_ - static_cast<int>(op.group_padding)) {
    // The second round measures from the first one's mean, so a large mean costs no digits.
    ELMAN_NO_UNROLL
    for (int round = 0; round < 2; ++round) {
      float sum = 0, squares = 0;
      each_piece([&](int /*column*/, int real, const Values& gaps) {
        ELMAN_UNROLL
        for (int i = 0; i < kPiece; ++i) {
          if (i < real) sum += gaps[i], squares = fmaf(gaps[i], gaps[i], squares);
        }
      });
      mean_ += mean_of(sum);
      if (round == 1) scale_ = ptx::fast_inverse_root(mean_of(squares) + kNormEpsilon);
    }
  }

  ELMAN_DEVICE void forward() const {
    each_piece([&](int column, int /*real*/, Values& standard) {
      Values gains;
      load_floats<Fp32>(op_.gains + column, gains);
      ELMAN_UNROLL
      for (int i = 0; i < kPiece; ++i) standard[i] *= gains[i];
      store_piece(op_.terms, {0, row_, column}, standard);
    });
  }

  /// The gains of padding are zero, which keeps it out of the means.
  ELMAN_DEVICE void backward() const {
    float plain = 0, weighted = 0;
    each_piece([&](int column, int /*real*/, const Values& standard) {
      Values d_terms, gains, d_gains;
      fetch(op_.terms, column, d_terms);
      load_floats<Fp32>(op_.gains + column, gains);
      ELMAN_UNROLL
      for (int i = 0; i < kPiece; ++i) {
        d_gains[i] = d_terms[i] * standard[i];
        plain = fmaf(d_terms[i], gains[i], plain);
        weighted = fmaf(d_gains[i], gains[i], weighted);
      }
      store_piece(op_.d_gains, {0, row_, column}, d_gains);
    });
    plain = mean_of(plain);
    weighted = mean_of(weighted);
    each_piece([&](int column, int real, const Values& standard) {
      Values d, gains;
      fetch(op_.terms, column, d);
      load_floats<Fp32>(op_.gains + column, gains);
      ELMAN_UNROLL
      for (int i = 0; i < kPiece; ++i) {
        d[i] = i < real ? (d[i] * gains[i] - plain - standard[i] * weighted) * scale_ : 0;
        if (op_.precision == Precision::tf32) d[i] = ptx::round_to_tf32(d[i]);
      }
      store_piece(op_.d_products, {0, row_, column}, d);
    });
  }

 private:
  ELMAN_DEVICE void fetch(const Tensor& matrix, int column, Values& values) const {
    widen(load_piece<kPiece>(matrix, {0, row_, column}), matrix.type, values);
  }

  ELMAN_DEVICE float mean_of(float sum) const {
    return warp_sum(sum) / static_cast<float>(static_cast<int>(op_.gates) * real_units_);
  }

  /// Calls `visit(first column, real units from there on, products less the mean and times the scale)`.
  template <class Visit>
  ELMAN_DEVICE void each_piece(Visit visit) const {
    ELMAN_NO_UNROLL
    for (int at = kPiece * thread_lane(); at < op_.gates * units_; at += kPiece * kWarpLanes) {
      const int unit = at % units_, column = at / units_ * hidden_ + first_ + unit;
      Values values;
      fetch(op_.products, column, values);
      ELMAN_UNROLL
      for (float& value : values) value = (value - mean_) * scale_;
      visit(column, real_units_ - unit, values);
    }
  }

  const NormOp& op_;
  const Index row_;
  const int hidden_, units_, first_, real_units_;
  float mean_ = 0, scale_ = 1;
};

ELMAN_KERNEL(kNormThreads, 4) normalise_groups(ELMAN_PARAMETER NormOp op) {
  const Index warp = grid_thread() / kWarpLanes;
  if (warp >= op.products.rows * op.groups) return;
  const WarpNorm norm(op, warp / op.groups, warp % op.groups);
  op.d_products ? norm.backward() : norm.forward();
}

}  // namespace elman::kernels

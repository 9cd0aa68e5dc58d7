// Layer normalisation of U x, and its gradient.

#include <array>

#include "backend/cpu/threads.h"
#include "base/fail.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/norm.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/spread-inl.h"

HWY_BEFORE_NAMESPACE();
namespace elman::cpu::HWY_NAMESPACE {
namespace {

/// So many rows go through each stage together, which hides the long wait for their sums and roots.
constexpr Index kRowsTogether = 16;

/// One group's columns.
template <int kGates>
class GroupNorm {
 public:
  HWY_INLINE GroupNorm(const NormOp& op, Index group)
      : op_(op),
        hidden_(op.products.width / kGates),
        units_(hidden_ / op.groups, op.group_padding),
        first_(group * units_.size()),
        gains_(op.gains + first_) {}

  HWY_INLINE void run(Range rows) const {
    std::array<FloatSpread, kRowsTogether> spreads;
    units_.find_spreads<kGates>(
        {spreads.data(), static_cast<std::size_t>(rows.size())}, [&](std::size_t i, int gate, Index unit) {
          return load(in(op_.products, rows.begin + static_cast<Index>(i)) + gate * hidden_ + unit);
        });
    if (!op_.d_products) {
      for (Index i = 0; i < rows.size(); ++i) forward(rows.begin + i, spreads[i]);
      return;
    }
    std::array<Means, kRowsTogether> means;
    for (Index i = 0; i < rows.size(); ++i) means[i] = undo_gains(rows.begin + i, spreads[i]);
    for (Index i = 0; i < rows.size(); ++i) undo_norm(rows.begin + i, spreads[i], means[i]);
  }

 private:
  /// Of the gradient of the standardised products: itself, and times those.
  struct Means {
    float plain, weighted;
  };

  HWY_INLINE void forward(Index row, FloatSpread spread) const {
    const float* products = in(op_.products, row);
    float* terms = in(op_.terms, row);
    each_line(
        [&](Index at, Index /*unit*/) { store(standard(products + at, spread) * load(gains_ + at), terms + at); });
  }

  /// The gains of padding are zero, which keeps it out of the means.
  HWY_INLINE Means undo_gains(Index row, FloatSpread spread) const {
    const float *products = in(op_.products, row), *d_terms = in(op_.terms, row);
    float* d_gains = in(op_.d_gains, row);
    Line plain = zero(), weighted = zero();
    each_line([&](Index at, Index /*unit*/) {
      const Line d_term = load(d_terms + at), gain = load(gains_ + at),
                 d_gain = d_term * standard(products + at, spread);
      store(d_gain, d_gains + at);
      plain = mul_add(d_term, gain, plain);
      weighted = mul_add(d_gain, gain, weighted);
    });
    return {units_.mean(plain, kGates), units_.mean(weighted, kGates)};
  }

  HWY_INLINE void undo_norm(Index row, FloatSpread spread, Means means) const {
    const float *products = in(op_.products, row), *d_terms = in(op_.terms, row);
    float* d_products = in(op_.d_products, row);
    const Line plain = splat(means.plain), weighted = splat(means.weighted);
    each_line([&](Index at, Index unit) {
      const Line centred = load(d_terms + at) * load(gains_ + at) - plain;
      store(units_.real(neg_mul_add(standard(products + at, spread), weighted, centred) * splat(spread.scale), unit),
            d_products + at);
    });
  }

  static HWY_INLINE Line standard(const float* product, FloatSpread spread) {
    return (load(product) - splat(spread.mean)) * splat(spread.scale);
  }

  HWY_INLINE float* in(const Tensor& matrix, Index row) const { return matrix.at<float>(0, row) + first_; }

  template <class Visit>
  HWY_INLINE void each_line(const Visit& visit) const {
    for (Index unit = 0; unit < units_.size(); unit += kLine) {
#pragma GCC unroll 4
      for (int gate = 0; gate < kGates; ++gate) visit(gate * hidden_ + unit, unit);
    }
  }

  const NormOp& op_;
  const Index hidden_;
  const GroupUnits units_;
  const Index first_;
  const float* const gains_;
};

template <int kGates>
HWY_FLATTEN void normalise_with_gates(const NormOp& op, Range rows) {
  const NormOp own = op;  // A copy stays in registers, as no vector store can be taken to change it.
  for (Index first = rows.begin; first < rows.end; first += kRowsTogether) {
    for (Index group = 0; group < op.groups; ++group) {
      GroupNorm<kGates>(own, group).run({first, lesser(first + kRowsTogether, rows.end)});
    }
  }
}

}  // namespace

void normalise_rows(const NormOp& op, Range rows) {
  op.gates == 3 ? normalise_with_gates<3>(op, rows) : normalise_with_gates<4>(op, rows);
}

}  // namespace elman::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace elman::cpu {

HWY_EXPORT(normalise_rows);

void normalise(const NormOp& op, int threads) {
  require_fp32(op.precision);
  require(op.gates == 3 || op.gates == 4, "a norm is over 3 or 4 gates, not {}", op.gates);
  run_team(threads_worth(threads, op.products.size() / 2),
           [&](const Team& team) { HWY_DYNAMIC_DISPATCH(normalise_rows)(op, team.share(op.products.rows)); });
}

}  // namespace elman::cpu
#endif

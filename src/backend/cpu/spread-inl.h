// The sums of layer normalisation, over one group of one row.

#if defined(ELMAN_CPU_SPREAD_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ELMAN_CPU_SPREAD_INL_H
#undef ELMAN_CPU_SPREAD_INL_H
#else
#define ELMAN_CPU_SPREAD_INL_H
#endif

#include <cmath>
#include <span>

#include "backend/cpu/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace elman::cpu::HWY_NAMESPACE {

struct FloatSpread {
  float mean, scale;
};

/// The units of a group. They take whole lines, of which the last may have padding.
class GroupUnits {
 public:
  HWY_INLINE GroupUnits(Index padded, Index padding)
      : size_(padded), whole_(padding > 0 ? padded - kLine : padded), share_(1 / static_cast<float>(padded - padding)) {
    alignas(64) static constexpr float kRealFirst[2 * kLine]{1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1};
    is_real_ = load(kRealFirst + padding);
  }

  Index size() const { return size_; }

  /// The line that starts at `unit`, with zeros for padding.
  HWY_INLINE Line real(const Line& line, Index unit) const {
    return unit == whole_ ? unless_shut(is_real_, line) : line;
  }

  /// The mean of all that has been added to `sums`, which has a term for each unit in each of so many gates.
  HWY_INLINE float mean(const Line& sums, Index gates) const {
    return sum_of(sums) * (share_ / static_cast<float>(gates));
  }

  /// For each row, of the lines that `line_at(row, gate, unit)` gives. It reads them twice, so that a large mean costs
  /// no digits. Each stage is one long chain of instructions, which only the other rows' can keep company.
  template <int kGates, class LineAt>
  HWY_INLINE void find_spreads(std::span<FloatSpread> rows, const LineAt& line_at) const {
    for (std::size_t row = 0; row < rows.size(); ++row) {
      const Line sums = sum<kGates>([&](int gate, Index unit) { return line_at(row, gate, unit); },
                                    [](const Line& term, const Line& before) { return before + term; });
      rows[row].mean = mean(sums, kGates);
    }
    for (std::size_t row = 0; row < rows.size(); ++row) {
      const Line centre = splat(rows[row].mean);
      const Line squares = sum<kGates>([&](int gate, Index unit) { return line_at(row, gate, unit) - centre; },
                                       [](const Line& gap, const Line& before) { return mul_add(gap, gap, before); });
      rows[row].scale = mean(squares, kGates);
    }
    for (FloatSpread& row : rows) row.scale = 1 / std::sqrt(row.scale + kNormEpsilon);
  }

 private:
  /// Each gate has a sum of its own, so that they do not wait for each other.
  template <int kGates, class TermAt, class Add>
  HWY_INLINE Line sum(const TermAt& term_at, const Add& add) const {
    Line sums[kGates];
#pragma GCC unroll 4
    for (int gate = 0; gate < kGates; ++gate) sums[gate] = zero();
    for (Index unit = 0; unit < whole_; unit += kLine) {
#pragma GCC unroll 4
      for (int gate = 0; gate < kGates; ++gate) sums[gate] = add(term_at(gate, unit), sums[gate]);
    }
    if (whole_ < size_) {
#pragma GCC unroll 4
      for (int gate = 0; gate < kGates; ++gate) sums[gate] = add(real(term_at(gate, whole_), whole_), sums[gate]);
    }
#pragma GCC unroll 4
    for (int gate = 1; gate < kGates; ++gate) sums[0] = sums[0] + sums[gate];
    return sums[0];
  }

  Line is_real_;
  Index size_, whole_;  ///< All the units, and those in lines without padding.
  float share_;
};

}  // namespace elman::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

// What a layer-normalised cell does between the time loops' products, for one group and step. All rows go through each
// stage of core/cells/normalised.h before the next, so that they fill each other's waits for sums and roots.

#if defined(ELMAN_CPU_NORMALISED_STEP_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ELMAN_CPU_NORMALISED_STEP_INL_H
#undef ELMAN_CPU_NORMALISED_STEP_INL_H
#else
#define ELMAN_CPU_NORMALISED_STEP_INL_H
#endif

#include "backend/cpu/cell_math-inl.h"
#include "backend/cpu/product-inl.h"
#include "backend/cpu/spread-inl.h"
#include "core/cells/normalised.h"

HWY_BEFORE_NAMESPACE();
namespace elman::cpu::HWY_NAMESPACE {

template <class Cell>
class NormalisedStep {
  using Norm = typename Cell::Arithmetic;
  static constexpr int kGates = Cell::kGates, kC = Norm::kC, kLines = saved_count(Cell::kDescription);

 public:
  /// `saved` is the step's, or null. All other rows start at the group's first unit.
  HWY_INLINE NormalisedStep(const LayerPlan& plan, Index first_unit, const float* bias, SpacedRows saved)
      : units_(plan.shape.group_units(), plan.shape.group_padding),
        hidden_(plan.shape.hidden),
        clip_(plan.shape.cell_clip),
        bias_(bias + first_unit),
        saved_{saved.first ? saved.first + first_unit * kLines : nullptr, saved.stride},
        to_scales_((hidden_ - first_unit) * kLines + first_unit / units_.size() * Norm::kScaleCount) {}

  struct Forward {
    const float* products;  ///< [one of `rows`][line of units][gate][unit]
    SpacedRows terms;
    SpacedRows h, c;    ///< A layer that projects has no h here.
    SpacedRows result;  ///< y, or the input of P.
  };

  HWY_INLINE void forward(Rows rows, const Forward& at) const {
    std::array<FloatSpread, kBlockRows> room;
    const std::span spreads(room.data(), rows.size());
    const auto products_of = [&](std::size_t r) { return at.products + r * kGates * units_.size(); };
    units_.find_spreads<kGates>(spreads, [&](std::size_t r, int gate, Index unit) {
      return load(products_of(r) + unit * kGates + gate * kLine);
    });
    for (std::size_t r = 0; r < rows.size(); ++r) run_gates(at, rows[r], products_of(r), spreads[r]);
    if constexpr (Norm::kHasC) {
      units_.find_spreads<1>(spreads,
                             [&](std::size_t r, int /*gate*/, Index unit) { return load(at.c.of(rows[r]) + unit); });
      for (std::size_t r = 0; r < rows.size(); ++r) run_output(at, rows[r], spreads[r]);
    }
  }

  struct Backward {
    SpacedRows d_h, d_c;
    SpacedRows d_y;  ///< If absent, `d_h` is the whole gradient.
    SpacedRows gradients;
  };

  HWY_INLINE void backward(Rows rows, const Backward& at) const {
    std::array<Means, kBlockRows> means;
    if constexpr (Norm::kHasC) {
      for (std::size_t r = 0; r < rows.size(); ++r) means[r] = undo_output(at, rows[r]);
    }
    for (std::size_t r = 0; r < rows.size(); ++r) means[r] = undo_gates(at, rows[r], Norm::kHasC ? means[r] : Means{});
    for (std::size_t r = 0; r < rows.size(); ++r) undo_products(at, rows[r], means[r]);
  }

 private:
  using Means = cells::Moments<float>;
  using Moments = cells::Moments<Real>;

  static HWY_INLINE cells::Spread<Real> in_lines(FloatSpread spread) {
    return {real_of(splat(spread.mean)), real_of(splat(spread.scale))};
  }
  static HWY_INLINE Moments in_lines(Means means) {
    return {real_of(splat(means.plain)), real_of(splat(means.weighted))};
  }

  /// The scales are saved once for a group, at the end of the row. The other values have a line for each line of units.
  static HWY_INLINE bool is_scale(int which) {
    return which >= Norm::kScales && which < Norm::kScales + Norm::kScaleCount;
  }
  static HWY_INLINE Index place_of(int which, Index unit) {
    return unit * kLines + (which < Norm::kScales ? which : which - Norm::kScaleCount) * kLine;
  }

  HWY_INLINE Real parameter(int which, Index unit) const { return load_real(bias_ + which * hidden_ + unit); }

  static HWY_INLINE void put_result(const Forward& at, Index row, Index unit, const Real& h) {
    if (at.h.first) store(h, at.h.of(row) + unit);
    store(h, at.result.of(row) + unit);
  }

  /// A cell that has a c leaves its output gate among the results.
  HWY_INLINE void run_gates(const Forward& at, Index row, const float* products, FloatSpread spread) const {
    float* const kept = saved_.first ? saved_.of(row) : nullptr;
    if (kept) kept[to_scales_] = spread.scale;
    for (Index unit = 0; unit < units_.size(); unit += kLine) {
      Real a[Cell::kPreactivations], from_state[kGates], state[Cell::kStates];
#pragma GCC unroll 16
      for (int which = 0; which < Cell::kPreactivations; ++which) a[which] = parameter(which, unit);
#pragma GCC unroll 4
      for (int gate = 0; gate < kGates; ++gate) {
        a[gate] = a[gate] + load_real(at.terms.of(row) + gate * hidden_ + unit);
        from_state[gate] = load_real(products + unit * kGates + gate * kLine);
      }
      constexpr int kCarried = Norm::kHasC ? kC : kH;
      state[kCarried] = load_real((Norm::kHasC ? at.c : at.h).of(row) + unit);
      typename Cell::Saved saved;
      Norm::forward(a, from_state, in_lines(spread), state, saved, clip_);
      if constexpr (Norm::kHasC) {
        store(state[kC], at.c.of(row) + unit);
        store(state[kH], at.result.of(row) + unit);
      } else {
        put_result(at, row, unit, state[kH]);
      }
      if (!kept) continue;
#pragma GCC unroll 16
      for (int which = 0; which < Cell::kSaved - Norm::kOfC; ++which) {
        if (!is_scale(which)) store(saved[which], kept + place_of(which, unit));
      }
    }
  }

  HWY_INLINE void run_output(const Forward& at, Index row, FloatSpread spread) const {
    float* const kept = saved_.first ? saved_.of(row) : nullptr;
    if (kept) kept[to_scales_ + 1] = spread.scale;
    for (Index unit = 0; unit < units_.size(); unit += kLine) {
      Real state[]{load_real(at.result.of(row) + unit), load_real(at.c.of(row) + unit)};
      typename Cell::Saved saved;
      Norm::output(parameter(Norm::kGainOfC, unit), parameter(Norm::kBiasOfC, unit), in_lines(spread), state, saved);
      put_result(at, row, unit, state[kH]);
      if (kept) store(saved[Cell::kSaved - 1], kept + place_of(Cell::kSaved - 1, unit));
    }
  }

  /// Each stage uses only some of them, and the compiler drops the work for the others.
  HWY_INLINE typename Cell::Slopes slopes(Index row, Index unit) const {
    const float* const kept = saved_.of(row);
    typename Cell::Known known;
#pragma GCC unroll 16
    for (int which = 0; which < Cell::kSaved; ++which) {
      known[which] = is_scale(which) ? real_of(splat(kept[to_scales_ + which - Norm::kScales]))
                                     : load_real(kept + place_of(which, unit));
    }
#pragma GCC unroll 16
    for (int i = 0; i < Cell::kUnitParameters; ++i) known[Cell::kSaved + i] = parameter(Cell::kSums + i, unit);
    return Norm::slopes(known);
  }

  static HWY_INLINE Real d_output(const Backward& at, Index row, Index unit) {
    const Real d_h = load_real(at.d_h.of(row) + unit);
    return at.d_y.first ? d_h + load_real(at.d_y.of(row) + unit) : d_h;
  }

  /// Of the terms that `terms_at(unit)` gives. The gains of padding are zero, and so are its terms.
  template <class TermsAt>
  HWY_INLINE Means means_of(int gates, const TermsAt& terms_at) const {
    Line plain = zero(), weighted = zero();
    for (Index unit = 0; unit < units_.size(); unit += kLine) {
      const Moments terms = terms_at(unit);
      plain = plain + line_of(terms.plain);
      weighted = weighted + line_of(terms.weighted);
    }
    return {units_.mean(plain, gates), units_.mean(weighted, gates)};
  }

  HWY_INLINE Means undo_output(const Backward& at, Index row) const {
    return means_of(1, [&](Index unit) {
      Real d_a[Cell::kGradients];
      const Moments terms = Norm::from_output(slopes(row, unit), d_output(at, row, unit), d_a);
      float* const gradients = at.gradients.of(row) + unit;
      store(d_a[kGates - 1], gradients + (kGates - 1) * hidden_);
      store(d_a[Norm::kGainOfC], gradients + Norm::kGainOfC * hidden_);
      store(d_a[Norm::kBiasOfC], gradients + Norm::kBiasOfC * hidden_);
      return terms;
    });
  }

  HWY_INLINE Means undo_gates(const Backward& at, Index row, Means of_c) const {
    return means_of(kGates, [&](Index unit) {
      Real d_a[Cell::kGradients], d_state[Cell::kStates];
      float* const gradients = at.gradients.of(row) + unit;
      constexpr int kCarried = Norm::kHasC ? kC : kH;
      float* const carried = (Norm::kHasC ? at.d_c : at.d_h).of(row) + unit;
      d_state[kCarried] = Norm::kHasC ? load_real(carried) : d_output(at, row, unit);
      if constexpr (Norm::kHasC) {
        d_a[kGates - 1] = load_real(gradients + (kGates - 1) * hidden_);
        d_a[Norm::kBiasOfC] = load_real(gradients + Norm::kBiasOfC * hidden_);
      }
      const Moments terms = Norm::through_gates(slopes(row, unit), in_lines(of_c), d_state, d_a);
      store(d_state[kCarried], carried);
#pragma GCC unroll 16
      for (int which = 0; which < Norm::kGainOfC; ++which) {
        if (Cell::gives_gradient(which)) store(d_a[which], gradients + which * hidden_);
      }
      return terms;
    });
  }

  HWY_INLINE void undo_products(const Backward& at, Index row, Means means) const {
    for (Index unit = 0; unit < units_.size(); unit += kLine) {
      Real d_a[Cell::kGradients];
      float* const gradients = at.gradients.of(row) + unit;
#pragma GCC unroll 8
      for (int which = 0; which < Cell::kSums; ++which) d_a[which] = load_real(gradients + which * hidden_);
      Norm::to_products(slopes(row, unit), in_lines(means), d_a);
#pragma GCC unroll 4
      for (int which = Cell::kPreactivations; which < Cell::kGradients; ++which) {
        store(units_.real(line_of(d_a[which]), unit), gradients + which * hidden_);
      }
    }
  }

  const GroupUnits units_;
  const Index hidden_;
  const float clip_;
  const float* const bias_;
  const SpacedRows saved_;
  const Index to_scales_;  ///< From the group's first saved line.
};

}  // namespace elman::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

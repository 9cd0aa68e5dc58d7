// What a layer-normalised cell does between the time loops' products, for one step. A norm is over a *segment*: one
// group of one row. Several go through each stage of core/cells/normalised.h before the next, so that they fill each
// other's waits for sums and roots.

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
  static_assert(!Norm::kHasC || (Cell::kSums == kGates && !Cell::kCarriesH),
                "The stages for a cell with a c allow for no split gate, and for no h that bypasses W");

 public:
  /// For the groups that make up `columns`. `saved` is the step's, or null, and the next iteration's lies
  /// `to_next_saved` floats from it.
  HWY_INLINE NormalisedStep(const LayerPlan& plan, Range columns, const float* bias, SpacedRows saved,
                            Index to_next_saved)
      : units_(plan.shape.group_units(), plan.shape.group_padding),
        groups_{columns.begin / units_.size(), columns.end / units_.size()},
        hidden_(plan.shape.hidden),
        clip_(plan.shape.cell_clip),
        bias_(bias),
        saved_(saved),
        to_next_saved_(to_next_saved) {}

  struct Forward {
    const float* products;  ///< [one of `rows`][line of `columns`][gate][unit]
    SpacedRows terms;
    SpacedRows h, c;    ///< A layer that projects has no h here.
    SpacedRows result;  ///< y, or the input of P.
  };

  HWY_INLINE void forward(Rows rows, const Forward& at) const {
    const float* products = at.products;
    in_turns(rows, [&](Segments segments) {
      std::array<FloatSpread, kTogether> room;
      const std::span spreads(room.data(), segments.size());
      const auto products_of = [&](std::size_t i) { return products + i * kGates * units_.size(); };
      units_.find_spreads<kGates>(spreads, [&](std::size_t i, int gate, Index unit) {
        return load(products_of(i) + unit * kGates + gate * kLine);
      });
      for (std::size_t i = 0; i < segments.size(); ++i) run_gates(at, segments[i], products_of(i), spreads[i]);
      if constexpr (Norm::kHasC) {
        units_.find_spreads<1>(
            spreads, [&](std::size_t i, int /*gate*/, Index unit) { return load(segments[i].in(at.c) + unit); });
        for (std::size_t i = 0; i < segments.size(); ++i) run_output(at, segments[i], spreads[i]);
      }
      products = products_of(segments.size());
    });
  }

  struct Backward {
    SpacedRows d_h, d_c;
    SpacedRows d_y;  ///< If absent, `d_h` is the whole gradient.
    SpacedRows gradients;
    SpacedRows of_norms;  ///< For the gradients of the parameters from W's gains on.
    bool sums_norms;      ///< Whether they add to what is there.
  };

  HWY_INLINE void backward(Rows rows, const Backward& at) const {
    in_turns(rows, [&](Segments segments) {
      std::array<Means, kTogether> means{};
      if constexpr (Norm::kHasC) {
        for (std::size_t i = 0; i < segments.size(); ++i) means[i] = undo_output(at, segments[i]);
      }
      for (std::size_t i = 0; i < segments.size(); ++i) means[i] = undo_gates(at, segments[i], means[i]);
      for (std::size_t i = 0; i < segments.size(); ++i) undo_products(at, segments[i], means[i]);
    });
  }

 private:
  static constexpr std::size_t kTogether = 16;
  /// Saved values are asked for about so far ahead. A whole step's could push each other out of the cache unused.
  static constexpr Index kFloatsAhead = 4096;
  /// So many stay in the first-level cache from one stage to the next.
  static constexpr Index kFloatsAtHand = 6144;

  using Means = cells::Moments<float>;
  using Moments = cells::Moments<Real>;

  struct Segment {
    Index row, first;  ///< `first` is a unit.
    float *saved, *scales;
    const float* saved_ahead;  ///< The same group's, in a row that comes soon.

    HWY_INLINE float* in(SpacedRows matrix) const { return matrix.of(row) + first; }
  };
  using Segments = std::span<const Segment>;

  /// Calls `work(segments)` for kTogether at a time. They come in the order of memory, which the processor can foresee.
  template <class Work>
  HWY_INLINE void in_turns(Rows rows, const Work& work) const {
    const auto lead = static_cast<std::size_t>(
        lesser(std::ssize(rows), ceil_div(kFloatsAhead, greater(groups_.size() * units_.size() * kLines, Index{1}))));
    std::size_t next = 0;
    for (Index group = groups_.begin; next < rows.size();) {
      std::array<Segment, kTogether> segments;
      std::size_t count = 0;
      while (count < kTogether && next < rows.size()) {
        const Index first = group * units_.size();
        Segment& segment = segments[count++] = {rows[next], first, nullptr, nullptr, nullptr};
        if (float* const kept = saved_.first ? saved_.of(segment.row) : nullptr) {
          const std::size_t soon = next + lead;
          segment.saved = kept + first * kLines;
          segment.scales = kept + hidden_ * kLines + group * Norm::kScaleCount;
          segment.saved_ahead =
              (soon < rows.size() ? saved_.of(rows[soon]) : saved_.of(rows[soon - rows.size()]) + to_next_saved_) +
              first * kLines;
        }
        if (++group < groups_.end) continue;
        group = groups_.begin;
        ++next;
      }
      work(Segments(segments.data(), count));
    }
  }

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

  /// A few lines at a time hold nothing up, as a burst would.
  template <int kCacheLevel>
  static HWY_INLINE void prefetch(const float* saved, Index unit) {
#pragma GCC unroll 16
    for (int line = 0; line < kLines; ++line)
      __builtin_prefetch(saved + unit * kLines + line * kLine, 0, 4 - kCacheLevel);
  }

  HWY_INLINE Real parameter(int which, Index unit) const { return load_real(bias_ + which * hidden_ + unit); }

  static HWY_INLINE void put_result(const Forward& at, const Segment& segment, Index unit, const Real& h) {
    if (at.h.first) store(h, segment.in(at.h) + unit);
    store(h, segment.in(at.result) + unit);
  }

  /// A cell that has a c leaves its output gate among the results.
  HWY_INLINE void run_gates(const Forward& at, const Segment& segment, const float* products,
                            FloatSpread spread) const {
    float* const kept = segment.saved;
    if (kept) segment.scales[0] = spread.scale;
    for (Index unit = 0; unit < units_.size(); unit += kLine) {
      Real a[Cell::kPreactivations], from_state[kGates], state[Cell::kStates];
#pragma GCC unroll 16
      for (int which = 0; which < Cell::kPreactivations; ++which) a[which] = parameter(which, segment.first + unit);
#pragma GCC unroll 4
      for (int gate = 0; gate < kGates; ++gate) {
        a[gate] = a[gate] + load_real(segment.in(at.terms) + gate * hidden_ + unit);
        from_state[gate] = load_real(products + unit * kGates + gate * kLine);
      }
      constexpr int kCarried = Norm::kHasC ? kC : kH;
      state[kCarried] = load_real(segment.in(Norm::kHasC ? at.c : at.h) + unit);
      typename Cell::Saved saved;
      Norm::forward(a, from_state, in_lines(spread), state, saved, clip_);
      if constexpr (Norm::kHasC) {
        store(state[kC], segment.in(at.c) + unit);
        store(state[kH], segment.in(at.result) + unit);
      } else {
        put_result(at, segment, unit, state[kH]);
      }
      if (!kept) continue;
      prefetch<2>(segment.saved_ahead, unit);
#pragma GCC unroll 16
      for (int which = 0; which < Cell::kSaved - Norm::kOfC; ++which) {
        if (!is_scale(which)) store(saved[which], kept + place_of(which, unit));
      }
    }
  }

  HWY_INLINE void run_output(const Forward& at, const Segment& segment, FloatSpread spread) const {
    float* const kept = segment.saved;
    if (kept) segment.scales[1] = spread.scale;
    for (Index unit = 0; unit < units_.size(); unit += kLine) {
      Real state[]{load_real(segment.in(at.result) + unit), load_real(segment.in(at.c) + unit)};
      typename Cell::Saved saved;
      Norm::output(parameter(Norm::kGainOfC, segment.first + unit), parameter(Norm::kBiasOfC, segment.first + unit),
                   in_lines(spread), state, saved);
      put_result(at, segment, unit, state[kH]);
      if (kept) store(saved[Cell::kSaved - 1], kept + place_of(Cell::kSaved - 1, unit));
    }
  }

  /// Each stage uses only some of them, and the compiler drops the work for the others.
  HWY_INLINE typename Cell::Slopes slopes(const Segment& segment, Index unit) const {
    typename Cell::Known known;
#pragma GCC unroll 16
    for (int which = 0; which < Cell::kSaved; ++which) {
      known[which] = is_scale(which) ? real_of(splat(segment.scales[which - Norm::kScales]))
                                     : load_real(segment.saved + place_of(which, unit));
    }
#pragma GCC unroll 16
    for (int i = 0; i < Cell::kUnitParameters; ++i)
      known[Cell::kSaved + i] = parameter(Cell::kSums + i, segment.first + unit);
    return Norm::slopes(known);
  }

  static HWY_INLINE Real d_output(const Backward& at, const Segment& segment, Index unit) {
    const Real d_h = load_real(segment.in(at.d_h) + unit);
    return at.d_y.first ? d_h + load_real(segment.in(at.d_y) + unit) : d_h;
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

  HWY_INLINE void give_to_norm(const Backward& at, const Segment& segment, Index unit, int which,
                               const Real& gradient) const {
    float* const place = segment.in(at.of_norms) + (which - Norm::kProductGains) * hidden_ + unit;
    store(at.sums_norms ? gradient + load_real(place) : gradient, place);
  }

  /// The gradient of h is used up here, and the one of c's bias waits in its place.
  HWY_INLINE Means undo_output(const Backward& at, const Segment& segment) const {
    const bool stays_at_hand = units_.size() * kLines * Index{kTogether} <= kFloatsAtHand;
    return means_of(1, [&](Index unit) {
      if (stays_at_hand) prefetch<1>(segment.saved, unit);
      Real d_a[Cell::kGradients];
      const Moments terms = Norm::from_output(slopes(segment, unit), d_output(at, segment, unit), d_a);
      store(d_a[kGates - 1], segment.in(at.gradients) + (kGates - 1) * hidden_ + unit);
      store(d_a[Norm::kBiasOfC], segment.in(at.d_h) + unit);
      give_to_norm(at, segment, unit, Norm::kGainOfC, d_a[Norm::kGainOfC]);
      give_to_norm(at, segment, unit, Norm::kBiasOfC, d_a[Norm::kBiasOfC]);
      return terms;
    });
  }

  HWY_INLINE Means undo_gates(const Backward& at, const Segment& segment, Means of_c) const {
    return means_of(kGates, [&](Index unit) {
      Real d_a[Cell::kGradients], d_state[Cell::kStates];
      float* const gradients = segment.in(at.gradients) + unit;
      prefetch<2>(segment.saved_ahead, unit);
      constexpr int kCarried = Norm::kHasC ? kC : kH;
      float* const carried = segment.in(Norm::kHasC ? at.d_c : at.d_h) + unit;
      d_state[kCarried] = Norm::kHasC ? load_real(carried) : d_output(at, segment, unit);
      if constexpr (Norm::kHasC) {
        d_a[kGates - 1] = load_real(gradients + (kGates - 1) * hidden_);
        d_a[Norm::kBiasOfC] = load_real(segment.in(at.d_h) + unit);
      }
      const Moments terms = Norm::through_gates(slopes(segment, unit), in_lines(of_c), d_state, d_a);
      store(d_state[kCarried], carried);
#pragma GCC unroll 8
      for (int which = 0; which < Cell::kSums - Norm::kOfC; ++which) store(d_a[which], gradients + which * hidden_);
#pragma GCC unroll 4
      for (int which = Norm::kProductGains; which < Norm::kGainOfC; ++which)
        give_to_norm(at, segment, unit, which, d_a[which]);
      return terms;
    });
  }

  HWY_INLINE void undo_products(const Backward& at, const Segment& segment, Means means) const {
    for (Index unit = 0; unit < units_.size(); unit += kLine) {
      Real d_a[Cell::kGradients];
      float* const gradients = segment.in(at.gradients) + unit;
#pragma GCC unroll 8
      for (int which = 0; which < Cell::kSums; ++which) d_a[which] = load_real(gradients + which * hidden_);
      Norm::to_products(slopes(segment, unit), in_lines(means), d_a);
#pragma GCC unroll 4
      for (int which = Cell::kPreactivations; which < Cell::kGradients; ++which) {
        store(units_.real(line_of(d_a[which]), unit), gradients + which * hidden_);
      }
    }
  }

  const GroupUnits units_;
  const Range groups_;
  const Index hidden_;
  const float clip_;
  const float* const bias_;
  const SpacedRows saved_;
  const Index to_next_saved_;
};

}  // namespace elman::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

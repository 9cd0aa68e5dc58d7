// Runs the cells of core/cells on the CPU, where a Real is a line of units.

#if defined(ELMAN_CPU_CELL_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ELMAN_CPU_CELL_MATH_INL_H
#undef ELMAN_CPU_CELL_MATH_INL_H
#else
#define ELMAN_CPU_CELL_MATH_INL_H
#endif

#include <type_traits>

#include "backend/cpu/vector_math-inl.h"
#include "core/cells/arithmetic.h"

HWY_BEFORE_NAMESPACE();
namespace elman::cpu::HWY_NAMESPACE {

/// A Line in a form that a cell can hold.
///
/// A cell's file is compiled for no instruction set in particular, and such code may not call a function that must be
/// inlined and needs one. So a Real is plain data, and what a cell calls below is merely `inline`. The time loops call
/// cells from functions marked HWY_FLATTEN, which inlines it all in the end.
struct Real {
  using Lanes [[gnu::vector_size(kLanes * sizeof(float))]] = float;
  Lanes of[kLineVectors];
};

HWY_INLINE Line line_of(const Real& real) {
  Line line;
  for (int v = 0; v < kLineVectors; ++v) hwy::CopyBytes<sizeof(Real::Lanes)>(&real.of[v], &line.of[v]);
  return line;
}

HWY_INLINE Real real_of(const Line& line) {
  Real real;
  for (int v = 0; v < kLineVectors; ++v) hwy::CopyBytes<sizeof(Real::Lanes)>(&line.of[v], &real.of[v]);
  return real;
}

HWY_INLINE Real load_real(const float* from) { return real_of(load(from)); }
HWY_INLINE void store(const Real& real, float* to) { store(line_of(real), to); }

inline Real operator+(const Real& a, const Real& b) { return real_of(line_of(a) + line_of(b)); }
inline Real operator-(const Real& a, const Real& b) { return real_of(line_of(a) - line_of(b)); }
inline Real operator*(const Real& a, const Real& b) { return real_of(line_of(a) * line_of(b)); }

/// The Math of core/cells/arithmetic.h. An activation is saved as its odds, and all kinds of tanh are alike.
struct VectorMath {
  using Real = HWY_NAMESPACE::Real;
  using Curve = cells::Curve;

  static Real constant(float number) { return real_of(splat(number)); }
  static Real mul_add(const Real& a, const Real& b, const Real& c) {
    return real_of(HWY_NAMESPACE::mul_add(line_of(a), line_of(b), line_of(c)));
  }
  static Real rectify(const Real& x) { return real_of(at_least(line_of(x), zero())); }
  static Real unless_shut(const Real& gate, const Real& value) {
    return real_of(HWY_NAMESPACE::unless_shut(line_of(gate), line_of(value)));
  }
  static Real where_negative(const Real& test, const Real& a, const Real& b) {
    const auto choose = [](Vec x, Vec y, Vec z) { return hn::IfThenElse(hn::Lt(x, hn::Zero(Floats())), y, z); };
    return real_of(on_each(choose, line_of(test), line_of(a), line_of(b)));
  }
  static Real magnitude(const Real& x) { return real_of(HWY_NAMESPACE::magnitude(line_of(x))); }
  static Real with_sign_of(const Real& size, const Real& sign) {
    return real_of(HWY_NAMESPACE::with_sign_of(line_of(size), line_of(sign)));
  }
  static Real exp(const Real& x) { return real_of(HWY_NAMESPACE::exp(line_of(x))); }
  static Real reciprocal(const Real& x) { return real_of(splat(1) / line_of(x)); }
  static Real tanh(const Real& x) { return real_of(HWY_NAMESPACE::tanh(line_of(x))); }
  static cells::Restored<Real> tanh_with_slope(const Real& x) {
    return restore<Curve::tanh>(real_of(tanh_odds(line_of(x))));
  }

  template <Curve... kCurves>
  static void activate(const Real* arguments, cells::Activated<Real>* results) {
    const Line lines[]{(static_cast<void>(kCurves), line_of(*arguments++))...};
    Line odds[sizeof...(kCurves)];
    find_odds<std::conditional_t<kCurves == Curve::sigmoid, Sigmoid, Squashed>...>(lines, odds);
    const Line* next = odds;
    (from_odds<kCurves>(*next++, *results++), ...);
  }

  template <Curve kCurve>
  static cells::Restored<Real> restore(const Real& saved) {
    if constexpr (kCurve == Curve::sigmoid) {
      const Sigmoid gate(line_of(saved));
      return {real_of(gate.value), real_of(gate.complement), real_of(gate.slope())};
    } else {
      const Squashed squashed(line_of(saved));
      return {real_of(squashed.value), constant(0), real_of(squashed.slope)};
    }
  }

 private:
  template <Curve kCurve>
  static HWY_INLINE void from_odds(const Line& odds, cells::Activated<Real>& result) {
    result.saved = real_of(odds);
    if constexpr (kCurve == Curve::sigmoid) {
      const Sigmoid gate(odds);
      result.value = real_of(gate.value);
      result.complement = real_of(gate.complement);
    } else {
      result.value = real_of(Squashed::value_of(odds));
      result.complement = constant(0);
    }
  }
};

}  // namespace elman::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

// Highway's vector of floats and the functions on it. Like every -inl.h, this is compiled once per instruction set.

#if defined(ELMAN_CPU_VECTOR_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ELMAN_CPU_VECTOR_MATH_INL_H
#undef ELMAN_CPU_VECTOR_MATH_INL_H
#else
#define ELMAN_CPU_VECTOR_MATH_INL_H
#endif

#include <hwy/highway.h>

#include "cpu/operations.h"

HWY_BEFORE_NAMESPACE();
namespace elman::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::CappedTag<float, kLine>;
using Vec = hn::Vec<Floats>;
inline constexpr Index kLanes = hn::MaxLanes(Floats());

HWY_INLINE Vec zero() { return hn::Zero(Floats()); }
HWY_INLINE Vec splat(float value) { return hn::Set(Floats(), value); }
HWY_INLINE Vec load(const float* from) { return hn::LoadU(Floats(), from); }
HWY_INLINE void store(Vec value, float* to) { hn::StoreU(value, Floats(), to); }

/// These two keep a NaN in `x`, so that a run that has diverged shows it. On x86, min and max return their second
/// operand if either is NaN.
HWY_INLINE Vec at_least(Vec x, float bound) {
  if constexpr (HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2) return hn::Max(splat(bound), x);
  return hn::IfThenElse(x < splat(bound), splat(bound), x);
}
HWY_INLINE Vec at_most(Vec x, float bound) {
  if constexpr (HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2) return hn::Min(splat(bound), x);
  return hn::IfThenElse(x > splat(bound), splat(bound), x);
}

/// e^x = power * (1 + excess), where `power` is a power of two.
struct Exponential {
  Vec power, excess;
};

/// For |x| up to 88. At -88 the power is exactly zero.
HWY_INLINE Exponential split_exp(Vec x) {
  // Adding this rounds to an integer, and leaves that integer's biased exponent in the lowest bits.
  constexpr float kShifter = 0x1.8p23F + 127;
  constexpr float kLog2E = 1.44269504F, kLn2High = 0x1.62e4p-1F, kLn2Low = 1.42860677e-6F;
  const Vec shifted = hn::MulAdd(x, splat(kLog2E), splat(kShifter));
  const Vec exponent = shifted - splat(kShifter);
  const Vec rest = hn::NegMulAdd(exponent, splat(kLn2Low), hn::NegMulAdd(exponent, splat(kLn2High), x));
  // |rest| is at most ln(2) / 2, where the series to the sixth power is within 2e-7.
  Vec series = hn::MulAdd(rest, splat(1.0F / 720), splat(1.0F / 120));
  series = hn::MulAdd(rest, series, splat(1.0F / 24));
  series = hn::MulAdd(rest, series, splat(1.0F / 6));
  series = hn::MulAdd(rest, series, splat(0.5F));
  const auto power = hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<Floats>(), shifted));
  return {hn::BitCast(Floats(), power), hn::MulAdd(rest * rest, series, rest)};
}

/// For x up to 88. Exactly zero from -88 down.
HWY_INLINE Vec exp(Vec x) {
  const Exponential e = split_exp(at_least(x, -88));
  return hn::MulAdd(e.power, e.excess, e.power);
}

HWY_INLINE Vec sigmoid(Vec x) { return splat(1) / (splat(1) + exp(at_most(hn::Neg(x), 88))); }

/// From e^2x - 1, which keeps its relative accuracy near zero.
HWY_INLINE Vec tanh(Vec x) {
  const Exponential e = split_exp(at_most(at_least(x + x, -20), 20));
  const Vec rise = hn::MulAdd(e.power, e.excess, e.power - splat(1));
  return rise / (rise + splat(2));
}

}  // namespace elman::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

#pragma once

// Runs the cells of core/cells on a GPU, where a Real is one unit's float.

#include "activations.cuh"
#include "core/cells/arithmetic.h"

namespace elman::kernels {

/// The Math of core/cells/arithmetic.h. The format decides which approximations are good enough.
template <class Format>
struct DeviceMath {
  using Real = float;
  using Curve = cells::Curve;

  static ELMAN_DEVICE float constant(float number) { return number; }
  static ELMAN_DEVICE float mul_add(float a, float b, float c) { return fmaf(a, b, c); }
  static ELMAN_DEVICE float rectify(float x) { return x < 0 ? 0 : x; }
  static ELMAN_DEVICE float unless_shut(float gate, float value) { return gate <= 0 ? 0 : value; }
  static ELMAN_DEVICE float where_negative(float test, float a, float b) { return test < 0 ? a : b; }
  static ELMAN_DEVICE float magnitude(float x) { return fabsf(x); }
  static ELMAN_DEVICE float with_sign_of(float size, float sign) { return copysignf(size, sign); }
  static ELMAN_DEVICE float exp(float x) { return exponential<Format>(1, x); }
  static ELMAN_DEVICE float reciprocal(float x) { return kernels::reciprocal<Format>(x); }
  static ELMAN_DEVICE float tanh(float x) { return squash<Format>(x); }
  static ELMAN_DEVICE cells::Restored<float> tanh_with_slope(float x) {
    return {.value = squash<Format>(x), .slope = tanh_slope<Format>(x)};
  }

  template <Curve... kCurves>
  static ELMAN_DEVICE void activate(const float* arguments, cells::Activated<float>* results) {
    ((*results++ = activate_one<kCurves>(*arguments++)), ...);
  }

  template <Curve kCurve>
  static ELMAN_DEVICE cells::Restored<float> restore(float saved) {
    if constexpr (kCurve == Curve::sigmoid) {
      const Sigmoid gate = restore_sigmoid<Format>(saved);
      return {gate.value, gate.complement, gate.slope()};
    } else if constexpr (kCurve == Curve::slope_tanh) {
      return {.slope = restore_tanh_slope<Format>(saved)};
    } else {
      const Squashed squashed = restore_tanh<Format>(saved);
      return {.value = squashed.value, .slope = squashed.slope};
    }
  }

 private:
  template <Curve kCurve>
  static ELMAN_DEVICE cells::Activated<float> activate_one(float argument) {
    if constexpr (kCurve == Curve::sigmoid) {
      const float saved = saved_sigmoid<Format>(argument);
      const Sigmoid gate = restore_sigmoid<Format>(saved);
      return {gate.value, gate.complement, saved};
    } else if constexpr (kCurve == Curve::slope_tanh) {
      return {.value = squash<Format>(argument), .saved = saved_tanh_slope<Format>(argument)};
    } else {
      const float value = squash_finely<Format>(argument);
      return {.value = value, .saved = saved_tanh<Format>(argument, value)};
    }
  }
};

template <class Type, class Format>
using DeviceCell = cells::Compiled<Type, DeviceMath<Format>>;

}  // namespace elman::kernels

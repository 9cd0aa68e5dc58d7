#pragma once

// What a cell's arithmetic is written with, once for both backends. docs/adding-a-cell.md works through an example.
//
// A cell has a nested template `Arithmetic<Math>`. Its numbers are `Math::Real`: one unit's float on a GPU, and a
// vector of units on the CPU. They have +, - and *. The time loops do all loading, storing and masking, and call:
//
//   forward(preactivations, state, saved)      Takes the state one step on, and fills in what backward needs.
//                                              A cell that clips gets the limit as a fourth argument.
//   finish(state)                              Optional: the true h, if forward leaves only part of it. The CPU runs
//                                              this in a loop of its own, which keeps it busier than one long chain.
//   slopes(known)                              All of the derivative that does not depend on the gradient, so that a
//                                              kernel can work it out while it waits. `known` is what forward saved,
//                                              then the unit parameters.
//   recall_h(slopes)                           If the description says so: the h that the step made.
//   backward(slopes, d_state, d_preactivations)  Takes the state's gradient one step back, less what flows through W.
//
// Unless the cell carries h, forward must not read state[kH], and backward need not write d_state[kH].
// A cell that normalises has the functions of normalised.h instead.
//
// Each backend's Math has these functions, besides the two behind `activate` and `restore` below:
//
//   constant(number), mul_add(a, b, c)         a b + c.
//   tanh(x), tanh_with_slope(x)                For a tanh that is not saved. The second gives a Restored.
//   rectify(x)                                 max(x, 0), which keeps a NaN.
//   unless_shut(gate, value)                   Zero where gate <= 0, and otherwise value.
//   where_negative(test, a, b)                 a where test < 0, and otherwise b.
//   magnitude(x), with_sign_of(size, sign)     The size must not be negative. A zero has a sign too.
//   exp(x), reciprocal(x)                      x must be at most 88 for the first.

#include <cstdint>

#include "core/cell.h"

#ifdef __CUDACC__
#define ELMAN_CELL __device__ __forceinline__
#define ELMAN_EACH _Pragma("unroll")
#else
#define ELMAN_CELL __attribute__((always_inline)) inline
#define ELMAN_EACH _Pragma("GCC unroll 24")
#endif

namespace elman::cells {

enum class Curve : std::uint8_t {
  sigmoid,
  tanh,        ///< Its value is free of a hardware approximation's bias, so a state may add it up over many steps.
  slope_tanh,  ///< A tanh of which backward needs only the slope, which is cheaper to save.
};

/// A saturated activation cannot be saved as its value: in 16 bits a gate of 0.999 is 1, and has no slope. So `saved`
/// is a form, of the backend's choosing, from which `restore` gets the value and the slope to full relative precision.
template <class Real>
struct Activated {
  Real value;
  Real complement;  ///< For a sigmoid: 1 - value, without the cancellation.
  Real saved;
};

template <class Real>
struct Restored {
  Real value;       ///< Not for slope_tanh.
  Real complement;  ///< For a sigmoid.
  Real slope;
};

/// Applies a curve to each of the first arguments. Several at once are faster on the CPU than one after another.
template <class Math, Curve... kCurves>
ELMAN_CELL void activate(const typename Math::Real* arguments,
                         Activated<typename Math::Real> (&results)[sizeof...(kCurves)]) {
  Math::template activate<kCurves...>(arguments, results);
}

template <class Math, Curve kCurve>
ELMAN_CELL Activated<typename Math::Real> activate(const typename Math::Real& argument) {
  Activated<typename Math::Real> result[1];
  Math::template activate<kCurve>(&argument, result);
  return result[0];
}

template <class Math, Curve kCurve>
ELMAN_CELL Restored<typename Math::Real> restore(const typename Math::Real& saved) {
  return Math::template restore<kCurve>(saved);
}

/// Stops the build at a description that the time loops cannot serve.
template <class Type>
constexpr bool is_sound() {
  constexpr CellDescription kCell = Type::kDescription;
  static_assert(kCell.model_format >= 1, "a new cell needs a model format that no release has written");
  static_assert(kCell.gates >= 1 && kCell.gates <= 4, "the CPU's tiles hold up to four gates");
  static_assert(kCell.split_gates >= 0 && kCell.split_gates <= kCell.gates);
  static_assert(kCell.states.starts_with('h') && kCell.state_count() <= kMostStates);
  static_assert(!(kCell.can_project && kCell.carries_h), "a projected h has another width than the units");
  static_assert(!kCell.saves_only_h || (kCell.saved == 1 && kCell.saved_finely == 0 && !kCell.can_project));
  static_assert(kCell.saved_finely <= 2);
  return true;
}

/// A cell as a time loop uses it: its arithmetic on one backend's Math, and its description as plain constants.
template <class Type, class Math>
struct Compiled {
  using Real = typename Math::Real;
  using Arithmetic = typename Type::template Arithmetic<Math>;
  using Slopes = typename Arithmetic::Slopes;

  static constexpr CellDescription kDescription = Type::kDescription;
  static constexpr int kGates = kDescription.gates, kSplitGates = kDescription.split_gates;
  static constexpr int kJoinedGates = kGates - kSplitGates, kSums = kGates + kSplitGates;
  static constexpr int kUnitParameters = kDescription.unit_parameters, kPreactivations = kSums + kUnitParameters;
  static constexpr int kStates = kDescription.state_count(), kGradients = kDescription.gradients();
  static constexpr bool kNormalises = kDescription.normalises;
  static constexpr int kSaved = kDescription.saved + kDescription.saved_finely;
  static constexpr bool kCarriesH = kDescription.carries_h, kRecallsH = kDescription.recalls_h;
  static constexpr bool kFinishesApart = requires { Arithmetic::finish; };

  /// A unit's states, or their gradients.
  struct State {
    Real of[kStates];
  };
  /// C++ has no empty arrays, so these have one unused element if the cell has nothing to put there.
  using Saved = Real[kSaved > 0 ? kSaved : 1];
  using Known = Real[kSaved + kUnitParameters > 0 ? kSaved + kUnitParameters : 1];

  /// As CellDescription::preactivation_of_recurrent.
  static ELMAN_CELL int preactivation_of_recurrent(int gate) { return gate < kJoinedGates ? gate : gate + kSplitGates; }

  /// Among the gradients that backward gives, the one that a gate of W multiplies.
  static ELMAN_CELL int gradient_of_product(int gate) {
    return kNormalises ? kPreactivations + gate : preactivation_of_recurrent(gate);
  }
  /// Whether a time loop gives that gradient. Those of the gains of U x are the engine's to find.
  static ELMAN_CELL bool gives_gradient(int which) { return !kNormalises || which < kSums || which >= kSums + kGates; }

  /// The step without `finish`.
  static ELMAN_CELL void begin(const Real (&preactivations)[kPreactivations], Real (&state)[kStates], Saved& saved,
                               [[maybe_unused]] float clip) {
    if constexpr (kDescription.clips) {
      Arithmetic::forward(preactivations, state, saved, Math::constant(clip));
    } else {
      Arithmetic::forward(preactivations, state, saved);
    }
  }

  /// The whole step, with `finish` if the cell has one.
  static ELMAN_CELL void forward(const Real (&preactivations)[kPreactivations], State& state, Saved& saved,
                                 float clip) {
    begin(preactivations, state.of, saved, clip);
    if constexpr (kFinishesApart) state.of[kH] = Arithmetic::finish(state.of);
  }

  static ELMAN_CELL Slopes slopes(const Known& known) { return Arithmetic::slopes(known); }

  static ELMAN_CELL void backward(const Slopes& by, State& d_state, Real (&d_preactivations)[kPreactivations]) {
    Arithmetic::backward(by, d_state.of, d_preactivations);
    if constexpr (!kCarriesH) d_state.of[kH] = Math::constant(0);
  }
};

}  // namespace elman::cells

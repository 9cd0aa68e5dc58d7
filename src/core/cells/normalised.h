#pragma once

// Layer normalisation (Ba et al., 2016) round a plain cell. LN(U x) and LN(W h) take the two products' places, each
// with a gain. In a cell that has a c, the output's tanh takes LN(c), with a gain and a bias.
//
// The engine normalises U x, which needs no time loop. The rest of a step comes in stages, and between them the time
// loop adds up the units of a group:
//
//   forward    spread of W h ► forward ► spread of c ► output
//   backward   from_output ► means ► through_gates ► means ► to_products
//
// A cell without a c has neither `output` nor `from_output`.

#include "core/cells/arithmetic.h"

namespace elman::cells {

template <class Real>
struct Spread {
  Real mean, scale;  ///< The scale is 1 / sqrt(variance + kNormEpsilon).

  ELMAN_CELL Real standard(const Real& value) const { return (value - mean) * scale; }
};

/// Of the gradient of standardised values: itself, and times those values. They are one unit's terms, or the means.
template <class Real>
struct Moments {
  Real plain, weighted;

  /// From the means: the gradient of a value before it was standardised.
  ELMAN_CELL Real undo(const Real& gradient, const Real& standard, const Real& scale) const {
    return (gradient - plain - standard * weighted) * scale;
  }
};

/// The unit parameters are the gains of U x and of W h, and then those of c and its bias. Besides the plain cell's
/// values it saves the standardised W h, each norm's scale, and finely the standardised c.
constexpr CellDescription normalised(CellDescription cell, std::string_view name) {
  const int of_c = cell.state_count() - 1;
  if (cell.form_of.empty()) cell.form_of = cell.name;
  cell.name = name;
  cell.model_format = 4;
  cell.gains = 2 * cell.gates + of_c;
  cell.unit_parameters = cell.gains + of_c;
  cell.saved += cell.gates + 1 + of_c;
  cell.saved_finely += of_c;
  cell.recalls_h = false;
  cell.normalises = cell.lean = true;
  cell.fast_kernels = {Kernel::block};
  return cell;
}

template <class PlainType, class Math>
struct NormalisedArithmetic {
  using Plain = Compiled<PlainType, Math>;
  using Real = typename Math::Real;
  static constexpr bool kHasC = Plain::kStates > 1;
  static constexpr int kC = 1, kGates = Plain::kGates, kStates = Plain::kStates, kOfC = kHasC ? 1 : 0;

  /// Places among the pre-activations and their gradients, which the gradients of W h follow.
  static constexpr int kProductGains = Plain::kSums + kGates, kGainOfC = kProductGains + kGates;
  static constexpr int kBiasOfC = kGainOfC + 1, kPreactivations = kGainOfC + 2 * kOfC;
  static constexpr int kGradients = kPreactivations + kGates;
  /// Places among the saved values. The scales are the same for all of a group's units.
  static constexpr int kProducts = PlainType::kDescription.saved, kScales = kProducts + kGates;
  static constexpr int kScaleCount = 1 + kOfC, kSaved = Plain::kSaved + kGates + kScaleCount + kOfC;

  struct Slopes {
    typename Plain::Slopes plain;
    Real products[kGates], gains[kGates], scale;
    Real c, gain_of_c, scale_of_c;
  };

  /// The sums among `a` lack W h.
  static ELMAN_CELL void forward(const Real (&a)[kPreactivations], const Real (&products)[kGates],
                                 const Spread<Real>& spread, Real (&state)[kStates], Real (&saved)[kSaved],
                                 float clip) {
    Real sums[Plain::kSums];
    ELMAN_EACH
    for (int i = 0; i < Plain::kSums; ++i) sums[i] = a[i];
    ELMAN_EACH
    for (int gate = 0; gate < kGates; ++gate) {
      Real& sum = sums[Plain::preactivation_of_recurrent(gate)];
      saved[kProducts + gate] = spread.standard(products[gate]);
      sum = Math::mul_add(saved[kProducts + gate], a[kProductGains + gate], sum);
    }
    saved[kScales] = spread.scale;
    typename Plain::Saved own;
    Plain::begin(sums, state, own, clip);
    ELMAN_EACH
    for (int i = 0; i < Plain::kSaved; ++i) saved[place_of_own(i)] = own[i];
  }

  static ELMAN_CELL void output(const Real& gain, const Real& bias, const Spread<Real>& spread, Real (&state)[kStates],
                                Real (&saved)[kSaved]) {
    saved[kScales + kOfC] = spread.scale;
    saved[kSaved - 1] = spread.standard(state[kC]);
    const Real seen[2] = {state[kH], Math::mul_add(saved[kSaved - 1], gain, bias)};
    state[kH] = Plain::Arithmetic::finish(seen);
  }

  /// `known` is what forward saved, and then the unit parameters.
  static ELMAN_CELL Slopes slopes(const Real (&known)[kSaved + kPreactivations - Plain::kSums]) {
    const Real* parameters = known + (kSaved - Plain::kSums);
    typename Plain::Known own;
    ELMAN_EACH
    for (int i = 0; i < Plain::kSaved; ++i) own[i] = known[place_of_own(i)];
    Slopes by;
    ELMAN_EACH
    for (int gate = 0; gate < kGates; ++gate) {
      by.products[gate] = known[kProducts + gate];
      by.gains[gate] = parameters[kProductGains + gate];
    }
    by.scale = known[kScales];
    by.c = by.gain_of_c = by.scale_of_c = Math::constant(0);
    if constexpr (kHasC) {
      by.c = known[kSaved - 1];
      by.gain_of_c = parameters[kGainOfC];
      by.scale_of_c = known[kScales + 1];
      const Real seen = Math::mul_add(by.c, by.gain_of_c, parameters[kBiasOfC]);
      by.plain = Plain::Arithmetic::slopes(own, [&](const Real& /*c*/) { return seen; });
    } else {
      by.plain = Plain::slopes(own);
    }
    return by;
  }

  /// Gives the gradients of the output gate, which is the last, and of c's gain and bias.
  static ELMAN_CELL Moments<Real> from_output(const Slopes& by, const Real& d_h, Real (&d_a)[kGradients]) {
    d_a[kGates - 1] = d_h * by.plain.output;
    d_a[kBiasOfC] = d_h * by.plain.c;
    d_a[kGainOfC] = d_a[kBiasOfC] * by.c;
    return {d_a[kBiasOfC] * by.gain_of_c, d_a[kGainOfC] * by.gain_of_c};
  }

  /// Gives the other sums' gradients and those of W's gains, and takes the state's one step back.
  static ELMAN_CELL Moments<Real> through_gates(const Slopes& by, const Moments<Real>& of_c, Real (&d_state)[kStates],
                                                Real (&d_a)[kGradients]) {
    Real d_sums[Plain::kSums];
    if constexpr (kHasC) {
      const Real d_c = d_state[kC] + of_c.undo(d_a[kBiasOfC] * by.gain_of_c, by.c, by.scale_of_c);
      Plain::Arithmetic::backward_from_c(by.plain, d_c, d_state, d_sums);
      d_sums[kGates - 1] = d_a[kGates - 1];
      d_state[kH] = Math::constant(0);
    } else {
      Plain::Arithmetic::backward(by.plain, d_state, d_sums);
    }
    ELMAN_EACH
    for (int i = 0; i < Plain::kSums; ++i) d_a[i] = d_sums[i];
    Moments<Real> terms{Math::constant(0), Math::constant(0)};
    ELMAN_EACH
    for (int gate = 0; gate < kGates; ++gate) {
      const Real& d_sum = d_sums[Plain::preactivation_of_recurrent(gate)];
      d_a[kProductGains + gate] = d_sum * by.products[gate];
      terms = {Math::mul_add(d_sum, by.gains[gate], terms.plain),
               Math::mul_add(d_a[kProductGains + gate], by.gains[gate], terms.weighted)};
    }
    return terms;
  }

  static ELMAN_CELL void to_products(const Slopes& by, const Moments<Real>& means, Real (&d_a)[kGradients]) {
    ELMAN_EACH
    for (int gate = 0; gate < kGates; ++gate) {
      d_a[kPreactivations + gate] =
          means.undo(d_a[Plain::preactivation_of_recurrent(gate)] * by.gains[gate], by.products[gate], by.scale);
    }
  }

 private:
  /// Where one of the plain cell's saved values lies.
  static ELMAN_CELL int place_of_own(int which) { return which < kProducts ? which : which + kGates + kScaleCount; }
};

}  // namespace elman::cells

#pragma once

#include "core/cells/arithmetic.h"

namespace elman::cells {

/// c = σ(f) c + σ(i) tanh g, and h = σ(o) tanh c, with the gates in PyTorch's order (i, f, g, o).
struct Lstm {
  /// It saves the four gates, and the last c finely. Rounding c by d moves the slope of a saturated tanh c by a share
  /// of 2 d, so c needs absolute precision.
  static constexpr CellDescription kDescription{
      .name = "lstm",
      .model_format = 1,
      .gates = 4,
      .states = "hc",
      .can_project = true,
      .saved = 4,
      .saved_finely = 1,
      .recalls_h = true,
      .fast_kernels = {Kernel::block, Kernel::cluster, Kernel::grid, Kernel::fused_step}};

  template <class Math>
  struct Arithmetic {
    using Real = typename Math::Real;
    static constexpr int kC = 1;

    struct Slopes {
      Real input, forget, candidate, last_c;  ///< The derivatives of c.
      Real output, c;                         ///< The derivatives of h.
      Real h;
    };

    static ELMAN_CELL void forward(const Real (&a)[4], Real (&state)[2], Real (&saved)[5]) {
      Activated<Real> gates[4];
      activate<Math, Curve::sigmoid, Curve::sigmoid, Curve::tanh, Curve::sigmoid>(a, gates);
      const auto& [input, forget, candidate, output] = gates;
      saved[0] = input.saved;
      saved[1] = forget.saved;
      saved[2] = candidate.saved;
      saved[3] = output.saved;
      saved[4] = state[kC];
      state[kC] = Math::mul_add(forget.value, state[kC], input.value * candidate.value);
      state[kH] = output.value;
    }

    /// Forward has left the output gate in h's place.
    static ELMAN_CELL Real finish(const Real (&state)[2]) { return state[kH] * Math::tanh(state[kC]); }

    struct Itself {
      ELMAN_CELL const Real& operator()(const Real& c) const { return c; }
    };

    /// `squashed_from(c)` is what went through the output's tanh, which the LSTM's other forms change.
    template <class Argument = Itself>
    static ELMAN_CELL Slopes slopes(const Real (&saved)[5], const Argument& squashed_from = {}) {
      const auto input = restore<Math, Curve::sigmoid>(saved[0]), forget = restore<Math, Curve::sigmoid>(saved[1]);
      const auto output = restore<Math, Curve::sigmoid>(saved[3]);
      const auto candidate = restore<Math, Curve::tanh>(saved[2]);
      const Real& last_c = saved[4];
      const auto squashed =
          Math::tanh_with_slope(squashed_from(Math::mul_add(forget.value, last_c, input.value * candidate.value)));
      return {.input = candidate.value * input.slope,
              .forget = last_c * forget.slope,
              .candidate = input.value * candidate.slope,
              .last_c = forget.value,
              .output = squashed.value * output.slope,
              .c = output.value * squashed.slope,
              .h = output.value * squashed.value};
    }

    static ELMAN_CELL Real recall_h(const Slopes& slopes) { return slopes.h; }

    static ELMAN_CELL void backward(const Slopes& by, Real (&d_state)[2], Real (&d_a)[4]) {
      d_a[3] = d_state[kH] * by.output;
      backward_from_c(by, Math::mul_add(d_state[kH], by.c, d_state[kC]), d_state, d_a);
    }

    /// All but the output gate, from the new c's whole gradient.
    static ELMAN_CELL void backward_from_c(const Slopes& by, const Real& d_c, Real (&d_state)[2], Real (&d_a)[4]) {
      d_a[0] = d_c * by.input;
      d_a[1] = d_c * by.forget;
      d_a[2] = d_c * by.candidate;
      d_state[kC] = d_c * by.last_c;
    }
  };
};

}  // namespace elman::cells

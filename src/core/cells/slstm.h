#pragma once

#include "core/cells/arithmetic.h"

namespace elman::cells {

/// The sLSTM of Beck et al. (2024), with gates (i, f, z, o): c = σ(f) c + exp(i) tanh z, n = σ(f) n + exp(i), and
/// h = σ(o) c / n. To stay finite, c and n are held divided by exp(m), where m = max(log σ(f) + m, i), or i while n is
/// zero. So in each step either the past or the input leads, with a weight of one, and the other has less.
struct Slstm {
  static constexpr CellDescription kDescription{.name = "slstm",
                                                .model_format = 4,
                                                .gates = 4,
                                                .states = "hcnm",
                                                .saved = 5,
                                                .saved_finely = 2,
                                                .recalls_h = true,
                                                .fast_kernels = {Kernel::block, Kernel::cluster},
                                                .lean = true};

  template <class Math>
  struct Arithmetic {
    using Real = typename Math::Real;
    static constexpr int kC = 1, kN = 2, kM = 3;
    /// What is saved. A long memory's gradient lies in small changes of c / n, so that ratio is saved finely, and at a
    /// size that has absolute precision. n counts up to 2^24, and is shrunk for fp16 to hold it.
    enum : std::uint8_t { kForget, kCandidate, kOutput, kLastN, kRoundoff, kLead, kLastRatio };
    static constexpr float kRatioScale = 16, kNScale = 0x1p-9F;

    struct Slopes {
      Real c, ratio, output;        ///< The derivative of h by c; c / n; and the derivative of h by o.
      Real candidate, last;         ///< The derivatives of c by z and by the last c.
      Real trailing_c, trailing_n;  ///< What the side that does not lead adds to c and n.
      Real forget;                  ///< The derivative of log σ(f). It is negated where the past leads.
      Real h;
    };

    static ELMAN_CELL void forward(const Real (&a)[4], Real (&state)[4], Real (&saved)[7]) {
      Activated<Real> gates[3];
      activate<Math, Curve::sigmoid, Curve::tanh, Curve::sigmoid>(a + 1, gates);
      const auto& [forget, candidate, output] = gates;
      const Real &input = a[0], last_m = state[kM], log_forget = log_sigmoid(a[1], forget);
      const Real lead = (last_m - input) + log_forget, past = past_leads(lead, state[kN]);
      state[kM] = Math::where_negative(past, last_m + log_forget, input);
      // Near m = 100 that sum loses a long memory's decay. The past's weight makes up for it, unless m is absurd.
      const Real roundoff = (last_m - state[kM]) + log_forget, zero = Math::constant(0);
      saved[kRoundoff] = Math::where_negative(Math::magnitude(roundoff) - Math::constant(0x1p-10F), roundoff, zero);
      saved[kLead] = Math::where_negative(past, state[kM] - input, lead);
      saved[kForget] = forget.saved;
      saved[kCandidate] = candidate.saved;
      saved[kOutput] = output.saved;
      saved[kLastRatio] = state[kC] * Math::reciprocal(at_least_one(state[kN])) * Math::constant(kRatioScale);
      saved[kLastN] = state[kN] * Math::constant(kNScale);

      const Weights weights = weigh(past, saved[kLead], saved[kRoundoff]);
      state[kC] = Math::mul_add(weights.past, state[kC], weights.input * candidate.value);
      state[kN] = Math::mul_add(weights.past, state[kN], weights.input);
      state[kH] = output.value * state[kC] * Math::reciprocal(state[kN]);
    }

    static ELMAN_CELL Slopes slopes(const Real (&saved)[7]) {
      const auto forget = restore<Math, Curve::sigmoid>(saved[kForget]);
      const auto output = restore<Math, Curve::sigmoid>(saved[kOutput]);
      const auto candidate = restore<Math, Curve::tanh>(saved[kCandidate]);
      const Real past = past_leads(saved[kLead], saved[kLastN]);
      const Weights weights = weigh(past, saved[kLead], saved[kRoundoff]);
      const Real last_n = saved[kLastN] * Math::constant(1 / kNScale);
      const Real kept_c = weights.past * (saved[kLastRatio] * Math::constant(1 / kRatioScale) * at_least_one(last_n));
      const Real kept_n = weights.past * last_n, added_c = weights.input * candidate.value;
      const Real inverse = Math::reciprocal(kept_n + weights.input), ratio = (kept_c + added_c) * inverse;
      return {.c = output.value * inverse,
              .ratio = ratio,
              .output = ratio * output.slope,
              .candidate = weights.input * candidate.slope,
              .last = weights.past,
              .trailing_c = Math::where_negative(past, added_c, kept_c),
              .trailing_n = Math::where_negative(past, weights.input, kept_n),
              .forget = Math::with_sign_of(forget.complement,
                                           Math::where_negative(past, Math::constant(-1), Math::constant(1))),
              .h = output.value * ratio};
    }

    static ELMAN_CELL Real recall_h(const Slopes& slopes) { return slopes.h; }

    /// Adding to both i and log σ(f) only adds to m. So their gradients sum to m's, and the leader's is what is left.
    static ELMAN_CELL void backward(const Slopes& by, Real (&d_state)[4], Real (&d_a)[4]) {
      const Real through_h = d_state[kH] * by.c;
      const Real d_c = d_state[kC] + through_h, d_n = d_state[kN] - through_h * by.ratio;
      const Real trailing = Math::mul_add(by.trailing_c, d_c, by.trailing_n * d_n), leading = d_state[kM] - trailing;
      const Real past = Math::with_sign_of(Math::constant(1), by.forget);
      d_state[kM] = Math::where_negative(past, leading, trailing);
      d_a[0] = Math::where_negative(past, trailing, leading);
      d_a[1] = d_state[kM] * Math::magnitude(by.forget);
      d_a[2] = d_c * by.candidate;
      d_a[3] = d_state[kH] * by.output;
      d_state[kC] = d_c * by.last;
      d_state[kN] = d_n * by.last;
    }

   private:
    struct Weights {
      Real past, input;
    };

    /// Negative where it does. `lead` is the logarithm of the past's weight over the input's.
    static ELMAN_CELL Real past_leads(const Real& lead, const Real& last_n) {
      const Real zero = Math::constant(0);
      return Math::where_negative(zero - Math::magnitude(last_n), zero - lead, zero);
    }

    /// An empty past may have any weight. Keeping that finite leaves its c and n at zero.
    static ELMAN_CELL Weights weigh(const Real& past, const Real& lead, const Real& roundoff) {
      const Real one = Math::constant(1), most = Math::constant(80);
      const Real exponent = Math::where_negative(past, Math::constant(0) - lead, lead);
      const Real trailing = Math::exp(Math::where_negative(most - exponent, most, exponent));
      return {Math::where_negative(past, one + roundoff, trailing), Math::where_negative(past, trailing, one)};
    }

    static ELMAN_CELL Real at_least_one(const Real& n) {
      const Real one = Math::constant(1);
      return Math::where_negative(n - one, one, n);
    }

    /// min(x, 0) - 2 atanh(s), where s is at most a third and follows from the gate's distance to its nearer end.
    static ELMAN_CELL Real log_sigmoid(const Real& x, const Activated<Real>& gate) {
      const Real distance = Math::where_negative(x, gate.value, gate.complement);
      const Real s = distance * Math::reciprocal(Math::constant(2) - distance), square = s * s;
      const auto term = [&](float power, const Real& higher) {
        return Math::mul_add(higher, square, Math::constant(-2 / power));
      };
      const Real series = term(1, term(3, term(5, term(7, term(9, term(11, Math::constant(-2.0F / 13)))))));
      return Math::mul_add(s, series, Math::where_negative(x, x, Math::constant(0)));
    }
  };
};

}  // namespace elman::cells

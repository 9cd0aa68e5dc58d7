// The cells' arithmetic on one line of units. The time loops do all the loading and storing.

#if defined(ELMAN_CPU_CELLS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ELMAN_CPU_CELLS_INL_H
#undef ELMAN_CPU_CELLS_INL_H
#else
#define ELMAN_CPU_CELLS_INL_H
#endif

#include "cpu/time_loop.h"
#include "cpu/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace elman::cpu::HWY_NAMESPACE {

/// What a cell works on.
///
/// `forward` reads `slots`, takes `h` and `c` from the last step to this one, and fills `saved`. `backward` reads
/// `saved` and fills `slots` with their gradients; `h` and `c` are gradients too, which it takes back a step, less what
/// flows through W. A cell that saves nothing finds its output in saved[0].
struct Units {
  HWY_INLINE Units() {}  // Not implicit, for the same reason as a Line's.
  Line slots[4];
  Line saved[5];
  Line h, c;
};

HWY_INLINE Line sigmoid_slope(const Line& value) { return neg_mul_add(value, value, value); }
HWY_INLINE Line tanh_slope(const Line& value) { return neg_mul_add(value, value, splat(1)); }

struct Tanh {
  static constexpr Cell kCell = Cell::tanh;
  static HWY_INLINE void forward(Units& u) { u.h = tanh(u.slots[0]); }
  static HWY_INLINE void backward(Units& u) {
    u.slots[0] = u.h * tanh_slope(u.saved[0]);
    u.h = zero();
  }
};

struct Relu {
  static constexpr Cell kCell = Cell::relu;
  static HWY_INLINE void forward(Units& u) { u.h = at_least(u.slots[0], zero()); }
  static HWY_INLINE void backward(Units& u) {
    u.slots[0] = where_positive(u.saved[0], u.h);
    u.h = zero();
  }
};

struct Lstm {
  static constexpr Cell kCell = Cell::lstm;

  static HWY_INLINE void forward(Units& u) {
    auto& [input, forget, candidate, output, last_c] = u.saved;
    apply_curves<SigmoidCurve, SigmoidCurve, TanhCurve, SigmoidCurve>(u.slots, u.saved);
    last_c = u.c;
    u.c = mul_add(forget, last_c, input * candidate);
    u.h = output;
  }

  /// The true h. It waits on all of `forward`, so a loop of its own keeps the processor busier.
  static HWY_INLINE Line finish(const Line& h, const Line& c) { return h * tanh(c); }

  static HWY_INLINE void backward(Units& u) {
    const auto& [input, forget, candidate, output, last_c] = u.saved;
    const Line squashed = tanh(mul_add(forget, last_c, input * candidate));
    const Line d_c = mul_add(u.h * output, tanh_slope(squashed), u.c);
    u.slots[0] = d_c * candidate * sigmoid_slope(input);
    u.slots[1] = d_c * last_c * sigmoid_slope(forget);
    u.slots[2] = d_c * input * tanh_slope(candidate);
    u.slots[3] = u.h * squashed * sigmoid_slope(output);
    u.c = d_c * forget;
    u.h = zero();
  }
};

struct Gru {
  static constexpr Cell kCell = Cell::gru;

  static HWY_INLINE void forward(Units& u) {
    auto& [reset, update, candidate, from_state, gap] = u.saved;
    apply_curves<SigmoidCurve, SigmoidCurve>(u.slots, u.saved);
    from_state = u.slots[3];
    candidate = tanh(mul_add(reset, from_state, u.slots[2]));
    gap = u.h - candidate;
    u.h = mul_add(update, gap, candidate);
  }

  static HWY_INLINE void backward(Units& u) {
    const auto& [reset, update, candidate, from_state, gap] = u.saved;
    u.slots[2] = neg_mul_add(update, u.h, u.h) * tanh_slope(candidate);
    u.slots[3] = u.slots[2] * reset;
    u.slots[0] = u.slots[2] * from_state * sigmoid_slope(reset);
    u.slots[1] = u.h * gap * sigmoid_slope(update);
    u.h = u.h * update;
  }
};

}  // namespace elman::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

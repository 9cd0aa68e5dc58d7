#pragma once

// The cells' arithmetic on one unit. The time loops do all loading, storing and masking.

#include <cmath>

#include "formats.cuh"

namespace elman::kernels {

/// A unit's state, or its gradient. Only the LSTM uses `c`.
struct State {
  float h = 0, c = 0;
};

/// The hardware's approximation is as exact as a reduced precision's own rounding.
template <class Format>
ELMAN_DEVICE float squash(float value) {
  if constexpr (Format::kPrecision == Precision::fp32) return tanhf(value);
  return ptx::fast_tanh(value);
}

template <class Format>
ELMAN_DEVICE float sigmoid(float value) {
  if constexpr (Format::kPrecision == Precision::fp32) return 1 / (1 + expf(-value));
  return 0.5F * ptx::fast_tanh(0.5F * value) + 0.5F;
}

/// What every cell policy derives from. A policy adds:
///
/// - `forward(slots, state)`: takes the state one step on, and leaves in `slots` what backward needs of them.
/// - `slopes(slots, memory)`: all of the derivative that does not depend on the gradient, so that a time loop can work
///   it out while it waits. `memory` is memory_of(the state on entry).
/// - `backward(slopes, d, d_slots)`: takes `d` one step back, less what flows through W.
template <Cell kWhich>
struct CellBase {
  static constexpr Cell kCell = kWhich;
  static constexpr int kGates = gate_count(kWhich), kSlots = slot_count(kWhich);
  static constexpr bool kGated = kGates > 1;
  static constexpr bool kHasC = kWhich == Cell::lstm;
  /// Whether h reaches the next step other than through W.
  static constexpr bool kCarriesH = kWhich == Cell::gru;

  static ELMAN_DEVICE float memory_of(State state) { return kHasC ? state.c : state.h; }
  /// The slot that a gate of W feeds.
  static ELMAN_DEVICE int slot_of(int gate) { return kCarriesH && gate == 2 ? 3 : gate; }
};

struct Tanh : CellBase<Cell::tanh> {
  using Slopes = float;

  template <class Format>
  static ELMAN_DEVICE void forward(float (&slots)[1], State& state) {
    state.h = slots[0] = squash<Format>(slots[0]);
  }
  template <class Format>
  static ELMAN_DEVICE Slopes slopes(const float (&slots)[1], float /*memory*/) {
    return 1 - slots[0] * slots[0];
  }
  static ELMAN_DEVICE void backward(Slopes slope, State& d, float (&d_slots)[1]) {
    d_slots[0] = d.h * slope;
    d.h = 0;
  }
};

struct Relu : CellBase<Cell::relu> {
  using Slopes = float;  ///< The output.

  template <class Format>
  static ELMAN_DEVICE void forward(float (&slots)[1], State& state) {
    state.h = slots[0] = slots[0] < 0 ? 0 : slots[0];  // Unlike fmaxf, this lets a NaN through.
  }
  template <class Format>
  static ELMAN_DEVICE Slopes slopes(const float (&slots)[1], float /*memory*/) {
    return slots[0];
  }
  static ELMAN_DEVICE void backward(Slopes output, State& d, float (&d_slots)[1]) {
    d_slots[0] = output <= 0 ? 0 : d.h;
    d.h = 0;
  }
};

/// No activation: the stage of an LSTM that follows its projection.
struct Linear : CellBase<Cell::tanh> {
  struct Slopes {};

  template <class Format>
  static ELMAN_DEVICE void forward(float (&slots)[1], State& state) {
    state.h = slots[0];
  }
  template <class Format>
  static ELMAN_DEVICE Slopes slopes(const float (& /*slots*/)[1], float /*memory*/) {
    return {};
  }
  static ELMAN_DEVICE void backward(Slopes /*slopes*/, State& d, float (&d_slots)[1]) {
    d_slots[0] = d.h;
    d.h = 0;
  }
};

struct Lstm : CellBase<Cell::lstm> {
  /// Of c by the first three slots and by the last c, and of h by the fourth slot and by c.
  struct Slopes {
    float input, forget, candidate, last_c, output, c;
  };

  template <class Format>
  static ELMAN_DEVICE void forward(float (&slots)[4], State& state) {
    auto& [input, forget, candidate, output] = slots;
    input = sigmoid<Format>(input);
    forget = sigmoid<Format>(forget);
    candidate = squash<Format>(candidate);
    output = sigmoid<Format>(output);
    state.c = forget * state.c + input * candidate;
    state.h = output * squash<Format>(state.c);
  }

  template <class Format>
  static ELMAN_DEVICE Slopes slopes(const float (&slots)[4], float last_c) {
    const auto& [input, forget, candidate, output] = slots;
    const float squashed = squash<Format>(forget * last_c + input * candidate);
    return {.input = candidate * (input - input * input),
            .forget = last_c * (forget - forget * forget),
            .candidate = input * (1 - candidate * candidate),
            .last_c = forget,
            .output = squashed * (output - output * output),
            .c = output * (1 - squashed * squashed)};
  }

  static ELMAN_DEVICE void backward(const Slopes& by, State& d, float (&d_slots)[4]) {
    const float d_c = d.c + d.h * by.c;
    d_slots[0] = d_c * by.input;
    d_slots[1] = d_c * by.forget;
    d_slots[2] = d_c * by.candidate;
    d_slots[3] = d.h * by.output;
    d = {.h = 0, .c = d_c * by.last_c};
  }
};

struct Gru : CellBase<Cell::gru> {
  /// Of h by each slot, and by the last h.
  struct Slopes {
    float slots[4], last_h;
  };

  template <class Format>
  static ELMAN_DEVICE void forward(float (&slots)[4], State& state) {
    auto& [reset, update, candidate, from_state] = slots;
    reset = sigmoid<Format>(reset);
    update = sigmoid<Format>(update);
    candidate = squash<Format>(candidate + reset * from_state);
    state.h = candidate + update * (state.h - candidate);
  }

  template <class Format>
  static ELMAN_DEVICE Slopes slopes(const float (&slots)[4], float last_h) {
    const auto& [reset, update, candidate, from_state] = slots;
    const float by_candidate = (1 - update) * (1 - candidate * candidate);
    return {{by_candidate * from_state * (reset - reset * reset), (last_h - candidate) * (update - update * update),
             by_candidate, by_candidate * reset},
            update};
  }

  static ELMAN_DEVICE void backward(const Slopes& by, State& d, float (&d_slots)[4]) {
    ELMAN_UNROLL
    for (int slot = 0; slot < 4; ++slot) d_slots[slot] = d.h * by.slots[slot];
    d.h *= by.last_h;
  }
};

}  // namespace elman::kernels

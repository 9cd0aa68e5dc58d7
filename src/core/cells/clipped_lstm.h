#pragma once

#include "core/cells/lstm.h"

namespace elman::cells {

/// An LSTM whose c is clamped to ±clip after its update. No gradient passes where it was clamped.
struct ClippedLstm {
  static constexpr CellDescription kDescription = [] {
    CellDescription clipped = Lstm::kDescription;
    clipped.form_of = clipped.name;
    clipped.name = "clipped_lstm";
    clipped.model_format = 4;
    clipped.clips = clipped.lean = true;
    return clipped;
  }();

  /// Rounded gates could not tell backward whether c was clamped. So the saved forget gate, which is otherwise never
  /// negative, gets a minus sign there, and the new c is saved in place of the last.
  template <class Math>
  struct Arithmetic : Lstm::Arithmetic<Math> {
    using Unclipped = Lstm::Arithmetic<Math>;
    using Real = typename Math::Real;
    using Slopes = typename Unclipped::Slopes;
    using Unclipped::kC;

    static ELMAN_CELL void forward(const Real (&a)[4], Real (&state)[2], Real (&saved)[5], const Real& clip) {
      Unclipped::forward(a, state, saved);
      const Real room = clip - Math::magnitude(state[kC]);
      state[kC] = Math::where_negative(room, Math::with_sign_of(clip, state[kC]), state[kC]);
      saved[1] = Math::with_sign_of(saved[1], Math::where_negative(room, room, clip));
      saved[4] = Math::where_negative(room, state[kC], saved[4]);
    }

    /// `squashed_from(c)` is what went through the output's tanh.
    template <class Argument = typename Unclipped::Itself>
    static ELMAN_CELL Slopes slopes(const Real (&saved)[5], const Argument& squashed_from = {}) {
      const Real room = Math::with_sign_of(Math::constant(1), saved[1]), zero = Math::constant(0);
      const Real unmarked[5] = {saved[0], Math::magnitude(saved[1]), saved[2], saved[3], saved[4]};
      Slopes by = Unclipped::slopes(
          unmarked, [&](const Real& c) { return squashed_from(Math::where_negative(room, saved[4], c)); });
      by.input = Math::where_negative(room, zero, by.input);
      by.forget = Math::where_negative(room, zero, by.forget);
      by.candidate = Math::where_negative(room, zero, by.candidate);
      by.last_c = Math::where_negative(room, zero, by.last_c);
      return by;
    }
  };
};

}  // namespace elman::cells

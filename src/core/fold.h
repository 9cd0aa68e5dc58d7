#pragma once

// The arguments of the two operations behind parallel time, which docs/parallel-time.md explains.
//
// A recurrence's steps are cut into chunks, which run side by side as the rows of a folded batch: each row's chunks
// are neighbours, in order. Each launch takes all chunks through one leg, which is a fixed number of steps.

#include "core/layer.h"
#include "core/time_record.h"

namespace elman {

struct Fold {
  Timeline timeline;  ///< Of the whole recurrence. Unless it ends the sequence, its steps are whole legs.
  Index chunks = 0, legs = 0, leg_steps = 0;

  ELMAN_HOST_DEVICE Index rows() const { return chunks * timeline.rows; }
  ELMAN_HOST_DEVICE Index chunk_steps() const { return legs * leg_steps; }
  ELMAN_HOST_DEVICE Index chunk_of(Index row) const { return row % chunks; }
  ELMAN_HOST_DEVICE Index unfolded_row(Index row) const { return row / chunks; }
  /// Among the recurrence's steps. It may be past their end.
  ELMAN_HOST_DEVICE Index first_step(Index row, Index leg) const { return (chunk_of(row) * legs + leg) * leg_steps; }
};

/// How far a row of the folded batch has come.
struct ChunkProgress {
  std::int32_t running = 0;      ///< It takes part in the leg at hand.
  std::int32_t ran_through = 0;  ///< The last sweep changed its end, so its successor started from a wrong state.
  std::int32_t repeated_steps = 0;
  float difference = 0;  ///< The largest of any unit at its latest comparison.
};

/// Moves one leg of the running rows between whole sequences and the folded batch.
struct FoldOp {
  /// Rows are whole multiples of 16 bytes, and are aligned so.
  struct Sequence {
    std::byte* whole = nullptr;   ///< [steps, B], with `stride` bytes from row to row.
    std::byte* folded = nullptr;  ///< [leg_steps, rows], dense.
    Index stride = 0, row_bytes = 0;
  };
  static constexpr int kMostSequences = 3 + 3 * kMostStates;

  Fold fold;
  Index leg = 0;
  const ChunkProgress* progress = nullptr;
  bool unfolds = false;  ///< Whether it writes the whole sequences, or else reads them.
  int count = 0;
  Sequence sequences[kMostSequences];

  /// Calls `copy(to, from, bytes)` for each sequence, if the row has anything to move at that step of the leg.
  template <class Copy>
  ELMAN_HOST_DEVICE void move(Index step, Index row, const Copy& copy) const {
    const Index whole_step = fold.first_step(row, leg) + step;
    if (progress[row].running == 0 || whole_step >= fold.timeline.steps) return;
    for (int which = 0; which < count; ++which) {
      const Sequence& each = sequences[which];
      std::byte* whole = each.whole + (whole_step * fold.timeline.rows + fold.unfolded_row(row)) * each.stride;
      std::byte* folded = each.folded + (step * fold.rows() + row) * each.row_bytes;
      copy(unfolds ? whole : folded, unfolds ? folded : whole, each.row_bytes);
    }
  }
};

/// What all rows share, in device memory. Each is zero or one.
struct FoldVerdicts {
  std::int32_t attempted = 0;
  std::int32_t unsettled = 0;   ///< After the last sweep, a chunk still started from a wrong state.
  std::int32_t sequential = 0;  ///< The whole recurrence must run in sequence.
};

/// All that is decided between legs. core/borders.h does it, for both backends.
struct BorderOp {
  enum class Stage : std::uint8_t {
    decide,     ///< Whether to attempt it at all.
    guess,      ///< Starts the first sweep.
    mark,       ///< After a leg of the first sweep: notes each row's state.
    compare,    ///< After a leg of a later sweep: a row stops if it has met its earlier path.
    hand_over,  ///< Starts a later sweep, from the predecessors' ends.
    finish,     ///< Gives out the final state, the verdict and the record.
  };
  static constexpr Index kNoLeg = -1;

  Fold fold;
  Stage stage = Stage::decide;
  Index last_leg = kNoLeg, next_leg = kNoLeg;  ///< The one that has just run, and the one to prepare.
  Pass pass = Pass::forward;
  float error_limit = 0;  ///< The precision's, by relative norm.

  int states = 0;
  Index widths[kMostStates] = {}, real_widths[kMostStates] = {};  ///< With and without padding.
  LayerState whole_state, folded_state;
  LayerState marks;          ///< [legs, rows, width]: the state with which each leg's successor was last started.
  float* first_h = nullptr;  ///< [legs, rows, width], optional: gets the h with which each leg starts.

  ChunkProgress* progress = nullptr;  ///< [rows]
  std::int32_t* lengths = nullptr;    ///< [rows]: for the next leg, as a sequence of leg_steps + 1.
  std::uint8_t* resets = nullptr;     ///< [leg_steps + 1, rows], if the timeline has any.
  FoldVerdicts* verdicts = nullptr;
  std::int32_t* wanted = nullptr;  ///< [launches]: whether any row runs in that launch.
  Index launches = 0, next_launch = 0;

  const std::int32_t* permit = nullptr;  ///< Optional: it is not attempted if this is zero.
  std::int32_t* succeeded = nullptr;     ///< Optional.
  TimeRecord* record = nullptr;          ///< Optional.

  /// Whether the pass takes the steps in their own order.
  ELMAN_HOST_DEVICE bool ascends() const { return (pass == Pass::forward) != fold.timeline.reverse; }
  ELMAN_HOST_DEVICE Index leg_at(Index iteration) const { return ascends() ? iteration : fold.legs - 1 - iteration; }
  /// Past the last iteration there is no leg to prepare.
  void move_on_to(Index iteration) {
    last_leg = next_leg;
    next_leg = iteration < fold.legs ? leg_at(iteration) : kNoLeg;
  }
};

}  // namespace elman

#pragma once

// What a BorderOp does for one row of the folded batch. docs/parallel-time.md gives the reasons for its rules.

#include <cmath>

#include "core/fold.h"

// A kernel's lanes have functions that only a GPU can call.
#ifdef __CUDACC__
#define ELMAN_BY_LANES __device__ __forceinline__
#else
#define ELMAN_BY_LANES inline
#endif

namespace elman {

/// A failure costs up to about two sequential runs, and a success saves half of one. So a failure adds to the runs that
/// are not attempted, and a success takes a quarter of that off, down to a credit of two failures.
inline constexpr std::int32_t kPauseForFailure = 32, kCreditForSuccess = 8, kMostCredit = 64;

/// `Lanes` are the threads that share a row, of which there are `kCount`. Each knows its `own` number, and together
/// they `sum`, find the `most`, and `meet`. Only the first writes what is not its own share of an array.
template <class Lanes>
class BorderWork {
 public:
  ELMAN_BY_LANES BorderWork(const BorderOp& op, Index row) : op_(op), fold_(op.fold), row_(row) {}

  ELMAN_BY_LANES void run() const {
    using Stage = BorderOp::Stage;
    if (op_.stage == Stage::decide) return decide();
    if (op_.stage == Stage::finish) return finish();
    ChunkProgress progress = op_.stage == Stage::guess ? ChunkProgress{} : op_.progress[row_];
    Lanes::meet();
    if (op_.stage == Stage::guess) {
      progress.running = op_.verdicts->attempted;
      if (progress.running != 0) guess();
    } else if (op_.stage == Stage::hand_over) {
      progress.running = take_over() ? 1 : 0;
    } else if (progress.running != 0) {
      end_leg(progress);
    }
    if (op_.next_leg != BorderOp::kNoLeg) prepare_leg(progress.running != 0);
    if (!leads()) return;
    ChunkProgress& kept = op_.progress[row_];
    kept.running = progress.running;
    if (op_.stage == Stage::hand_over) {
      // Successors are reading `ran_through`.
      const bool is_last = op_.next_leg == BorderOp::kNoLeg;
      if (is_last && progress.running != 0) op_.verdicts->unsettled = 1;
      // A difference leaves no trace in the results if the successor runs again, or if there is none.
      if (progress.ran_through != 0 && (!is_last || is_exit())) kept.difference = 0;
      return;
    }
    kept.ran_through = progress.running;
    kept.repeated_steps = progress.repeated_steps;
    kept.difference = progress.difference;
  }

 private:
  static ELMAN_BY_LANES bool leads() { return Lanes::own() == 0; }

  /// From the recurrence's first step to the row's end, which may lie beyond the recurrence's.
  ELMAN_BY_LANES Index remaining_steps() const {
    return fold_.timeline.length(fold_.unfolded_row(row_)) - fold_.timeline.first_step;
  }
  /// The last chunk that has more than padding. If there is none, the first passes the state on.
  ELMAN_BY_LANES Index last_chunk() const {
    return greater(lesser(remaining_steps(), fold_.timeline.steps) - 1, Index{0}) / fold_.chunk_steps();
  }
  ELMAN_BY_LANES bool is_entry() const { return fold_.chunk_of(row_) == (op_.ascends() ? 0 : last_chunk()); }
  ELMAN_BY_LANES bool is_exit() const { return fold_.chunk_of(row_) == (op_.ascends() ? last_chunk() : 0); }

  ELMAN_BY_LANES float* own_state(int which) const { return op_.folded_state.of[which] + row_ * op_.widths[which]; }
  ELMAN_BY_LANES float* whole_state(int which) const {
    return op_.whole_state.of[which] + fold_.unfolded_row(row_) * op_.widths[which];
  }
  ELMAN_BY_LANES float* mark(int which, Index leg, Index row) const {
    return op_.marks.of[which] + (leg * fold_.rows() + row) * op_.widths[which];
  }
  ELMAN_BY_LANES float* end_of(int which, Index row) const { return mark(which, op_.leg_at(fold_.legs - 1), row); }

  ELMAN_BY_LANES void copy(int which, const float* from, float* to) const {
    const Index width = op_.widths[which];
    for (Index unit = Lanes::own(); unit < width; unit += Lanes::kCount) to[unit] = from[unit];
  }

  /// It reads the record only here, once, so that runs which share one cannot leave the rows at odds.
  ELMAN_BY_LANES void decide() const {
    if (row_ != 0) return;
    for (Index launch = Lanes::own(); launch < op_.launches; launch += Lanes::kCount) op_.wanted[launch] = 0;
    if (!leads()) return;
    const bool attempts = (!op_.permit || *op_.permit != 0) && (!op_.record || op_.record->pause <= 0);
    *op_.verdicts = {.attempted = attempts ? 1 : 0};
  }

  static ELMAN_BY_LANES std::uint32_t scramble(std::uint32_t bits) {
    bits = (bits ^ bits >> 16) * 0x9e3779b1U;
    bits = (bits ^ bits >> 15) * 0x85ebca77U;
    return bits ^ bits >> 16;
  }

  /// Far from the neighbouring chunks' in every unit, so that paths meet only if the network has forgotten its start.
  ELMAN_BY_LANES float guess_for(int which, Index unit) const {
    const Index chunk = fold_.chunk_of(row_);
    const std::uint32_t of_unit = scramble(static_cast<std::uint32_t>(unit * kMostStates + which + 1));
    const std::uint32_t of_both = scramble(of_unit + static_cast<std::uint32_t>(chunk));
    const float size = 0.25F + static_cast<float>(of_both >> 8) * 0x1p-25F;
    return (of_unit + chunk) % 2 == 0 ? size : -size;
  }

  ELMAN_BY_LANES void guess() const {
    for (int which = 0; which < op_.states; ++which) {
      float* state = own_state(which);
      if (is_entry()) {
        copy(which, whole_state(which), state);
        continue;
      }
      const Index guessed = op_.pass == Pass::forward ? op_.real_widths[which] : 0;
      for (Index unit = Lanes::own(); unit < op_.widths[which]; unit += Lanes::kCount) {
        state[unit] = unit < guessed ? guess_for(which, unit) : 0;
      }
    }
  }

  /// Whether the row must run again. It then has its predecessor's end.
  ELMAN_BY_LANES bool take_over() const {
    if (is_entry() || fold_.chunk_of(row_) > last_chunk()) return false;
    const Index predecessor = op_.ascends() ? row_ - 1 : row_ + 1;
    if (op_.progress[predecessor].ran_through == 0) return false;
    for (int which = 0; which < op_.states; ++which) copy(which, end_of(which, predecessor), own_state(which));
    return true;
  }

  /// Whether one of the row's states is at its mark. Each unit's difference is measured against its own size or, if
  /// that is greater, the mean size. Going forward the mean counts as at most one, which is the size of the guesses.
  ELMAN_BY_LANES bool agrees(int which, float& largest) const {
    constexpr float kLeastSize = 1e-30F, kTypicalShare = 0.25F, kLargestShare = 2;
    const float *now = own_state(which), *before = mark(which, op_.last_leg, row_);
    const Index width = op_.real_widths[which];
    const auto units = static_cast<float>(width);
    float mean = 0, squares = 0, most = 0;
    for (Index unit = Lanes::own(); unit < width; unit += Lanes::kCount) mean += fabsf(now[unit]) / units;
    mean = greater(Lanes::sum(mean), kLeastSize);
    if (op_.pass == Pass::forward) mean = lesser(mean, 1.0F);
    for (Index unit = Lanes::own(); unit < width; unit += Lanes::kCount) {
      const float difference = fabsf(now[unit] - before[unit]) / greater(mean, fabsf(now[unit]));
      squares += difference * difference;
      most = greater(most, difference);
    }
    const float typical = sqrtf(Lanes::sum(squares) / units);
    most = Lanes::most(most);
    largest = typical >= 0 ? greater(largest, most) : INFINITY;  // A NaN agrees with nothing.
    return typical <= kTypicalShare * op_.error_limit && most <= kLargestShare * op_.error_limit;
  }

  ELMAN_BY_LANES void end_leg(ChunkProgress& progress) const {
    if (op_.stage == BorderOp::Stage::compare) {
      progress.repeated_steps += static_cast<std::int32_t>(lesser(length_in(op_.last_leg), fold_.leg_steps));
      progress.difference = 0;
      bool met = true;
      for (int which = 0; which < op_.states; ++which) met = agrees(which, progress.difference) && met;
      progress.running = met ? 0 : 1;
    }
    if (progress.running == 0) return;
    for (int which = 0; which < op_.states; ++which) copy(which, own_state(which), mark(which, op_.last_leg, row_));
  }

  /// It counts one step past the leg, since a reversed layer looks there for a reset.
  ELMAN_BY_LANES Index length_in(Index leg) const {
    const Index first = fold_.first_step(row_, leg);
    return first < fold_.timeline.steps ? greater(lesser(remaining_steps() - first, fold_.leg_steps + 1), Index{0}) : 0;
  }

  ELMAN_BY_LANES void prepare_leg(bool running) const {
    const Index length = running ? length_in(op_.next_leg) : 0;
    if (leads()) op_.lengths[row_] = static_cast<std::int32_t>(length);
    if (!running) return;
    if (leads()) op_.wanted[op_.next_launch] = 1;
    if (op_.first_h) copy(kH, own_state(kH), op_.first_h + (op_.next_leg * fold_.rows() + row_) * op_.widths[kH]);
    const Timeline& whole = fold_.timeline;
    const Index first = whole.first_step + fold_.first_step(row_, op_.next_leg);
    for (Index step = Lanes::own(); whole.resets && step < length; step += Lanes::kCount) {
      op_.resets[step * fold_.rows() + row_] =
          whole.resets[(first + step) * whole.reset_stride + fold_.unfolded_row(row_)];
    }
  }

  ELMAN_BY_LANES void finish() const {
    const bool attempted = op_.verdicts->attempted != 0, succeeded = attempted && op_.verdicts->unsettled == 0;
    if (succeeded && is_exit()) {
      for (int which = 0; which < op_.states; ++which) copy(which, end_of(which, row_), whole_state(which));
    }
    if (row_ != 0) return;
    if (op_.record) write_record(attempted, succeeded);
    if (!leads()) return;
    op_.verdicts->sequential = succeeded ? 0 : 1;
    if (op_.succeeded) *op_.succeeded = succeeded ? 1 : 0;
  }

  ELMAN_BY_LANES void write_record(bool attempted, bool succeeded) const {
    // Both count in floats, which are exact up to 2^24 and close enough beyond.
    float repeated = 0, legs = 0, largest = 0;
    for (Index row = Lanes::own(); row < fold_.rows(); row += Lanes::kCount) {
      repeated += static_cast<float>(op_.progress[row].repeated_steps);
      largest = greater(largest, op_.progress[row].difference);
    }
    for (Index launch = Lanes::own(); launch < op_.launches; launch += Lanes::kCount) {
      legs += static_cast<float>(op_.wanted[launch]);
    }
    repeated = Lanes::sum(repeated);
    legs = Lanes::sum(legs);
    largest = Lanes::most(largest);
    if (!leads()) return;
    TimeRecord& record = *op_.record;
    const bool failed = attempted && !succeeded;
    const std::int32_t pause = greater(lesser(record.pause, kPauseForFailure), -kMostCredit);
    record = {.outcome = succeeded ? TimeRecord::kParallel
                         : failed  ? TimeRecord::kFellBack
                                   : TimeRecord::kNotTried,
              .chunks = static_cast<std::int32_t>(fold_.chunks),
              .repeated_steps = static_cast<Index>(repeated),
              .chain_steps = static_cast<Index>(legs) * fold_.leg_steps + (succeeded ? 0 : fold_.timeline.steps),
              .largest_difference = largest,
              .pause = succeeded   ? greater(pause - kCreditForSuccess, std::int32_t{-kMostCredit})
                       : failed    ? pause + kPauseForFailure
                       : pause > 0 ? pause - 1
                                   : pause,
              .attempts = record.attempts + (attempted ? 1 : 0),
              .fallbacks = record.fallbacks + (failed ? 1 : 0)};
  }

  const BorderOp& op_;
  const Fold& fold_;
  const Index row_;
};

}  // namespace elman

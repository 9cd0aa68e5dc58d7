#pragma once

// What a thread's items need in both passes of a persistent kernel: their rows' lengths and resets, their state, their
// places in the sequences, and a ring of shared memory through which each step's inputs arrive ahead of their use.
//
// Nothing that runs in every turn branches, so the compiler can weave it in between the products.

#include "recurrent/config.cuh"
#include "recurrent/memo.cuh"

namespace elman::kernels {

/// Resets are looked up for so many turns at once.
inline constexpr int kResetTurns = 32;

/// A turn counts the tile's steps in the order in which the pass takes them. The position moves on to the next turn
/// once this one has accessed memory.
template <class Config>
class ItemBase {
 public:
  /// Before `advance` of the kResetTurns turns from `first` on, which is a multiple of that.
  ELMAN_DEVICE void look_up_resets(int first) {
    const Timeline& timeline = layer_.timeline;
    if (!timeline.resets) return;
    ELMAN_UNROLL
    for (int quad = 0; quad < kQuads; ++quad) {
      // The eight lanes of a row take four turns each. Forward resets the state that it feeds to the next turn.
      // The first bit is lane_unit() / 2, taken from the seat: kept on its own, it costs a register and spills on
      // sm_80.
      const Index length = present(quad) ? timeline.length(row_of(quad)) : 0;
      Word marks = 0;
      ELMAN_NO_UNROLL
      for (int bit = static_cast<int>(static_cast<Word>(seat_.unit) % kGroupUnits / 2); bit < kResetTurns;
           bit += kWarpLanes / kQuadRows) {
        const int turn = first + bit + (Config::kForward ? 1 : 0);
        const Index step = timeline.first_step + step_of(arguments_, tile_, turn);
        if (turn >= 0 && turn < tile_.steps && step < length && timeline.resets_before(step, row_of(quad), length)) {
          marks |= 1U << bit;
        }
      }
      ELMAN_UNROLL
      for (int mask = kQuadRows; mask < kWarpLanes; mask *= 2) marks |= ptx::shuffle_xor(marks, mask);
      marks_[quad] = marks;
    }
  }

 protected:
  using Cell = typename Config::Cell;
  static constexpr int kQuads = Config::kQuads, kGroups = Config::kGroups;
  static constexpr int kGroupBytes = kGroupUnits * Config::kUnitBytes;
  /// The ring of a warp holds [turn][quad][group] runs of so many bytes.
  static constexpr int kRunBytes = kWarpLanes * Config::kRingItemBytes;

  ELMAN_DEVICE ItemBase(const PersistentArguments& arguments, const Tile& tile, const Seat& seat)
      : arguments_(arguments), layer_(arguments.layer), tile_(tile), seat_(seat) {
    const Timeline& timeline = layer_.timeline;
    ELMAN_UNROLL
    for (int quad = 0; quad < kQuads; ++quad) {
      const Index remaining = present(quad) ? timeline.length(row_of(quad)) - timeline.first_step : 0;
      ends_[quad] = pinned(static_cast<int>(greater(lesser(remaining, timeline.steps), Index{0}) * timeline.rows));
    }
    move_to_step(step_of(arguments, tile, 0));
    each_item([&](int quad, int group) {
      keep_[quad][group][0] = keep_[quad][group][1] = 1;
      if (!present(quad)) return;
      const Index at = state_offset(quad, group);
      load_states(layer_.state.h + at, &State::h, states_[quad][group]);
      if (Cell::kHasC) load_states(layer_.state.c + at, &State::c, states_[quad][group]);
      if (layer_.keep) load_floats<Fp32>(layer_.keep + at, keep_[quad][group]);
    });
  }

  ELMAN_DEVICE void store_final_states() const {
    each_item([&](int quad, int group) {
      if (!present(quad)) return;
      store_states(layer_.state.h + state_offset(quad, group), &State::h, states_[quad][group]);
      if (Cell::kHasC) store_states(layer_.state.c + state_offset(quad, group), &State::c, states_[quad][group]);
    });
  }

  /// Calls `visit(quad, group)`.
  template <class Visit>
  static ELMAN_DEVICE void each_item(Visit visit) {
    ELMAN_UNROLL
    for (int item = 0; item < kQuads * kGroups; ++item) visit(item / kGroups, item % kGroups);
  }

  /// Calls `visit()` with the position at each of the steps past the tile's end.
  template <class Visit>
  ELMAN_DEVICE void each_padding_step(Visit visit) {
    ELMAN_NO_UNROLL
    for (int step = tile_.steps; step < layer_.timeline.steps; ++step) {
      move_to_step(step);
      visit();
    }
  }

  ELMAN_DEVICE bool present(int quad) const { return seat_.rows_left > quad * kQuadRows; }
  /// Whether a quad's row has the step so many turns after the position.
  ELMAN_DEVICE bool active(int quad, int turns = 0) const {
    return static_cast<Word>(position_of(quad, turns)) < static_cast<Word>(ends_[quad]);
  }

  ELMAN_DEVICE void apply_reset(int turn, int quad, int group) {
    if (marks_[quad] >> (turn & (kResetTurns - 1)) & 1) states_[quad][group][0] = states_[quad][group][1] = {};
  }

  /// So many bytes into a quad's row, so many turns after the position.
  ELMAN_DEVICE std::byte* at(const Sequence& sequence, int offset, int quad, int turns = 0) const {
    return ptx::index_bytes(sequence.data, position_of(quad, turns), sequence.row_bytes) + static_cast<Word>(offset);
  }
  ELMAN_DEVICE void move_on() { position_ += arguments_.turn_rows; }
  ELMAN_DEVICE int pair_offset() const { return seat_.unit * Config::kUnitBytes; }

  ELMAN_DEVICE std::byte* ring_of(int warp) const {
    return ptx::shared_memory() + arguments_.block.ring_at + warp * Config::kItemWarpBytes;
  }
  static ELMAN_DEVICE int run_offset(int turn, int quad, int group) {
    return (((turn & (Config::kRingDepth - 1)) * kQuads + quad) * kGroups + group) * kRunBytes;
  }
  /// Waits for the oldest of kRingDepth turns' requests.
  static ELMAN_DEVICE void await_oldest_request() { ptx::await_copies<Config::kRingDepth - 1>(); }

  const PersistentArguments& arguments_;
  const LayerArguments& layer_;
  const Tile tile_;
  const Seat seat_;
  State states_[kQuads][kGroups][2];
  float keep_[kQuads][kGroups][2] = {};

 private:
  ELMAN_DEVICE int row_of(int quad) const {
    return tile_.first_row + (tile_.rows - seat_.rows_left) + quad * kQuadRows;
  }
  ELMAN_DEVICE Index state_offset(int quad, int group) const {
    return Index{row_of(quad)} * layer_.hidden + seat_.unit + group * kGroupUnits;
  }
  ELMAN_DEVICE int position_of(int quad, int turns) const {
    return position_ + turns * arguments_.turn_rows + quad * kQuadRows;
  }
  ELMAN_DEVICE void move_to_step(int step) { position_ = step * static_cast<int>(layer_.timeline.rows) + row_of(0); }

  int position_ = 0;       ///< Of the first item's row, among the rows of all steps.
  int ends_[kQuads] = {};  ///< The first position in the padding of each row.
  Word marks_[kQuads] = {};
};

}  // namespace elman::kernels

#pragma once

// What a thread's items need in both passes of a persistent kernel: their rows' lengths and resets, their state, their
// places in the sequences, and a ring of shared memory through which each step's inputs arrive ahead of their use.

#include "recurrent/config.cuh"
#include "recurrent/memo.cuh"

namespace elman::kernels {

/// A thread's place in a sequence, moved on once a turn. The compiler would work a fresh address out in every step,
/// which costs more than the cell. It does not hold the strides, which stay in the kernel's parameter.
class Cursor {
 public:
  ELMAN_DEVICE std::byte* in_quad(const Strided& sequence, int quad) const {
    return at_ + quad * kQuadRows * sequence.row_bytes;
  }
  ELMAN_DEVICE void move_to(std::byte* at) { at_ = at; }
  ELMAN_DEVICE void advance(const Strided& sequence) { at_ += sequence.step_bytes; }

 private:
  std::byte* at_ = nullptr;
};

/// A turn counts the tile's steps in the order in which the pass takes them.
template <class Config>
class ItemBase {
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
      live_steps_[quad] = static_cast<Word>(greater(lesser(remaining, timeline.steps), Index{0}));
    }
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

  /// Calls `visit(quad)`. It leaves out a quad in which the tile has no row, and with it half the work.
  template <class Visit>
  ELMAN_DEVICE void each_quad(Visit visit) const {
    visit(0);
    if constexpr (kQuads > 1) {
      if (tile_.rows > kQuadRows) visit(1);
    }
  }
  template <class Visit>
  ELMAN_DEVICE void each_item(Visit visit) const {
    each_quad([&](int quad) {
      ELMAN_UNROLL
      for (int group = 0; group < kGroups; ++group) visit(quad, group);
    });
  }

  /// After the last turn it lies outside every row.
  ELMAN_DEVICE int step_of(int turn) const {
    return (arguments_.direction > 0 ? 0 : tile_.steps - 1) + turn * arguments_.direction;
  }
  /// Where to start on the steps past the tile's end, so as to go through them in the pass's direction.
  ELMAN_DEVICE int first_padding_step() const {
    return arguments_.direction > 0 ? tile_.steps : static_cast<int>(layer_.timeline.steps) - 1;
  }
  ELMAN_DEVICE bool present(int quad) const { return seat_.rows_left > quad * kQuadRows; }
  ELMAN_DEVICE bool active(int quad, int turn) const { return static_cast<Word>(step_of(turn)) < live_steps_[quad]; }

  /// Starts loading whether the state is zeroed on entering a turn's step, for apply_reset.
  ELMAN_DEVICE void request_resets(int turn) {
    const Timeline& timeline = layer_.timeline;
    if (!timeline.resets) return;
    const Index marked = timeline.first_step + step_of(turn) + (timeline.reverse ? 1 : 0);
    ELMAN_UNROLL
    for (int quad = 0; quad < kQuads; ++quad) {
      const bool markable = active(quad, turn) && (!timeline.reverse || marked < timeline.length(row_of(quad)));
      marks_[quad] = markable ? timeline.resets[marked * timeline.reset_stride + row_of(quad)] : 0;
    }
  }

  ELMAN_DEVICE void apply_reset(int quad, int group) {
    if (marks_[quad] != 0) states_[quad][group][0] = states_[quad][group][1] = {};
  }

  /// Puts a cursor `offset` bytes into the first item's row. An absent sequence stays null.
  ELMAN_DEVICE void place(Cursor& cursor, const Strided& sequence, int step, int offset) const {
    cursor.move_to(sequence.data ? sequence.at(Index{step} * arguments_.direction, row_of(0)) + offset : nullptr);
  }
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
  ELMAN_DEVICE Index row_of(int quad) const {
    return tile_.first_row + (tile_.rows - seat_.rows_left) + quad * kQuadRows;
  }
  ELMAN_DEVICE Index state_offset(int quad, int group) const {
    return row_of(quad) * layer_.hidden + seat_.unit + group * kGroupUnits;
  }

  Word live_steps_[kQuads] = {};
  Word marks_[kQuads] = {};
};

}  // namespace elman::kernels

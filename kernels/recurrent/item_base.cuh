#pragma once

// What a thread's items need in both passes of a persistent kernel: their rows' lengths and resets, their state, and
// a ring of shared memory through which each step's inputs arrive ahead of their use.

#include "recurrent/config.cuh"
#include "recurrent/memo.cuh"

namespace elman::kernels {

/// One step's place in a warp's ring. A lane takes its pieces in the order in which it asked for them, and no other
/// lane touches them, so the ring needs no barrier.
class RingStage {
 public:
  ELMAN_DEVICE explicit RingStage(std::byte* start) : next_(start) {}

  template <class Piece>
  ELMAN_DEVICE void request(const Piece& /*like*/, const std::byte* global) {
    ptx::copy_async<sizeof(Piece)>(claim(sizeof(Piece)), global);
  }
  template <class Piece>
  ELMAN_DEVICE void take(Piece& piece) {
    piece = load<Piece>(claim(sizeof(Piece)));
  }

 private:
  ELMAN_DEVICE std::byte* claim(int bytes) {
    std::byte* mine = next_ + lane_index() * bytes;
    next_ += kWarpLanes * bytes;
    return mine;
  }

  std::byte* next_;
};

/// A turn counts the tile's steps in the order in which the pass takes them.
template <class Config>
class ItemBase {
 protected:
  using Cell = typename Config::Cell;
  static constexpr int kQuads = Config::kQuads, kGroups = Config::kGroups;
  static constexpr int kGroupBytes = kGroupUnits * Config::kUnitBytes;

  ELMAN_DEVICE ItemBase(const PersistentArguments& arguments, const Tile& tile, const Seat& seat, int warp)
      : layer_(arguments.layer),
        tile_(tile),
        first_row_(tile.first_row + seat.row),
        unit_(seat.unit),
        ring_(ptx::shared_memory() + arguments.block.ring_at + warp * Config::kRingDepth * kStageBytes) {
    const Timeline& timeline = layer_.timeline;
    ELMAN_UNROLL
    for (int quad = 0; quad < kQuads; ++quad) {
      remaining_[quad] = -1;
      if (!seat.taken || seat.row + quad * kQuadRows >= tile.rows) continue;
      const Index remaining = timeline.length(first_row_ + quad * kQuadRows) - timeline.first_step;
      remaining_[quad] = static_cast<int>(greater(lesser(remaining, timeline.steps + 1), Index{0}));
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

  /// Calls `visit(quad, group)`. It leaves out a quad in which the tile has no row, and with it half the work.
  template <class Visit>
  ELMAN_DEVICE void each_item(Visit visit) const {
    ELMAN_UNROLL
    for (int quad = 0; quad < kQuads; ++quad) {
      if (quad > 0 && tile_.rows <= quad * kQuadRows) break;
      ELMAN_UNROLL
      for (int group = 0; group < kGroups; ++group) visit(quad, group);
    }
  }

  ELMAN_DEVICE int step_of(int turn) const {
    if (turn >= tile_.steps) return kNoStep;
    return layer_.timeline.reverse == Config::kForward ? tile_.steps - 1 - turn : turn;
  }
  ELMAN_DEVICE bool present(int quad) const { return remaining_[quad] >= 0; }
  ELMAN_DEVICE bool active(int quad, int step) const { return step < remaining_[quad]; }

  /// Starts loading whether the state is zeroed on entering `step`, for `resets`.
  ELMAN_DEVICE void request_resets(int step) {
    const Timeline& timeline = layer_.timeline;
    if (!timeline.resets) return;
    const int marked = step + (timeline.reverse ? 1 : 0);
    ELMAN_UNROLL
    for (int quad = 0; quad < kQuads; ++quad) {
      const Index at = (timeline.first_step + marked) * timeline.reset_stride + first_row_ + quad * kQuadRows;
      marks_[quad] = active(quad, marked) ? timeline.resets[at] : 0;
    }
  }

  ELMAN_DEVICE void apply_reset(int quad, int group) {
    if (marks_[quad] != 0) states_[quad][group][0] = states_[quad][group][1] = {};
  }

  /// The start of an item's row.
  ELMAN_DEVICE std::byte* row_of(const Strided& sequence, int step, int quad) const {
    return sequence.at(0, first_row_) + (step * sequence.step_bytes + quad * kQuadRows * sequence.row_bytes);
  }
  /// An item's pair in a sequence that has `gate` runs of H units before it in each row.
  ELMAN_DEVICE std::byte* pair_of(const Strided& sequence, int step, int quad, int group, int gate = 0) const {
    std::byte* origin = sequence.at(0, first_row_) + unit_ * Config::kUnitBytes;
    const Index gate_bytes = layer_.hidden * Config::kUnitBytes;
    return origin + (step * sequence.step_bytes + quad * kQuadRows * sequence.row_bytes + gate * gate_bytes) +
           group * kGroupBytes;
  }

  ELMAN_DEVICE RingStage stage_of(int turn, int quad, int group) const {
    return RingStage(ring_ + (turn & (Config::kRingDepth - 1)) * kStageBytes + (quad * kGroups + group) * kItemsBytes);
  }
  /// Waits for the oldest of kRingDepth turns' requests.
  static ELMAN_DEVICE void await_oldest_request() { ptx::await_copies<Config::kRingDepth - 1>(); }

  const LayerArguments& layer_;
  const Tile tile_;
  const Index first_row_;
  const int unit_;
  State states_[kQuads][kGroups][2];
  float keep_[kQuads][kGroups][2] = {};

 private:
  static constexpr int kItemsBytes = kWarpLanes * Config::kRingItemBytes, kStageBytes = kQuads * kGroups * kItemsBytes;

  ELMAN_DEVICE Index state_offset(int quad, int group) const {
    return (first_row_ + quad * kQuadRows) * layer_.hidden + unit_ + group * kGroupUnits;
  }

  std::byte* const ring_;
  int remaining_[kQuads];  ///< The row's steps from the operation's first, or -1 if there is no such row.
  Word marks_[kQuads] = {};
};

}  // namespace elman::kernels

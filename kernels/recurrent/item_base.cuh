#pragma once

// What a thread's items need in both passes of a persistent kernel: their rows' lengths and resets, their state, their
// places in the sequences, and a ring of shared memory through which each step's inputs arrive ahead of their use.
//
// Nothing that runs in every iteration branches, so the compiler can weave it in between the products.

#include "recurrent/config.cuh"
#include "recurrent/saved_values.cuh"

namespace elman::kernels {

/// Resets are looked up for so many iterations at once.
inline constexpr int kResetIterations = 32;

/// A pair of neighbouring elements, of which the first has that index. Nothing is read from what is absent.
template <class Format>
ELMAN_DEVICE void load_pair(const Floats& from, Index index, float (&pair)[2]) {
  pair[0] = pair[1] = 0;
  if (!from.data) return;
  if (kElementBytes<Format> == 4 || from.in_fp32) return load_floats<Fp32>(from.data + 4 * index, pair);
  load_floats<Format>(from.data + kElementBytes<Format> * index, pair);
}

template <class Format>
ELMAN_DEVICE void store_pair(const Floats& to, Index index, const float (&pair)[2]) {
  const bool in_fp32 = kElementBytes<Format> == 4 || to.in_fp32;
  ptx::store_global(to.data + 4 * index, pack<Fp32>(pair), to.data && in_fp32);
  if constexpr (kElementBytes<Format> < 4) {
    ptx::store_global(to.data + kElementBytes<Format> * index, pack<Format>(pair), to.data && !in_fp32);
  }
}

/// The position is the step that memory is accessed at. It moves on to the next iteration's as soon as this one has
/// accessed memory, so it is one ahead while the cells run.
template <class Config>
class ItemBase {
 public:
  /// Notes which of the kResetIterations iterations from `first` on reset each row. `first` is a multiple of that
  /// number.
  ELMAN_DEVICE void look_up_resets(int first) {
    const Timeline& timeline = layer_.timeline;
    if (!timeline.resets) return;
    ELMAN_UNROLL
    for (int quad = 0; quad < kQuads; ++quad) {
      // The eight lanes of a row take four iterations each. Forward resets the state that it feeds to the next
      // iteration. The first bit is lane_unit() / 2, taken from the first item: kept on its own, it costs a register
      // and spills on sm_80.
      const Index length = present(quad) ? timeline.length(row_of(quad)) : 0;
      Word marks = 0;
      ELMAN_NO_UNROLL
      for (int bit = static_cast<int>(static_cast<Word>(first_item_.unit) % kBandUnits / 2); bit < kResetIterations;
           bit += kWarpLanes / kQuadRows) {
        const int iteration = first + bit + (Config::kForward ? 1 : 0);
        const Index step = timeline.first_step + step_of(arguments_, tile_, iteration);
        if (iteration >= 0 && iteration < tile_.steps && step < length &&
            timeline.resets_before(step, row_of(quad), length)) {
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
  static constexpr int kQuads = Config::kQuads, kBands = Config::kBands;
  static constexpr int kBandBytes = kBandUnits * Config::kUnitBytes;
  /// The ring of a warp holds [iteration][quad][band] runs of so many bytes.
  static constexpr int kRunBytes = kWarpLanes * Config::kRingItemBytes;

  ELMAN_DEVICE ItemBase(const PersistentArguments& arguments, const Tile& tile, const FirstItem& first_item)
      : arguments_(arguments), layer_(arguments.layer), tile_(tile), first_item_(first_item) {
    const Timeline& timeline = layer_.timeline;
    ELMAN_UNROLL
    for (int quad = 0; quad < kQuads; ++quad) {
      const Index remaining = present(quad) ? timeline.length(row_of(quad)) - timeline.first_step : 0;
      ends_[quad] = in_register(static_cast<int>(greater(lesser(remaining, timeline.steps), Index{0}) * timeline.rows));
    }
    move_to_step(step_of(arguments, tile, 0));
    each_item([&](int quad, int band) {
      keep_[quad][band][0] = keep_[quad][band][1] = 1;
      if (!present(quad)) return;
      ELMAN_UNROLL
      for (int which = 0; which < Cell::kStates; ++which) {
        const Floats& initial = arguments.initial[which];
        float pair[2];
        load_pair<typename Config::Format>(initial, index_in(initial.row_stride, quad, band), pair);
        states_[quad][band][0].of[which] = pair[0];
        states_[quad][band][1].of[which] = pair[1];
      }
      if (Config::kForward && Cell::kRecallsH && layer_.first_h) {
        const float h[2] = {states_[quad][band][0].of[kH], states_[quad][band][1].of[kH]};
        store_floats<Fp32>(layer_.first_h + index_in(layer_.hidden, quad, band), h);
      }
      if (layer_.keep) load_floats<Fp32>(layer_.keep + index_in(layer_.hidden, quad, band), keep_[quad][band]);
    });
  }

  ELMAN_DEVICE void store_final_states() const {
    each_item([&](int quad, int band) {
      if (!present(quad)) return;
      ELMAN_UNROLL
      for (int which = 0; which < Cell::kStates; ++which) {
        const Floats& final = arguments_.final[which];
        const float pair[2] = {states_[quad][band][0].of[which], states_[quad][band][1].of[which]};
        store_pair<typename Config::Format>(final, index_in(final.row_stride, quad, band), pair);
      }
    });
  }

  /// Calls `visit(quad, band)` for each of the thread's items.
  template <class Visit>
  static ELMAN_DEVICE void each_item(Visit visit) {
    ELMAN_UNROLL
    for (int item = 0; item < kQuads * kBands; ++item) visit(item / kBands, item % kBands);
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

  /// Whether the tile has a row for the thread in this quad.
  ELMAN_DEVICE bool present(int quad) const { return first_item_.rows_left > quad * kQuadRows; }
  /// Whether a quad's row has the step so many iterations after the position.
  ELMAN_DEVICE bool active(int quad, int iterations = 0) const {
    return static_cast<Word>(position_of(quad, iterations)) < static_cast<Word>(ends_[quad]);
  }

  ELMAN_DEVICE bool is_reset(int iteration, int quad) const {
    return marks_[quad] >> (iteration & (kResetIterations - 1)) & 1;
  }
  /// Where states are exchanged, `exchange_states` sees to resets instead.
  ELMAN_DEVICE void apply_reset(int iteration, int quad, int band) {
    if (is_reset(iteration, quad) && !layer_.exchanges_states) states_[quad][band][0] = states_[quad][band][1] = {};
  }

  /// An item's pair in one of the tensors of a StepStates, so many iterations after the position. Absent is zero.
  ELMAN_DEVICE void load_step_pair(float* states, int quad, int band, int iterations, float (&pair)[2]) const {
    pair[0] = pair[1] = 0;
    if (states) load_floats<Fp32>(in_step_states(states, quad, band, iterations), pair);
  }
  /// Stores the item's own states from `first` on, likewise.
  ELMAN_DEVICE void store_step_states(const StepStates& to, int first, int quad, int band, int iterations) const {
    ELMAN_UNROLL
    for (int which = first; which < Cell::kStates; ++which) {
      const float pair[2] = {states_[quad][band][0].of[which], states_[quad][band][1].of[which]};
      ptx::store_global(in_step_states(to.of[which], quad, band, iterations), pack<Fp32>(pair),
                        to.of[which] != nullptr);
    }
  }

  /// Where an item is in a matrix that has a row for each of the batch's.
  ELMAN_DEVICE Index index_in(Index row_stride, int quad, int band) const {
    return row_of(quad) * row_stride + first_item_.unit + band * kBandUnits;
  }

  /// Moves the position to the step at which a quad's row takes up `first_h`. Gives false if the row has no such step:
  /// it is all padding, or starts with a reset.
  ELMAN_DEVICE bool move_to_first_step(int quad) {
    const Timeline& timeline = layer_.timeline;
    const Index length = present(quad) ? timeline.length(row_of(quad)) : 0;
    const Index steps = lesser(length - timeline.first_step, timeline.steps), step = timeline.reverse ? steps - 1 : 0;
    move_to_step(static_cast<int>(step));
    return steps > 0 && !timeline.resets_before(timeline.first_step + step, row_of(quad), length);
  }

  /// The address `offset` bytes into a quad's row, so many iterations after the position.
  ELMAN_DEVICE std::byte* at(const Sequence& sequence, int offset, int quad, int iterations = 0) const {
    return ptx::index_bytes(sequence.data, position_of(quad, iterations), sequence.row_bytes) +
           static_cast<Word>(offset);
  }
  ELMAN_DEVICE void move_on() { position_ += arguments_.iteration_rows; }
  ELMAN_DEVICE int pair_offset() const { return first_item_.unit * Config::kUnitBytes; }

  ELMAN_DEVICE std::byte* ring_of(int warp) const {
    return ptx::shared_memory() + arguments_.block.ring_at + warp * Config::kItemWarpBytes;
  }
  static ELMAN_DEVICE int run_offset(int iteration, int quad, int band) {
    return (((iteration & (Config::kRingDepth - 1)) * kQuads + quad) * kBands + band) * kRunBytes;
  }
  /// Waits for the oldest of kRingDepth iterations' requests.
  static ELMAN_DEVICE void await_oldest_request() { ptx::await_copies<Config::kRingDepth - 1>(); }

  const PersistentArguments& arguments_;
  const LayerArguments& layer_;
  const Tile tile_;
  const FirstItem first_item_;
  typename Cell::State states_[kQuads][kBands][2] = {};
  float keep_[kQuads][kBands][2] = {};

 private:
  ELMAN_DEVICE std::byte* in_step_states(float* states, int quad, int band, int iterations) const {
    const std::byte* row = ptx::index_bytes(states, position_of(quad, iterations), 4 * layer_.hidden);
    return ptx::index_bytes(row, first_item_.unit, 4) + 4 * band * kBandUnits;
  }
  ELMAN_DEVICE int row_of(int quad) const {
    return tile_.first_row + (tile_.rows - first_item_.rows_left) + quad * kQuadRows;
  }
  ELMAN_DEVICE int position_of(int quad, int iterations) const {
    return position_ + iterations * arguments_.iteration_rows + quad * kQuadRows;
  }
  ELMAN_DEVICE void move_to_step(int step) { position_ = step * static_cast<int>(layer_.timeline.rows) + row_of(0); }

  int position_ = 0;         ///< The first item's row at the current step, counted among the rows of all steps.
  int ends_[kQuads] = {};    ///< The first position in the padding of each row.
  Word marks_[kQuads] = {};  ///< A bit for each iteration that look_up_resets has covered.
};

}  // namespace elman::kernels

#pragma once

#include "recurrent/item_base.cuh"

namespace elman::kernels {

/// A thread's items going backward; their states are gradients. The time loop in persistent.cuh says when each
/// function is called.
///
/// Each lane fetches its own inputs. A run of the ring has each piece for all lanes, one piece after another.
template <class Config>
class BackwardItems : ItemBase<Config> {
  using Base = ItemBase<Config>;
  using Cell = typename Config::Cell;
  using Format = typename Config::Format;
  using Pair = typename Config::Pair;
  using PairMemo = Memo<Cell, Format, 2>;
  using Base::kGroupBytes, Base::kGroups, Base::kQuads, Base::layer_, Base::seat_, Base::states_;
  static_assert(sizeof(Pair) + PairMemo::kBytes == Config::kRingItemBytes);

 public:
  /// The slots' gradients in a turn.
  struct Outgoing {
    typename Config::Operands operands;
    Pair input_candidate[kQuads][kGroups];  ///< The GRU's slot that does not lead back to W.
  };
  /// What flows back through W in a turn, and the inputs of the turn after.
  struct Incoming {
    typename Config::Sums sums;
    float d_y[kQuads][kGroups][2];
    typename Cell::Slopes slopes[kQuads][kGroups][2];
  };

  ELMAN_DEVICE BackwardItems(const PersistentArguments& arguments, const Tile& tile, const Seat& seat, int warp)
      : Base(arguments, tile, seat), ring_(pinned(this->ring_of(warp) + lane_index() * sizeof(Pair))) {}

  ELMAN_DEVICE void begin(Outgoing& outgoing) {
    const int step = this->step_of(0);
    this->place(d_y_, layer_.input, step, this->pair_offset());
    this->place(memo_, layer_.memo, step, PairMemo::first_offset(seat_.unit));
    this->place(d_slots_, layer_.d_slots, step, this->pair_offset());
    ELMAN_NO_UNROLL
    for (int turn = 0; turn < Config::kRingDepth; ++turn) request_inputs(turn);
    ELMAN_UNROLL
    for (int unit = 0; unit < 2; ++unit) {
      if (Config::kConstantsInShared) store(shared_keep(unit), this->keep_[0][0][unit]);
    }
    Incoming incoming{};
    prepare(-1, incoming);
    advance(-1, incoming, outgoing);
  }

  ELMAN_DEVICE void access_memory(int turn, const Outgoing& outgoing) {
    request_inputs(turn + Config::kRingDepth);
    this->request_resets(turn);
    store_slots(outgoing);
  }

  ELMAN_DEVICE void prepare(int turn, Incoming& incoming) const {
    this->await_oldest_request();
    this->each_item([&](int quad, int group) {
      const std::byte* run = ring_ + this->run_offset(turn + 1, quad, group);
      load_floats<Format>(run, incoming.d_y[quad][group]);
      PairMemo memo;
      each_memo_piece(
          memo, [&]<class Piece>(Piece& piece, int in_ring, int /*in_row*/) { piece = load<Piece>(run + in_ring); });
      ELMAN_UNROLL
      for (int unit = 0; unit < 2; ++unit) incoming.slopes[quad][group][unit] = memo.slopes(unit);
    });
  }

  ELMAN_DEVICE void advance(int turn, const Incoming& incoming, Outgoing& outgoing) {
    this->each_item([&](int quad, int group) {
      State(&d)[2] = states_[quad][group];
      // In padding the operand was zero, and so is the sum.
      ELMAN_UNROLL
      for (int unit = 0; unit < 2; ++unit) {
        const float keep = Config::kConstantsInShared ? load<float>(shared_keep(unit)) : this->keep_[quad][group][unit];
        d[unit].h += keep * incoming.sums[quad][group][0][unit];
      }
      this->apply_reset(quad, group);

      const bool active = this->active(quad, turn + 1);
      float d_slots[2][Cell::kSlots];
      ELMAN_UNROLL
      for (int unit = 0; unit < 2; ++unit) {
        State earlier{d[unit].h + incoming.d_y[quad][group][unit], d[unit].c};
        Cell::backward(incoming.slopes[quad][group][unit], earlier, d_slots[unit]);
        if (active) d[unit] = earlier;
      }
      const auto packed = [&](int slot) {
        const float pair[2] = {d_slots[0][slot], d_slots[1][slot]};
        return active ? pack_operand<Format>(pair) : Pair{};
      };
      if constexpr (Cell::kSlots > Cell::kGates) outgoing.input_candidate[quad][group] = packed(2);
      ELMAN_UNROLL
      for (int gate = 0; gate < Cell::kGates; ++gate)
        outgoing.operands[quad][group][gate] = packed(Cell::slot_of(gate));
    });
  }

  ELMAN_DEVICE void finish(const Outgoing& /*outgoing*/) {
    this->store_final_states();
    this->place(d_slots_, layer_.d_slots, this->first_padding_step(), this->pair_offset());
    ELMAN_NO_UNROLL
    for (int left = static_cast<int>(layer_.timeline.steps) - this->tile_.steps; left > 0; --left) store_slots({});
  }

 private:
  /// Where registers are short, a lane's keep factors lie after the ring.
  ELMAN_DEVICE std::byte* shared_keep(int unit) const {
    return ring_ + Config::kRingDepth * Base::kRunBytes + unit * kWarpLanes * sizeof(Pair);
  }

  /// Calls `visit(piece, its offset from the lane's dy in the ring, its offset from the cursor)`.
  template <class Visit>
  ELMAN_DEVICE void each_memo_piece(PairMemo& memo, Visit visit) const {
    constexpr int kPairBytes = sizeof(Pair);
    int before = kPairBytes;
    PairMemo::each_piece(memo, layer_.hidden, seat_.unit, [&](auto& piece, int in_row) {
      constexpr int kPieceBytes = sizeof(piece);
      visit(piece, kWarpLanes * before + lane_index() * (kPieceBytes - kPairBytes), in_row);
      before += kPieceBytes;
    });
  }

  ELMAN_DEVICE void request_inputs(int turn) {
    this->each_item([&](int quad, int group) {
      if (!this->active(quad, turn)) return;
      std::byte* run = ring_ + this->run_offset(turn, quad, group);
      ptx::copy_async<sizeof(Pair)>(run, d_y_.in_quad(layer_.input, quad) + group * kGroupBytes);
      const std::byte* row = memo_.in_quad(layer_.memo, quad) + PairMemo::first_offset(group * kGroupUnits);
      PairMemo like{};
      each_memo_piece(like, [&]<class Piece>(Piece& /*piece*/, int in_ring, int in_row) {
        ptx::copy_async<sizeof(Piece)>(run + in_ring, row + in_row);
      });
    });
    ptx::commit_copies();
    d_y_.advance(layer_.input);
    memo_.advance(layer_.memo);
  }

  ELMAN_DEVICE void store_slots(const Outgoing& outgoing) {
    const Index slot_bytes = layer_.hidden * Config::kUnitBytes;
    this->each_item([&](int quad, int group) {
      if (!this->present(quad)) return;
      std::byte* first = d_slots_.in_quad(layer_.d_slots, quad) + group * kGroupBytes;
      if (Cell::kSlots > Cell::kGates) ptx::store_global(first + 2 * slot_bytes, outgoing.input_candidate[quad][group]);
      ELMAN_UNROLL
      for (int gate = 0; gate < Cell::kGates; ++gate) {
        ptx::store_global(first + Cell::slot_of(gate) * slot_bytes, outgoing.operands[quad][group][gate]);
      }
    });
    d_slots_.advance(layer_.d_slots);
  }

  std::byte* const ring_;
  Cursor d_y_, memo_, d_slots_;
};

}  // namespace elman::kernels

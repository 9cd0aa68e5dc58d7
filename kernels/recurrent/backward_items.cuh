#pragma once

#include "recurrent/item_base.cuh"

namespace elman::kernels {

/// A thread's items going backward; their states are gradients. The time loop in persistent.cuh says when each
/// function is called.
template <class Config>
class BackwardItems : ItemBase<Config> {
  using Base = ItemBase<Config>;
  using Cell = typename Config::Cell;
  using Format = typename Config::Format;
  using Pair = typename Config::Pair;
  using PairMemo = Memo<Cell, Format, 2>;
  using Base::kGroups, Base::kQuads, Base::layer_, Base::states_, Base::unit_;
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
      : Base(arguments, tile, seat, warp) {}

  ELMAN_DEVICE void begin(Outgoing& outgoing) {
    ELMAN_NO_UNROLL
    for (int turn = 0; turn < Config::kRingDepth; ++turn) request_inputs(turn);
    Incoming incoming{};
    prepare(-1, incoming);
    advance(-1, incoming, outgoing);
  }

  ELMAN_DEVICE void access_memory(int turn, const Outgoing& outgoing) {
    request_inputs(turn + Config::kRingDepth);
    this->request_resets(this->step_of(turn));
    store_slots(this->step_of(turn), outgoing);
  }

  ELMAN_DEVICE void prepare(int turn, Incoming& incoming) const {
    this->await_oldest_request();
    this->each_item([&](int quad, int group) {
      RingStage stage = this->stage_of(turn + 1, quad, group);
      Pair d_y;
      PairMemo memo;
      stage.take(d_y);
      PairMemo::each_piece(memo, 0, 0, [&](auto& piece, int /*offset*/) { stage.take(piece); });
      unpack<Format>(d_y, incoming.d_y[quad][group]);
      ELMAN_UNROLL
      for (int unit = 0; unit < 2; ++unit) incoming.slopes[quad][group][unit] = memo.slopes(unit);
    });
  }

  ELMAN_DEVICE void advance(int turn, const Incoming& incoming, Outgoing& outgoing) {
    const int next_step = this->step_of(turn + 1);
    this->each_item([&](int quad, int group) {
      State(&d)[2] = states_[quad][group];
      // In padding the operand was zero, and so is the sum.
      ELMAN_UNROLL
      for (int unit = 0; unit < 2; ++unit) {
        d[unit].h += this->keep_[quad][group][unit] * incoming.sums[quad][group][0][unit];
      }
      this->apply_reset(quad, group);

      const bool active = this->active(quad, next_step);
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

  ELMAN_DEVICE void finish(const Outgoing& /*outgoing*/) const {
    this->store_final_states();
    ELMAN_NO_UNROLL
    for (int step = this->tile_.steps; step < layer_.timeline.steps; ++step) store_slots(step, {});
  }

 private:
  ELMAN_DEVICE void request_inputs(int turn) const {
    const int step = this->step_of(turn);
    this->each_item([&](int quad, int group) {
      if (!this->active(quad, step)) return;
      RingStage stage = this->stage_of(turn, quad, group);
      stage.request(Pair{}, this->pair_of(layer_.input, step, quad, group));
      const std::byte* row = this->row_of(layer_.memo, step, quad);
      const PairMemo like{};
      PairMemo::each_piece(like, layer_.hidden, unit_ + group * kGroupUnits,
                           [&](const auto& piece, int offset) { stage.request(piece, row + offset); });
    });
    ptx::commit_copies();
  }

  ELMAN_DEVICE void store_slots(int step, const Outgoing& outgoing) const {
    this->each_item([&](int quad, int group) {
      if (!this->present(quad)) return;
      const auto slot_at = [&](int slot) { return this->pair_of(layer_.d_slots, step, quad, group, slot); };
      if (Cell::kSlots > Cell::kGates) store(slot_at(2), outgoing.input_candidate[quad][group]);
      ELMAN_UNROLL
      for (int gate = 0; gate < Cell::kGates; ++gate) {
        store(slot_at(Cell::slot_of(gate)), outgoing.operands[quad][group][gate]);
      }
    });
  }
};

}  // namespace elman::kernels

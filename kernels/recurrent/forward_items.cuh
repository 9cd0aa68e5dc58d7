#pragma once

#include "recurrent/item_base.cuh"

namespace elman::kernels {

/// A thread's items going forward. The time loop in persistent.cuh says when each function is called.
template <class Config>
class ForwardItems : ItemBase<Config> {
  using Base = ItemBase<Config>;
  using Cell = typename Config::Cell;
  using Format = typename Config::Format;
  using Pair = typename Config::Pair;
  using PairMemo = Memo<Cell, Format, 2>;
  using Base::kGroups, Base::kQuads, Base::layer_, Base::states_, Base::unit_;

 public:
  /// The state to feed to W in a turn, and the results of the turn before.
  struct Outgoing {
    typename Config::Operands operands;
    Pair y[kQuads][kGroups];
    PairMemo memo[kQuads][kGroups];
  };
  struct Incoming {
    typename Config::Sums sums;
    float input_candidate[kQuads][kGroups][2];  ///< The GRU's slot that W does not feed.
  };

  ELMAN_DEVICE ForwardItems(const PersistentArguments& arguments, const Tile& tile, const Seat& seat, int warp)
      : Base(arguments, tile, seat, warp) {}

  ELMAN_DEVICE void begin(Outgoing& outgoing) {
    ELMAN_UNROLL
    for (int turn = 0; turn < Config::kRingDepth - 1; ++turn) request_inputs(turn);
    this->request_resets(this->step_of(0));
    ELMAN_UNROLL
    for (int i = 0; i < kGroups * Cell::kSlots; ++i) {
      const int group = i / Cell::kSlots, slot = i % Cell::kSlots;
      load_floats<Fp32>(layer_.bias + slot * layer_.hidden + unit_ + group * kGroupUnits, bias_[group][slot]);
    }
    this->each_item([&](int quad, int group) { enter(0, quad, group, outgoing); });
  }

  ELMAN_DEVICE void access_memory(int turn, const Outgoing& outgoing) {
    request_inputs(turn + Config::kRingDepth - 1);
    this->request_resets(this->step_of(turn + 1));
    if (turn > 0) store_results(this->step_of(turn - 1), outgoing);
    store_fed(this->step_of(turn), outgoing);
  }

  ELMAN_DEVICE void prepare(int turn, Incoming& incoming) const {
    this->await_oldest_request();
    this->each_item([&](int quad, int group) {
      RingStage stage = this->stage_of(turn, quad, group);
      ELMAN_UNROLL
      for (int gate = 0; gate < Cell::kGates; ++gate) {
        Pair packed;
        float term[2];
        stage.take(packed);
        unpack<Format>(packed, term);
        ELMAN_UNROLL
        for (int unit = 0; unit < 2; ++unit) {
          const float biased = term[unit] + bias_[group][gate][unit];
          const bool apart = Cell::slot_of(gate) != gate;
          incoming.sums[quad][group][gate][unit] = apart ? bias_[group][Cell::slot_of(gate)][unit] : biased;
          if (apart) incoming.input_candidate[quad][group][unit] = biased;
        }
      }
    });
  }

  ELMAN_DEVICE void advance(int turn, const Incoming& incoming, Outgoing& outgoing) {
    const int step = this->step_of(turn);
    this->each_item([&](int quad, int group) {
      float slots[2][Cell::kSlots];
      State next[2];
      ELMAN_UNROLL
      for (int unit = 0; unit < 2; ++unit) {
        next[unit] = states_[quad][group][unit];
        if constexpr (Cell::kSlots > Cell::kGates) slots[unit][2] = incoming.input_candidate[quad][group][unit];
        ELMAN_UNROLL
        for (int gate = 0; gate < Cell::kGates; ++gate) {
          slots[unit][Cell::slot_of(gate)] = incoming.sums[quad][group][gate][unit];
        }
      }
      run_cells(slots, next, outgoing.memo[quad][group]);
      const bool active = this->active(quad, step);
      const float outputs[2] = {next[0].h, next[1].h};
      outgoing.y[quad][group] = active ? pack<Format>(outputs) : Pair{};
      ELMAN_UNROLL
      for (int unit = 0; unit < 2; ++unit) {
        if (active) states_[quad][group][unit] = next[unit];
      }
      enter(turn + 1, quad, group, outgoing);
    });
  }

  ELMAN_DEVICE void finish(const Outgoing& outgoing) const {
    if (this->tile_.steps > 0) store_results(this->step_of(this->tile_.steps - 1), outgoing);
    this->store_final_states();
    ELMAN_NO_UNROLL
    for (int step = this->tile_.steps; step < layer_.timeline.steps; ++step) {
      store_results(step, {});
      store_fed(step, {});
    }
  }

 private:
  ELMAN_DEVICE void request_inputs(int turn) const {
    const int step = this->step_of(turn);
    this->each_item([&](int quad, int group) {
      if (!this->active(quad, step)) return;
      RingStage stage = this->stage_of(turn, quad, group);
      ELMAN_UNROLL
      for (int gate = 0; gate < Cell::kGates; ++gate) {
        stage.request(Pair{}, this->pair_of(layer_.input, step, quad, group, gate));
      }
    });
    ptx::commit_copies();
  }

  /// Resets and recurrent dropout act here, once, so that those who read the operand need not know of them.
  ELMAN_DEVICE void enter(int turn, int quad, int group, Outgoing& outgoing) {
    this->apply_reset(quad, group);
    const float kept[2] = {states_[quad][group][0].h * this->keep_[quad][group][0],
                           states_[quad][group][1].h * this->keep_[quad][group][1]};
    outgoing.operands[quad][group][0] = this->active(quad, this->step_of(turn)) ? pack_operand<Format>(kept) : Pair{};
  }

  ELMAN_DEVICE void store_results(int step, const Outgoing& outgoing) const {
    this->each_item([&](int quad, int group) {
      if (this->present(quad)) store(this->pair_of(layer_.y, step, quad, group), outgoing.y[quad][group]);
      if (!Cell::kGated || !layer_.memo.data || !this->active(quad, step)) return;
      std::byte* row = this->row_of(layer_.memo, step, quad);
      PairMemo::each_piece(outgoing.memo[quad][group], layer_.hidden, unit_ + group * kGroupUnits,
                           [&](const auto& piece, int offset) { store(row + offset, piece); });
    });
  }

  ELMAN_DEVICE void store_fed(int step, const Outgoing& outgoing) const {
    this->each_item([&](int quad, int group) {
      if (!layer_.fed.data || !this->present(quad)) return;
      store(this->pair_of(layer_.fed, step, quad, group), outgoing.operands[quad][group][0]);
    });
  }

  float bias_[kGroups][Cell::kSlots][2] = {};
};

}  // namespace elman::kernels

#pragma once

#include "recurrent/input_terms.cuh"

namespace elman::kernels {

/// A thread's items going forward. The time loop in persistent.cuh says when each function is called.
template <class Config>
class ForwardItems : InputTerms<Config> {
  using Base = InputTerms<Config>;
  using Cell = typename Config::Cell;
  using Format = typename Config::Format;
  using Pair = typename Config::Pair;
  using PairMemo = Memo<Cell, Format, 2>;
  using Base::arguments_, Base::kGroupBytes, Base::kGroups, Base::kQuads, Base::layer_, Base::seat_, Base::states_;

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

  using Base::look_up_resets;

  ELMAN_DEVICE ForwardItems(const PersistentArguments& arguments, const Tile& tile, const Seat& seat, int warp)
      : Base(arguments, tile, seat, warp) {}

  ELMAN_DEVICE void begin(Outgoing& outgoing) {
    this->start();
    load_bias();
    look_up_resets(-kResetTurns);
    this->each_item([&](int quad, int group) { enter(0, quad, group, outgoing); });
  }

  ELMAN_DEVICE void access_memory(int turn, const Outgoing& outgoing) {
    this->request(turn);
    store_results(outgoing, turn > 0);
    store_fed(outgoing);
    this->move_on();
  }

  ELMAN_DEVICE void prepare(int turn, Incoming& incoming) const {
    this->read(turn, incoming.sums);
    this->each_item([&](int quad, int group) {
      ELMAN_UNROLL
      for (int gate = 0; gate < Cell::kGates; ++gate) {
        const bool apart = Cell::slot_of(gate) != gate;
        ELMAN_UNROLL
        for (int unit = 0; unit < 2; ++unit) {
          const float biased = incoming.sums[quad][group][gate][unit] + bias(group, gate, unit);
          incoming.sums[quad][group][gate][unit] = apart ? bias(group, Cell::slot_of(gate), unit) : biased;
          if (apart) incoming.input_candidate[quad][group][unit] = biased;
        }
      }
    });
  }

  ELMAN_DEVICE void advance(int turn, const Incoming& incoming, Outgoing& outgoing) {
    this->each_item([&](int quad, int group) {
      float slots[2][Cell::kSlots];
      State next[2];
      ELMAN_UNROLL
      for (int unit = 0; unit < 2; ++unit) {
        next[unit] = states_[quad][group][unit];
        if constexpr (Cell::kSlots > Cell::kGates) slots[unit][2] = incoming.input_candidate[quad][group][unit];
        if constexpr (Config::kUnitSums > Cell::kGates)
          slots[unit][2] += incoming.sums[quad][group][Cell::kGates][unit];
        ELMAN_UNROLL
        for (int gate = 0; gate < Cell::kGates; ++gate) {
          slots[unit][Cell::slot_of(gate)] = incoming.sums[quad][group][gate][unit];
        }
      }
      run_cells(slots, next, outgoing.memo[quad][group]);
      const bool active = this->active(quad, -1);
      const float outputs[2] = {next[0].h, next[1].h};
      outgoing.y[quad][group] = active ? pack<Format>(outputs) : Pair{};
      ELMAN_UNROLL
      for (int unit = 0; unit < 2; ++unit) {
        if (active) states_[quad][group][unit] = next[unit];
      }
      enter(turn + 1, quad, group, outgoing);
    });
  }

  ELMAN_DEVICE void finish(const Outgoing& outgoing) {
    store_results(outgoing, this->tile_.steps > 0);
    this->store_final_states();
    this->each_padding_step([&] {
      store_fed({});
      this->each_item([&](int quad, int group) {
        ptx::store_global(this->at(layer_.y, this->pair_offset(), quad) + group * kGroupBytes, Pair{},
                          this->present(quad));
      });
    });
  }

 private:
  /// Where registers are short, a lane's biases lie after the ring. Its keep
  /// factors follow, as a fifth slot.
  ELMAN_DEVICE std::byte* shared_bias(int slot) const {
    return this->past_ring() + slot / 2 * 16 * kWarpLanes + slot % 2 * 8;
  }

  ELMAN_DEVICE void load_bias() {
    ELMAN_UNROLL
    for (int i = 0; i < kGroups * Cell::kSlots; ++i) {
      const int group = i / Cell::kSlots, slot = i % Cell::kSlots;
      load_floats<Fp32>(layer_.bias + slot * layer_.hidden + seat_.unit + group * kGroupUnits, bias_[group][slot]);
      if constexpr (Config::kConstantsInShared) store_floats<Fp32>(shared_bias(slot), bias_[group][slot]);
    }
    if constexpr (Config::kConstantsInShared) store_floats<Fp32>(shared_bias(Cell::kSlots), this->keep_[0][0]);
  }

  ELMAN_DEVICE float bias(int group, int slot, int unit) const {
    if constexpr (Config::kConstantsInShared) {
      return ptx::as_float(load<Words<4>>(shared_bias(slot & 2)).at[slot % 2 * 2 + unit]);
    } else {
      return bias_[group][slot][unit];
    }
  }

  /// Resets and recurrent dropout act here, once, so that those who read the operand need not know of them.
  ELMAN_DEVICE void enter(int turn, int quad, int group, Outgoing& outgoing) {
    this->apply_reset(turn - 1, quad, group);
    float kept[2] = {this->keep_[quad][group][0], this->keep_[quad][group][1]};
    if constexpr (Config::kConstantsInShared) load_floats<Fp32>(shared_bias(Cell::kSlots), kept);
    ELMAN_UNROLL
    for (int unit = 0; unit < 2; ++unit) kept[unit] *= states_[quad][group][unit].h;
    outgoing.operands[quad][group][0] = this->active(quad) ? pack_operand<Format>(kept) : Pair{};
  }

  /// They belong to the turn before the position.
  ELMAN_DEVICE void store_results(const Outgoing& outgoing, bool exist) {
    this->each_item([&](int quad, int group) {
      const bool wanted = exist && this->present(quad);
      ptx::store_global(this->at(layer_.y, this->pair_offset(), quad, -1) + group * kGroupBytes,
                        outgoing.y[quad][group], wanted);
      PairMemo::each_piece(outgoing.memo[quad][group], layer_.hidden, seat_.unit, [&](const auto& piece, int offset) {
        std::byte* place = this->at(layer_.memo, PairMemo::first_offset(seat_.unit) + offset, quad, -1);
        ptx::store_global(place + PairMemo::first_offset(group * kGroupUnits), piece, wanted && arguments_.records);
      });
    });
  }

  ELMAN_DEVICE void store_fed(const Outgoing& outgoing) {
    this->each_item([&](int quad, int group) {
      ptx::store_global(this->at(layer_.fed, this->pair_offset(), quad) + group * kGroupBytes,
                        outgoing.operands[quad][group][0], arguments_.records && this->present(quad));
    });
  }

  float bias_[kGroups][Cell::kSlots][2] = {};
};

}  // namespace elman::kernels

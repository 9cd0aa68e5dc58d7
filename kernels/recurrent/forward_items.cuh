#pragma once

#include "recurrent/block_norms.cuh"
#include "recurrent/input_terms.cuh"

namespace elman::kernels {

/// A thread's items going forward. The time loop in persistent.cuh says when each function is called.
template <class Config>
class ForwardItems : protected InputTerms<Config> {
 protected:
  using Base = InputTerms<Config>;
  using Cell = typename Config::Cell;
  using Format = typename Config::Format;
  using Pair = typename Config::Pair;
  using Saved = SavedValues<Cell, Format, 2>;
  using Base::arguments_, Base::first_item_, Base::kBandBytes, Base::kBands, Base::kQuads, Base::layer_, Base::states_;
  /// The gates from this one on get W h apart from U x: those that are split or, for a norm's sake, all.
  static constexpr int kFirstApart = Cell::kNormalises ? 0 : Cell::kJoinedGates;

 public:
  /// The state that an iteration feeds to W, and the results of the iteration before, which are yet to be stored.
  struct Outgoing {
    typename Config::Operands operands;
    Pair y[kQuads][kBands];
    Saved saved[kQuads][kBands];
  };
  /// What the cells start from. The team adds its products to `sums`, which therefore go by the gates of W.
  struct Incoming {
    typename Config::Sums sums;
    float split_terms[kQuads][kBands][greater(Cell::kGates - kFirstApart, 1)][2];  ///< U x and its bias, for those.
  };

  using Base::look_up_resets;

  ELMAN_DEVICE ForwardItems(const PersistentArguments& arguments, const Tile& tile, const FirstItem& first_item,
                            int warp)
      : Base(arguments, tile, first_item, warp) {}

  ELMAN_DEVICE void begin(Outgoing& outgoing) {
    load_bias();
    this->start();
    look_up_resets(-kResetIterations);
    this->each_item([&](int quad, int band) { feed(0, quad, band, outgoing); });
    exchange_states(0, outgoing);
  }

  ELMAN_DEVICE void access_memory(int iteration, const Outgoing& outgoing) {
    this->request(iteration);
    store_results(outgoing, iteration > 0);
    store_fed(outgoing);
    this->move_on();
  }

  /// Adds up all that does not wait for W h: the biases and U x.
  ELMAN_DEVICE void prepare(int iteration, Incoming& incoming) const {
    this->read(iteration, incoming.sums);
    this->each_item([&](int quad, int band) {
      ELMAN_UNROLL
      for (int gate = 0; gate < Cell::kGates; ++gate) {
        const bool split = gate >= kFirstApart;
        ELMAN_UNROLL
        for (int unit = 0; unit < 2; ++unit) {
          const float biased = incoming.sums[quad][band][gate][unit] + bias(band, gate, unit);
          incoming.sums[quad][band][gate][unit] = Cell::kNormalises ? 0
                                                  : split ? bias(band, Cell::preactivation_of_recurrent(gate), unit)
                                                          : biased;
          if (split) incoming.split_terms[quad][band][gate - kFirstApart][unit] = biased;
        }
      }
    });
  }

  ELMAN_DEVICE void advance(int iteration, const Incoming& incoming, Outgoing& outgoing) {
    this->each_item([&](int quad, int band) {
      float preactivations[2][Cell::kPreactivations];
      typename Cell::State next[2];
      ELMAN_UNROLL
      for (int unit = 0; unit < 2; ++unit) {
        next[unit] = states_[quad][band][unit];
        gather(incoming, quad, band, unit, preactivations[unit]);
      }
      typename Cell::Saved saved[2];
      if constexpr (Cell::kNormalises) {
        BlockNorms<Config>(arguments_).forward(preactivations, incoming.sums[quad][band], next, saved);
      } else {
        ELMAN_UNROLL
        for (int unit = 0; unit < 2; ++unit)
          Cell::forward(preactivations[unit], next[unit], saved[unit], layer_.cell_clip);
      }
      outgoing.saved[quad][band].set(saved);
      adopt(iteration, quad, band, next, outgoing);
    });
    exchange_states(iteration + 1, outgoing);
  }

  ELMAN_DEVICE void finish(const Outgoing& outgoing) {
    store_results(outgoing, this->tile_.steps > 0);
    this->store_final_states();
    this->each_padding_step([&] {
      store_fed({});
      this->each_item([&](int quad, int band) {
        ptx::store_global(this->at(layer_.y, this->pair_offset(), quad) + band * kBandBytes, Pair{},
                          this->present(quad));
      });
    });
  }

 protected:
  /// Takes on the states that the cells have made. A row that is in its padding keeps its own, and outputs zeros.
  ELMAN_DEVICE void adopt(int iteration, int quad, int band, const typename Cell::State (&next)[2],
                          Outgoing& outgoing) {
    const bool active = this->active(quad, -1);
    const float outputs[2] = {next[0].of[kH], next[1].of[kH]};
    outgoing.y[quad][band] = active ? pack<Format>(outputs) : Pair{};
    ELMAN_UNROLL
    for (int unit = 0; unit < 2; ++unit) {
      if (active) states_[quad][band][unit] = next[unit];
    }
    feed(iteration + 1, quad, band, outgoing);
  }

  /// Before an iteration: gives out the last one's states, and resets rows to given ones. Few runs ask for either, so
  /// this is behind a branch at the end of the time loop.
  ELMAN_DEVICE void exchange_states(int iteration, Outgoing& outgoing) {
    if (!layer_.exchanges_states) return;
    this->each_item([&](int quad, int band) {
      if (this->active(quad, -1)) this->store_step_states(layer_.step_states, kH + 1, quad, band, -1);
      if (!this->is_reset(iteration - 1, quad)) return;
      ELMAN_UNROLL
      for (int which = 0; which < Cell::kStates; ++which) {
        float given[2];
        this->load_step_pair(layer_.reset_states.of[which], quad, band, 0, given);
        states_[quad][band][0].of[which] = given[0];
        states_[quad][band][1].of[which] = given[1];
      }
      feed(iteration, quad, band, outgoing);
    });
  }

  /// Puts a unit's pre-activations in the order that the cell takes them. Those of a cell that normalises lack W h.
  ELMAN_DEVICE void gather(const Incoming& incoming, int quad, int band, int unit,
                           float (&preactivations)[Cell::kPreactivations]) const {
    const auto& sums = incoming.sums[quad][band];
    ELMAN_UNROLL
    for (int gate = kFirstApart; gate < Cell::kGates; ++gate) {
      preactivations[gate] = incoming.split_terms[quad][band][gate - kFirstApart][unit];
      if constexpr (Config::kSplitsInput) preactivations[gate] += sums[gate + Cell::kSplitGates][unit];
    }
    ELMAN_UNROLL
    for (int gate = 0; gate < (Cell::kNormalises ? 0 : Cell::kGates); ++gate)
      preactivations[Cell::preactivation_of_recurrent(gate)] = sums[gate][unit];
    ELMAN_UNROLL
    for (int i = Cell::kNormalises ? Cell::kGates : Cell::kSums; i < Cell::kPreactivations; ++i)
      preactivations[i] = bias(band, i, unit);
  }

  ELMAN_DEVICE void load_keep(int quad, int band, float (&factors)[2]) const {
    factors[0] = this->keep_[quad][band][0];
    factors[1] = this->keep_[quad][band][1];
    if constexpr (Config::kConstantsInShared) load_floats<Fp32>(shared_constant(Cell::kPreactivations), factors);
  }

 private:
  /// Where registers are short, a lane's constants lie in shared memory after the ring, a pair of floats each: the
  /// bias of each pre-activation, and then the keep factors.
  ELMAN_DEVICE std::byte* shared_constant(int which) const {
    return this->past_ring() + which / 2 * 16 * kWarpLanes + which % 2 * 8;
  }

  ELMAN_DEVICE void load_bias() {
    ELMAN_UNROLL
    for (int i = 0; i < kBands * Cell::kPreactivations; ++i) {
      const int band = i / Cell::kPreactivations, which = i % Cell::kPreactivations;
      const auto load_part = [&](const Floats& vector, int part, float(&pair)[2]) {
        load_pair<Format>(vector, part * layer_.hidden + first_item_.unit + band * kBandUnits, pair);
      };
      const Biases& biases = arguments_.biases;
      float(&pair)[2] = bias_[band][which];
      if (which >= Cell::kSums) {
        load_part(biases.unit_parameters, which - Cell::kSums, pair);
      } else if (which >= Cell::kGates) {
        load_part(biases.of_split, which - Cell::kGates, pair);
      } else {
        float addend[2] = {};
        load_part(biases.of_input, which, pair);
        if (which < Cell::kJoinedGates) load_part(biases.of_joined, which, addend);
        pair[0] += addend[0];
        pair[1] += addend[1];
      }
      if constexpr (Config::kConstantsInShared) store_floats<Fp32>(shared_constant(which), bias_[band][which]);
    }
    if constexpr (Config::kConstantsInShared) {
      store_floats<Fp32>(shared_constant(Cell::kPreactivations), this->keep_[0][0]);
    }
  }

  ELMAN_DEVICE float bias(int band, int preactivation, int unit) const {
    if constexpr (Config::kConstantsInShared) {
      return ptx::as_float(load<Words<4>>(shared_constant(preactivation & ~1)).at[preactivation % 2 * 2 + unit]);
    } else {
      return bias_[band][preactivation][unit];
    }
  }

  /// Makes an iteration's operand from the state. Resets and recurrent dropout act here, once, so that those who read
  /// the operand need not know of them.
  ELMAN_DEVICE void feed(int iteration, int quad, int band, Outgoing& outgoing) {
    this->apply_reset(iteration - 1, quad, band);
    float kept[2];
    load_keep(quad, band, kept);
    ELMAN_UNROLL
    for (int unit = 0; unit < 2; ++unit) kept[unit] *= states_[quad][band][unit].of[kH];
    outgoing.operands[quad][band][0] = this->active(quad) ? pack_operand<Format>(kept) : Pair{};
  }

  /// Stores y and the saved values of the iteration before the current one, if there was one.
  ELMAN_DEVICE void store_results(const Outgoing& outgoing, bool exist) {
    this->each_item([&](int quad, int band) {
      const bool wanted = exist && this->present(quad);
      ptx::store_global(this->at(layer_.y, this->pair_offset(), quad, -1) + band * kBandBytes, outgoing.y[quad][band],
                        wanted);
      const int unit = first_item_.unit;
      Saved::each_piece(outgoing.saved[quad][band], layer_.hidden, unit, [&](const auto& piece, int offset) {
        std::byte* place = this->at(layer_.saved, Saved::first_offset(unit) + offset, quad, -1);
        ptx::store_global(place + Saved::distance(piece, band * kBandUnits), piece, wanted && arguments_.writes_tape);
      });
    });
  }

  ELMAN_DEVICE void store_fed(const Outgoing& outgoing) {
    if (Cell::kRecallsH) return;
    this->each_item([&](int quad, int band) {
      ptx::store_global(this->at(layer_.fed, this->pair_offset(), quad) + band * kBandBytes,
                        outgoing.operands[quad][band][0], arguments_.writes_tape && this->present(quad));
    });
  }

  float bias_[kBands][Cell::kPreactivations][2] = {};
};

}  // namespace elman::kernels

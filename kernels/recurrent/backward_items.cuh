#pragma once

#include "recurrent/block_norms.cuh"
#include "recurrent/item_base.cuh"
#include "reduce.cuh"

namespace elman::kernels {

/// A thread's items going backward; their states are gradients. The time loop in persistent.cuh says when each
/// function is called.
///
/// Each lane fetches its own inputs: dy and the saved values. A run of the ring holds dy for all lanes, and then each
/// piece of the saved values for all lanes.
template <class Config>
class BackwardItems : ItemBase<Config> {
  using Base = ItemBase<Config>;
  using Cell = typename Config::Cell;
  using Format = typename Config::Format;
  using Pair = typename Config::Pair;
  using Saved = SavedValues<Cell, Format, 2>;
  using Base::first_item_, Base::kBandBytes, Base::kBands, Base::kQuads, Base::layer_, Base::states_;
  static_assert(sizeof(Pair) + Saved::kBytes == Config::kRingItemBytes);

  /// The pre-activations that W does not feed: U's part of each split gate, and then the unit parameters. Behind a norm
  /// it feeds none, and the gains of U x are left to the engine.
  static constexpr int kWithoutW = Cell::kPreactivations - Cell::kGates;
  static ELMAN_DEVICE int unfed(int which) {
    if (Cell::kNormalises) return which < Cell::kSums ? which : which + Cell::kGates;
    return which + (which < Cell::kSplitGates ? Cell::kJoinedGates : Cell::kGates);
  }
  /// A large batch adds up its biases' gradients here, which spares the products a pass or a column of ones.
  static constexpr bool kSums = kQuads > 1 && !Config::kHalves;

 public:
  /// The pre-activations' gradients in one iteration. Those that W fed are the operand of its product.
  struct Outgoing {
    typename Config::Operands operands;
    Pair unfed[kQuads][kBands][greater(kWithoutW, 1)];
  };
  /// What flows back through W in one iteration, and the inputs of the iteration after.
  struct Incoming {
    typename Config::Sums sums;
    float d_y[kQuads][kBands][2];
    typename Cell::Slopes slopes[kQuads][kBands][2];
  };

  using Base::look_up_resets;

  ELMAN_DEVICE BackwardItems(const PersistentArguments& arguments, const Tile& tile, const FirstItem& first_item,
                             int warp)
      : Base(arguments, tile, first_item), ring_(in_register(this->ring_of(warp) + thread_lane() * sizeof(Pair))) {}

  ELMAN_DEVICE void begin(Outgoing& outgoing) {
    ELMAN_NO_UNROLL
    for (int iteration = 0; iteration < Config::kRingDepth; ++iteration) request_inputs(0, iteration);
    load_constants();
    Incoming incoming{};
    prepare(-1, incoming);
    advance(-1, incoming, outgoing);
  }

  ELMAN_DEVICE void access_memory(int iteration, const Outgoing& outgoing) {
    request_inputs(iteration, Config::kRingDepth);
    store_gradients(outgoing);
    this->move_on();
  }

  /// Works out all of the next iteration that does not wait for the gradient: dy and the cells' slopes. If the cell
  /// recalls h, this also stores the present iteration's `fed`.
  ELMAN_DEVICE void prepare(int iteration, Incoming& incoming) const {
    this->await_oldest_request();
    this->each_item([&](int quad, int band) {
      const std::byte* run = ring_ + this->run_offset(iteration + 1, quad, band);
      load_floats<Format>(run, incoming.d_y[quad][band]);
      Saved saved;
      each_saved_piece(
          saved, [&]<class Piece>(Piece& piece, int in_ring, int /*in_row*/) { piece = load<Piece>(run + in_ring); });
      float h[2];
      ELMAN_UNROLL
      for (int unit = 0; unit < 2; ++unit) {
        incoming.slopes[quad][band][unit] =
            saved.slopes(unit, [&](int which) { return parameter(band, which, unit); }, h[unit]);
      }
      if constexpr (Cell::kRecallsH) {
        // The next iteration's step made the h that this one's was fed. A row's first step gets zero, until `finish`.
        const bool linked = this->active(quad) && this->active(quad, -1) && !this->is_reset(iteration, quad);
        store_fed(quad, band, -1, linked ? as_fed(quad, band, h) : Pair{}, iteration >= 0 && this->present(quad));
      }
    });
  }

  /// Completes this iteration's gradient of h with what came back through W, and takes the next one's cells back.
  ELMAN_DEVICE void advance(int iteration, Incoming& incoming, Outgoing& outgoing) {
    if (layer_.exchanges_states) exchange_states(iteration, incoming);
    this->each_item([&](int quad, int band) {
      typename Cell::State(&d)[2] = states_[quad][band];
      // A row in its padding needs no mask here: its operand was zero, and so is its sum.
      ELMAN_UNROLL
      for (int unit = 0; unit < 2; ++unit) {
        d[unit].of[kH] += keep(quad, band, unit) * incoming.sums[quad][band][0][unit];
      }
      this->apply_reset(iteration, quad, band);

      const bool active = this->active(quad);
      float d_preactivations[2][Cell::kGradients];
      typename Cell::State earlier[2] = {d[0], d[1]};
      ELMAN_UNROLL
      for (int unit = 0; unit < 2; ++unit) {
        earlier[unit].of[kH] += incoming.d_y[quad][band][unit];
        if constexpr (!Cell::kNormalises)
          Cell::backward(incoming.slopes[quad][band][unit], earlier[unit], d_preactivations[unit]);
      }
      if constexpr (Cell::kNormalises) {
        BlockNorms<Config>(this->arguments_).backward(incoming.slopes[quad][band], earlier, d_preactivations);
      }
      if (active) d[0] = earlier[0], d[1] = earlier[1];
      ELMAN_UNROLL
      for (int i = 0; i < (kSums ? 2 * Cell::kGradients : 0); ++i) {
        if (active) totals_[band][i / 2][i % 2] += d_preactivations[i % 2][i / 2];
      }
      const auto packed = [&](int which) {
        const float pair[2] = {d_preactivations[0][which], d_preactivations[1][which]};
        return active ? pack_operand<Format>(pair) : Pair{};
      };
      ELMAN_UNROLL
      for (int i = 0; i < kWithoutW; ++i) outgoing.unfed[quad][band][i] = packed(unfed(i));
      ELMAN_UNROLL
      for (int gate = 0; gate < Cell::kGates; ++gate) {
        outgoing.operands[quad][band][gate] = packed(Cell::gradient_of_product(gate));
      }
    });
  }

  ELMAN_DEVICE void finish(const Outgoing& /*outgoing*/) {
    this->store_final_states();
    if constexpr (kSums) store_totals();
    this->each_padding_step([&] {
      store_gradients({});
      if (Cell::kRecallsH)
        this->each_item([&](int quad, int band) { store_fed(quad, band, 0, {}, this->present(quad)); });
    });
    if constexpr (Cell::kRecallsH) feed_first_steps();
  }

 private:
  /// The four lanes that have the same units add their rows' sums up.
  ELMAN_DEVICE void store_totals() {
    if (!this->arguments_.partial_sums) return;
    float* const row = this->arguments_.partial_sums + Index{ptx::block_x()} * Cell::kGradients * layer_.hidden;
    ELMAN_UNROLL
    for (int i = 0; i < kBands * Cell::kGradients; ++i) {
      const int band = i / Cell::kGradients, which = i % Cell::kGradients;
      const float pair[2] = {warp_sum(totals_[band][which][0], kQuadRows),
                             warp_sum(totals_[band][which][1], kQuadRows)};
      ptx::store_global(row + (which * layer_.hidden + first_item_.unit + band * kBandUnits), pack<Fp32>(pair),
                        lane_row() == 0);
    }
  }

  /// Ends a reset row's gradient at the states that it was given, and adds the gradients of the next iteration's.
  ELMAN_DEVICE void exchange_states(int iteration, Incoming& incoming) {
    this->each_item([&](int quad, int band) {
      typename Cell::State(&d)[2] = states_[quad][band];
      float pair[2];
      if (this->is_reset(iteration, quad)) {
        float(&sums)[2] = incoming.sums[quad][band][0];
        ELMAN_UNROLL
        for (int unit = 0; unit < 2; ++unit) d[unit].of[kH] += keep(quad, band, unit) * sums[unit];
        this->store_step_states(layer_.d_reset_states, kH, quad, band, -1);
        d[0] = d[1] = {};
        sums[0] = sums[1] = 0;
        if constexpr (Cell::kRecallsH) {
          this->load_step_pair(layer_.reset_states.of[kH], quad, band, -1, pair);
          store_fed(quad, band, -1, as_fed(quad, band, pair), true);
        }
      }
      ELMAN_UNROLL
      for (int which = kH + 1; which < Cell::kStates; ++which) {
        this->load_step_pair(this->active(quad) ? layer_.step_states.of[which] : nullptr, quad, band, 0, pair);
        d[0].of[which] += pair[0];
        d[1].of[which] += pair[1];
      }
    });
  }

  ELMAN_DEVICE float keep(int quad, int band, int unit) const {
    return Config::kConstantsInShared ? load<float>(shared_constant(0, unit)) : this->keep_[quad][band][unit];
  }

  ELMAN_DEVICE Pair as_fed(int quad, int band, const float (&h)[2]) const {
    const float kept[2] = {keep(quad, band, 0) * h[0], keep(quad, band, 1) * h[1]};
    return pack_operand<Format>(kept);
  }

  /// Stores at the step that is so many iterations after the position.
  ELMAN_DEVICE void store_fed(int quad, int band, int iterations, const Pair& fed, bool wanted) const {
    ptx::store_global(this->at(layer_.fed, this->pair_offset(), quad, iterations) + band * kBandBytes, fed,
                      wanted && this->arguments_.writes_tape);
  }

  /// No saved values lie before a row's first step, so that one's h comes from the tape.
  ELMAN_DEVICE void feed_first_steps() {
    this->each_item([&](int quad, int band) {
      if (!this->move_to_first_step(quad)) return;
      float h[2];
      load_floats<Fp32>(layer_.first_h + this->index_in(layer_.hidden, quad, band), h);
      store_fed(quad, band, 0, as_fed(quad, band, h), true);
    });
  }

  /// Where registers are short, a lane's constants lie in shared memory after the ring: the keep factors, and then
  /// each unit parameter.
  ELMAN_DEVICE std::byte* shared_constant(int which, int unit) const {
    return ring_ + Config::kRingDepth * Base::kRunBytes + (2 * which + unit) * kWarpLanes * sizeof(Pair);
  }

  ELMAN_DEVICE void load_constants() {
    ELMAN_UNROLL
    for (int band = 0; band < kBands; ++band) {
      ELMAN_UNROLL
      for (int i = 0; i < Cell::kUnitParameters; ++i) {
        load_floats<Fp32>(layer_.bias + (Cell::kSums + i) * layer_.hidden + first_item_.unit + band * kBandUnits,
                          parameters_[band][i]);
      }
    }
    if constexpr (Config::kConstantsInShared) {
      ELMAN_UNROLL
      for (int unit = 0; unit < 2; ++unit) {
        store(shared_constant(0, unit), this->keep_[0][0][unit]);
        ELMAN_UNROLL
        for (int i = 0; i < Cell::kUnitParameters; ++i) store(shared_constant(1 + i, unit), parameters_[0][i][unit]);
      }
    }
  }

  ELMAN_DEVICE float parameter(int band, int which, int unit) const {
    return Config::kConstantsInShared ? load<float>(shared_constant(1 + which, unit)) : parameters_[band][which][unit];
  }

  /// Calls `visit(piece, its offset from the lane's dy in the ring, its offset from the first piece in memory)`.
  template <class Visit>
  ELMAN_DEVICE void each_saved_piece(Saved& saved, Visit visit) const {
    constexpr int kPairBytes = sizeof(Pair);
    int before = kPairBytes;
    Saved::each_piece(saved, layer_.hidden, first_item_.unit, [&](auto& piece, int in_row) {
      constexpr int kPieceBytes = sizeof(piece);
      visit(piece, kWarpLanes * before + thread_lane() * (kPieceBytes - kPairBytes), in_row);
      before += kPieceBytes;
    });
  }

  ELMAN_DEVICE void request_inputs(int iteration, int ahead) {
    this->each_item([&](int quad, int band) {
      const bool wanted = this->active(quad, ahead);
      std::byte* run = ring_ + this->run_offset(iteration + ahead, quad, band);
      ptx::copy_async_if<sizeof(Pair)>(wanted, run,
                                       this->at(layer_.input, this->pair_offset(), quad, ahead) + band * kBandBytes);
      Saved like{};
      each_saved_piece(like, [&]<class Piece>(Piece& piece, int in_ring, int in_row) {
        const std::byte* place = this->at(layer_.saved, Saved::first_offset(first_item_.unit) + in_row, quad, ahead);
        ptx::copy_async_if<sizeof(Piece)>(wanted, run + in_ring, place + Saved::distance(piece, band * kBandUnits));
      });
    });
    ptx::commit_copies();
  }

  ELMAN_DEVICE void store_gradients(const Outgoing& outgoing) {
    this->each_item([&](int quad, int band) {
      std::byte* first = this->at(layer_.d_preactivations, this->pair_offset(), quad);
      const auto store_one = [&](int which, const Pair& pair) {
        std::byte* place = which == 0 ? first : ptx::index_bytes(first, layer_.hidden, which * Config::kUnitBytes);
        ptx::store_global(place + band * kBandBytes, pair, this->present(quad));
      };
      ELMAN_UNROLL
      for (int i = 0; i < kWithoutW; ++i) store_one(unfed(i), outgoing.unfed[quad][band][i]);
      ELMAN_UNROLL
      for (int gate = 0; gate < Cell::kGates; ++gate) {
        store_one(Cell::gradient_of_product(gate), outgoing.operands[quad][band][gate]);
      }
    });
  }

  std::byte* const ring_;
  float totals_[kBands][Cell::kGradients][2] = {};
  float parameters_[kBands][greater(Cell::kUnitParameters, 1)][2] = {};
};

}  // namespace elman::kernels

#pragma once

// `direct` going forward, for cells with several gates. A cell warp has all the gates of four units over the whole
// depth, and a lane runs one unit's cell in one row. It keeps no state and touches no global memory. The item warps do
// that, in their usual layout and off the critical path: they brief it for each step, and take over its outcome.
//
// Sync: two block barriers a step. The briefing is written before the first and read between the two; the outcome is
// written between them and read after the second. Cell warps reach the first when their product has been started, and
// the second when h has been sent.

#include <cstring>
#include <type_traits>

#include "recurrent/cluster_team.cuh"
#include "recurrent/forward_items.cuh"

namespace elman::kernels {

/// All that one unit's step needs besides W h.
template <class Cell>
struct CellBriefing {
  float preactivations[Cell::kPreactivations];
  typename Cell::State state;
  /// The next step is fed `keep` times the new h; or `fed_instead`, if `keep` is negative.
  float keep, fed_instead;
};

template <class Cell>
struct CellOutcome {
  typename Cell::State state;
  typename Cell::Saved saved;
};

/// One unit's and row's briefing and outcome in shared memory. Each piece of 16 bytes has a plane of its own, swizzled
/// so that neither kind of warp meets a bank conflict.
template <class Cell>
class CellMailbox {
 public:
  ELMAN_DEVICE CellMailbox(const PersistentArguments& arguments, int unit_in_block, int row)
      : first_(ptx::shared_memory() + arguments.block.partials_at +
               16 * (kProductRows * unit_in_block + (row ^ (unit_in_block & 2) << 1))),
        plane_bytes_(16 * kProductRows * kBandUnits * arguments.block_bands) {}

  template <class Message>
  ELMAN_DEVICE void put(const Message& message) const {
    Pieces<Message> pieces{};
    std::memcpy(pieces, &message, sizeof(Message));
    ELMAN_UNROLL
    for (int i = 0; i < kPieces<Message>; ++i) store(place<Message>(i), pieces[i]);
  }

  template <class Message>
  ELMAN_DEVICE Message get() const {
    Pieces<Message> pieces;
    ELMAN_UNROLL
    for (int i = 0; i < kPieces<Message>; ++i) pieces[i] = load<Words<4>>(place<Message>(i));
    Message message;
    std::memcpy(&message, pieces, sizeof(Message));
    return message;
  }

 private:
  template <class Message>
  static constexpr int kPieces = (sizeof(Message) + 15) / 16;
  template <class Message>
  using Pieces = Words<4>[kPieces<Message>];
  static_assert(kPieces<CellBriefing<Cell>> == briefing_pieces(Cell::kDescription) &&
                kPieces<CellOutcome<Cell>> == outcome_pieces(Cell::kDescription));

  template <class Message>
  ELMAN_DEVICE std::byte* place(int piece) const {
    return first_ +
           (piece + (std::is_same_v<Message, CellBriefing<Cell>> ? 0 : kPieces<CellBriefing<Cell>>)) * plane_bytes_;
  }

  std::byte* first_;
  int plane_bytes_;
};

/// Items that leave their cells to the cell warps.
template <class Config>
class BriefingItems : public ForwardItems<Config> {
  using Base = ForwardItems<Config>;
  using Cell = typename Config::Cell;

 public:
  using typename Base::Incoming, typename Base::Outgoing;

  ELMAN_DEVICE BriefingItems(const PersistentArguments& arguments, const Tile& tile, const FirstItem& first_item,
                             int warp)
      : Base(arguments, tile, first_item, warp),
        mailboxes_{{arguments, item_unit(arguments, 0, warp), item_row(arguments, warp)},
                   {arguments, item_unit(arguments, 0, warp) + 1, item_row(arguments, warp)}} {}

  ELMAN_DEVICE void prepare(int iteration, Incoming& incoming) const {
    Base::prepare(iteration, incoming);
    const bool reset = this->is_reset(iteration, 0);
    float keep[2], reset_h[2];
    this->load_keep(0, 0, keep);
    this->load_step_pair(reset ? this->layer_.reset_states.of[kH] : nullptr, 0, 0, 0, reset_h);
    ELMAN_UNROLL
    for (int unit = 0; unit < 2; ++unit) {
      CellBriefing<Cell> briefing{};
      this->gather(incoming, 0, 0, unit, briefing.preactivations);
      briefing.state = this->states_[0][0][unit];
      briefing.keep = this->active(0, -1) && this->active(0) && !reset ? keep[unit] : -1;
      briefing.fed_instead = this->active(0) ? keep[unit] * (reset ? reset_h[unit] : briefing.state.of[kH]) : 0;
      mailboxes_[unit].put(briefing);
    }
  }

  ELMAN_DEVICE void advance(int iteration, const Incoming& /*incoming*/, Outgoing& outgoing) {
    typename Cell::State next[2];
    typename Cell::Saved saved[2];
    ELMAN_UNROLL
    for (int unit = 0; unit < 2; ++unit) {
      const auto outcome = mailboxes_[unit].template get<CellOutcome<Cell>>();
      next[unit] = outcome.state;
      ELMAN_UNROLL
      for (int i = 0; i < Cell::kSaved; ++i) saved[unit][i] = outcome.saved[i];
    }
    outgoing.saved[0][0].set(saved);
    this->adopt(iteration, 0, 0, next, outgoing);
    this->exchange_states(iteration + 1, outgoing);
  }

 private:
  const CellMailbox<Cell> mailboxes_[2];
};

/// What item warps have in place of a SplitProduct.
struct ProductOfCellWarps {
  template <class... Anything>
  explicit ELMAN_DEVICE ProductOfCellWarps(const Anything&... /*ignored*/) {}
  static ELMAN_DEVICE int depth_offset(int /*warp*/) { return 0; }
  static ELMAN_DEVICE bool idle() { return true; }
  static ELMAN_DEVICE void begin_tile(const Tile& /*tile*/) {}
  template <class... Anything>
  static ELMAN_DEVICE void multiply(const Anything&... /*ignored*/) {}
  template <class Sums>
  static ELMAN_DEVICE void add_to(Sums& /*sums*/, int /*buffer_offset*/) {}

  static ELMAN_DEVICE void await() {
    ptx::sync_specialised_warps();
    ptx::sync_specialised_warps();
  }
};

/// Lane 8 u + 4 q + r runs the cell of the warp's unit u in row 4 q + r. In the fragment it gives that unit's gates 2 q
/// and 2 q + 1.
template <class Config>
class CellWarp : public ClusterMember {
  using Cell = typename Config::Cell;
  using Format = typename Config::Format;

 public:
  /// `warp` counts only the cell warps.
  ELMAN_DEVICE CellWarp(const PersistentArguments& arguments, int warp)
      : ClusterMember(arguments, warp),
        mailbox_(arguments, warp * kCellWarpUnits + own_unit(), own_row()),
        own_piece_(in_register(operand_row(arguments.block, own_row()) + first_unit() * Config::kUnitBytes)),
        own_operand_(in_register(operand_row(arguments.block, lane_operand_row()) + lane_depth_bytes())) {
    const int hidden = arguments.layer.hidden, spans = arguments.block.depth_spans;
    matrix_.load_from(arguments.block, warp, spans, [&](int /*fragment*/, int odd, int span) {
      const int gate = 2 * second_quad() + odd, row = gate * hidden + first_unit() + own_unit();
      if (gate >= Cell::kGates) return Words<4>{};
      return load<Words<4>>(arguments.matrix + ((row * spans + span) * kSpanBytes + lane_depth_bytes()));
    });
    join();
  }

  ELMAN_DEVICE void run(const Tile& tile) {
    matrix_.begin_tile(tile);
    const bool has_row = own_row() < tile.rows;
    ELMAN_NO_UNROLL
    for (int iteration = 0; iteration < tile.steps;) {
      float products[1][4] = {};
      await_all();
      matrix_.multiply(products, own_operand_ + operand_offset());
      ptx::sync_specialised_warps();
      auto briefing = mailbox_.template get<CellBriefing<Cell>>();
      add_own_gates(products[0], briefing.preactivations);
      CellOutcome<Cell> outcome{briefing.state, {}};
      Cell::forward(briefing.preactivations, outcome.state, outcome.saved, arguments_.layer.cell_clip);
      begin_iteration(++iteration);
      send_to_all(briefing.keep < 0 ? briefing.fed_instead : briefing.keep * outcome.state.of[kH],
                  has_row && iteration < tile.steps);
      mailbox_.put(outcome);
      ptx::sync_specialised_warps();
    }
  }

 private:
  static ELMAN_DEVICE int own_unit() { return thread_lane() >> 3; }
  static ELMAN_DEVICE int own_row() { return thread_lane() & 7; }
  static ELMAN_DEVICE int second_quad() { return thread_lane() >> 2 & 1; }
  ELMAN_DEVICE int first_unit() const { return rank_ * arguments_.block_bands * kBandUnits + warp_ * kCellWarpUnits; }

  /// A lane's products are two gates of both quads, so it trades with the lane that has the unit's other two.
  static ELMAN_DEVICE void add_own_gates(const float (&products)[4], float (&preactivations)[Cell::kPreactivations]) {
    ELMAN_UNROLL
    for (int odd = 0; odd < 2; ++odd) {
      const float of_first = products[2 * odd], of_second = products[2 * odd + 1];
      const float got = ptx::shuffle_xor(second_quad() ? of_first : of_second, 4);
      preactivations[Cell::preactivation_of_recurrent(odd)] += second_quad() ? got : of_first;
      if (2 + odd < Cell::kGates)
        preactivations[Cell::preactivation_of_recurrent(2 + odd)] += second_quad() ? of_second : got;
    }
  }

  /// A row's four lanes each get all four units, and share out the peers.
  ELMAN_DEVICE void send_to_all(float fed, bool wanted) const {
    float of_units[kCellWarpUnits];
    ELMAN_UNROLL
    for (int unit = 0; unit < kCellWarpUnits; ++unit) of_units[unit] = ptx::shuffle(fed, 8 * unit + own_row());
    const auto piece = pack_operand<Format>(of_units);
    ELMAN_UNROLL
    for (int first = 0; first < kLargestCluster; first += kCellWarpUnits) {
      const int peer = first + own_unit();
      if (wanted && peer < arguments_.team_blocks) send_to(peer, own_piece_ + operand_offset(), piece);
    }
  }

  const CellMailbox<Cell> mailbox_;
  const std::byte* const own_piece_;
  const std::byte* const own_operand_;
  ResidentMatrix<Config> matrix_;
};

}  // namespace elman::kernels

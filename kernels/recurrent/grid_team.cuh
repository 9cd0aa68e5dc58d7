#pragma once

#include "recurrent/split_product.cuh"

namespace elman::kernels {

/// The blocks along x share W and hand the operand over through L2, straight into each other's fragments. Each team,
/// along y, has its own ring of buffers and its own counter.
///
/// Sync:  the operand is its own flag. A buffer holds ptx::kUnwritten until its words are stored, and a warp loads
///        again until it has none of those, which takes half as long as a fence, a flag and then the loads. Besides
///        that wait, a step has two block barriers.
///
///        A thread blanks its words again kBlankingLag turns after they were read. Every kRoundTurns turns a block
///        releases on the counter, and half a round later acquires what all blocks released. That puts each read
///        before its blank, and each blank before the reads of the next time round. No block is more than a turn ahead
///        of another, so the count is complete by then.
/// Needs: a cooperative launch, and counters and buffers that start as ptx::kUnwritten.
template <class Config>
class GridTeam {
  static constexpr Word kRoundTurns = 4, kBlankingLag = 7;
  static_assert(kBlankingLag >= 2 * kRoundTurns - 1 && kGridBuffers - kBlankingLag > 2 * kRoundTurns);

 public:
  ELMAN_DEVICE GridTeam(const PersistentArguments& arguments, int warp)
      : arguments_(arguments),
        product_(arguments, ptx::block_x(), warp),
        own_pair_(pinned(row_offset(item_row(arguments, warp)) +
                         item_unit(arguments, ptx::block_x(), warp) * Config::kUnitBytes)) {}

  static ELMAN_DEVICE int index() { return ptx::block_y(); }

  ELMAN_DEVICE Seat take_up(const Tile& tile) {
    const int warp = uniform(thread_warp());
    own_operand_ = pinned(row_offset(lesser(lane_operand_row(), tile.rows - 1)) + product_.depth_offset(warp));
    product_.take_up(tile);
    return seat_of_warp(arguments_, tile, ptx::block_x(), warp);
  }

  ELMAN_DEVICE void begin_turn(int /*turn*/) { ++turn_; }

  /// Only a team's last tile can be short, so a row that it lacks needs no blanking.
  ELMAN_DEVICE void publish(const Tile& /*tile*/, const Seat& seat, const typename Config::Operands& operands) const {
    if (seat.rows_left > 0) {
      ELMAN_UNROLL
      for (int gate = 0; gate < Config::kOperandGates; ++gate) {
        typename Config::Pair pair = operands[0][0][gate];
        // This turns one NaN into another.
        ELMAN_UNROLL
        for (Word& word : pair.at) word = lesser(word, ptx::kUnwritten - 1);
        ptx::store_relaxed(own_place(turn_, gate), pair);
      }
    }
    ptx::sync_block();
    if (seat.rows_left > 0) blank();
    // The last warp is the least likely to have items.
    if (ptx::thread_index() == ptx::block_threads() - 1) {
      if (turn_ % kRoundTurns == 0) ptx::increment_release(counter());
      if (turn_ % kRoundTurns == kRoundTurns / 2) {
        ptx::await_count(counter(), ptx::kUnwritten + turn_ / kRoundTurns * arguments_.team_blocks);
      }
    }
    ptx::sync_warp();
  }

  ELMAN_DEVICE void multiply(const Tile& tile, int turn) const {
    if (product_.idle()) return;
    const auto to_next = [&](int rows_left) {
      return greater(lesser(rows_left + kProductRows - 1 - lane_operand_row(), kProductRows), 0) *
             arguments_.block.operand_pitch;
    };
    // Loading the operand is what waits for it.
    product_.multiply(tile, turn, in_exchange(turn_, own_operand_), 0, [] {}, to_next);
  }

  static ELMAN_DEVICE void await_products(const Seat& /*seat*/) { ptx::sync_block(); }
  ELMAN_DEVICE void add_products(typename Config::Sums& sums) const { product_.add_to(sums, 0); }

  static ELMAN_DEVICE void leave() {}

 private:
  ELMAN_DEVICE void blank() const {
    typename Config::Pair unwritten;
    ELMAN_UNROLL
    for (Word& word : unwritten.at) word = ptx::kUnwritten;
    ELMAN_UNROLL
    for (int gate = 0; gate < Config::kOperandGates; ++gate)
      ptx::store_relaxed(own_place(turn_ - kBlankingLag, gate), unwritten);
  }

  ELMAN_DEVICE Word* counter() const {
    return static_cast<Word*>(static_cast<void*>(arguments_.counters + index() * kCounterBytes));
  }

  /// In the team's first buffer.
  ELMAN_DEVICE int row_offset(int row) const {
    return kGridBuffers * index() * arguments_.block.operand_bytes + row * arguments_.block.operand_pitch;
  }
  ELMAN_DEVICE std::byte* in_exchange(Word turn, int offset) const {
    return arguments_.exchange + (offset + turn % kGridBuffers * arguments_.block.operand_bytes);
  }
  ELMAN_DEVICE std::byte* own_place(Word turn, int gate) const {
    return in_exchange(turn, own_pair_ + gate * arguments_.layer.hidden * Config::kUnitBytes);
  }

  const PersistentArguments& arguments_;
  Word turn_ = 0;  ///< From one, and it runs on from one tile to the next.
  SplitProduct<Config> product_;
  const int own_pair_;
  int own_operand_ = 0;  ///< Rows that the tile lacks repeat its last, so that they cost no traffic.
};

}  // namespace elman::kernels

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
///        A thread blanks its words again kBlankingLag iterations after they were read. Every kRoundIterations
///        iterations a block releases on the counter, and half a round later acquires what all blocks released. That
///        puts each read before its blank, and each blank before the reads of the next time round. No block is more
///        than an iteration ahead of another, so the count is complete by then.
///
///        In `mirrored` a team has several such rings. Every block stores to and blanks all, and polls one.
/// Needs: a cooperative launch, and counters and buffers that start as ptx::kUnwritten.
template <class Config>
class GridTeam {
  static constexpr Word kRoundIterations = 4, kBlankingLag = 7;
  static_assert(kBlankingLag >= 2 * kRoundIterations - 1 && kGridBuffers - kBlankingLag > 2 * kRoundIterations);

 public:
  ELMAN_DEVICE GridTeam(const PersistentArguments& arguments, int warp)
      : arguments_(arguments),
        product_(arguments, ptx::block_x(), warp),
        own_pair_(in_register(row_offset(item_row(arguments, warp)) +
                              item_unit(arguments, ptx::block_x(), warp) * Config::kUnitBytes)) {}

  ELMAN_DEVICE int index() const { return ptx::block_y() % arguments_.bundle_rows; }

  ELMAN_DEVICE FirstItem begin_tile(const Tile& tile) {
    const int warp = uniform(thread_warp());
    const int own_copy = ptx::block_x() * arguments_.copies / arguments_.team_blocks;
    own_operand_ = in_register(own_copy * copy_bytes() + row_offset(lesser(lane_operand_row(), tile.rows - 1)) +
                               product_.depth_offset(warp));
    product_.begin_tile(tile);
    return first_item_of(arguments_, tile, ptx::block_x(), warp);
  }

  ELMAN_DEVICE void begin_iteration(int /*iteration*/) { ++iteration_; }

  /// Stores the block's part of the operand, and blanks an old one. Rows that the tile lacks need no blanking, since
  /// only a team's last tile can be short.
  ELMAN_DEVICE void publish(const Tile& /*tile*/, const FirstItem& first_item,
                            const typename Config::Operands& operands) const {
    if (first_item.rows_left > 0) {
      store_own(iteration_, [&](int gate) {
        typename Config::Pair pair = operands[0][0][gate];
        // Clamp below the unwritten mark, so that a NaN result is never taken for a word that has not arrived.
        ELMAN_UNROLL
        for (Word& word : pair.at) word = lesser(word, ptx::kUnwritten - 1);
        return pair;
      });
    }
    ptx::sync_block();
    if (first_item.rows_left > 0) blank();
    // The last warp keeps the count, since it is the least likely to have items to run.
    if (ptx::thread_index() == ptx::block_threads() - 1) {
      if (iteration_ % kRoundIterations == 0) ptx::increment_release(counter());
      if (iteration_ % kRoundIterations == kRoundIterations / 2) {
        ptx::await_count(counter(), ptx::kUnwritten + iteration_ / kRoundIterations * arguments_.team_blocks);
      }
    }
    ptx::sync_warp();
  }

  ELMAN_DEVICE void multiply(const Tile& tile, int iteration) const {
    if (product_.idle()) return;
    const auto to_next = [&](int rows_left) {
      return greater(lesser(rows_left + kProductRows - 1 - lane_operand_row(), kProductRows), 0) *
             arguments_.block.operand_pitch;
    };
    // Loading the operand is what waits for it.
    product_.multiply(tile, iteration, in_exchange(iteration_, own_operand_), 0, [] {}, to_next);
  }

  static ELMAN_DEVICE void await_products(const FirstItem& /*first_item*/) { ptx::sync_block(); }
  ELMAN_DEVICE void add_products(typename Config::Sums& sums) const { product_.add_to(sums, 0); }

  static ELMAN_DEVICE void leave() {}

 private:
  ELMAN_DEVICE void blank() const {
    typename Config::Pair unwritten;
    ELMAN_UNROLL
    for (Word& word : unwritten.at) word = ptx::kUnwritten;
    store_own(iteration_ - kBlankingLag, [&](int /*gate*/) { return unwritten; });
  }

  /// Stores `pair_of(gate)` at the thread's places in an iteration's buffer, in every copy.
  template <class PairOf>
  ELMAN_DEVICE void store_own(Word iteration, PairOf pair_of) const {
    const auto store_copy = [&](int first) {
      ELMAN_UNROLL
      for (int gate = 0; gate < Config::kOperandGates; ++gate) {
        ptx::store_relaxed(in_exchange(iteration, first + gate * arguments_.team_units * Config::kUnitBytes),
                           pair_of(gate));
      }
    };
    store_copy(own_pair_);
    ELMAN_NO_UNROLL
    for (int copy = 1; copy < arguments_.copies; ++copy) store_copy(own_pair_ + copy * copy_bytes());
  }

  ELMAN_DEVICE Word* counter() const {
    return static_cast<Word*>(static_cast<void*>(arguments_.counters + ptx::block_y() * kCounterBytes));
  }

  ELMAN_DEVICE int copy_bytes() const { return kGridBuffers * arguments_.block.operand_bytes; }
  /// Where a row starts in the team's first buffer.
  ELMAN_DEVICE int row_offset(int row) const {
    return ptx::block_y() * arguments_.copies * copy_bytes() + row * arguments_.block.operand_pitch;
  }
  ELMAN_DEVICE std::byte* in_exchange(Word iteration, int offset) const {
    return arguments_.exchange + (offset + iteration % kGridBuffers * arguments_.block.operand_bytes);
  }

  const PersistentArguments& arguments_;
  Word iteration_ = 0;  ///< It counts from one, and runs on from one tile to the next.
  SplitProduct<Config> product_;
  const int own_pair_;
  int own_operand_ = 0;  ///< Rows that the tile lacks repeat its last, so that they cost no traffic.
};

}  // namespace elman::kernels

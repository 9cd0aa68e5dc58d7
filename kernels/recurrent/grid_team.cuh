#pragma once

#include "recurrent/split_product.cuh"

namespace elman::kernels {

/// The blocks along x share W and hand the operand over through L2, straight into each other's fragments. Each team,
/// along y, has its own counter and buffers.
///
/// Sync:  one release, one wait on the counter, and two block barriers a step. A block counts itself in for turn t + 1
///        only after it has read all of turn t, so two buffers are enough; and only after the counter was complete
///        for turn t, so one counter is.
/// Needs: a cooperative launch, and counters that start at zero.
template <class Config>
class GridTeam {
 public:
  ELMAN_DEVICE GridTeam(const PersistentArguments& arguments, int warp)
      : arguments_(arguments), warp_(warp), product_(arguments, ptx::block_x(), warp) {}

  static ELMAN_DEVICE int index() { return ptx::block_y(); }
  ELMAN_DEVICE Seat seat_in(const Tile& tile) const { return seat_of_warp(arguments_, tile, ptx::block_x(), warp_); }

  ELMAN_DEVICE void publish(const Tile& tile, const Seat& seat, const typename Config::Operands& operands) {
    ++turn_;
    if (seat.taken && seat.row < tile.rows) {
      std::byte* row = operand_row(seat.row) + seat.unit * Config::kUnitBytes;
      ELMAN_UNROLL
      for (int gate = 0; gate < Config::kOperandGates; ++gate) {
        store(row + gate * arguments_.layer.hidden * Config::kUnitBytes, operands[0][0][gate]);
      }
    }
    ptx::sync_block();
    // The last warp is the least likely to have items waiting behind the release.
    if (ptx::thread_index() == ptx::block_threads() - 1) ptx::increment_release(counter());
  }

  ELMAN_DEVICE void multiply(const Tile& tile) const {
    if (product_.idle()) return;
    ptx::await_count(counter(), turn_ * static_cast<Word>(arguments_.team_blocks));
    product_.multiply(
        tile.rows, [&](int row) { return operand_row(row); },
        [](const void* at) { return ptx::load_coherent(static_cast<const Words<4>*>(at)); });
  }

  ELMAN_DEVICE void add_products(const Tile& /*tile*/, const Seat& seat, typename Config::Sums& sums) const {
    product_.add_to(seat, sums);
  }

  static ELMAN_DEVICE void leave() {}

 private:
  ELMAN_DEVICE Word* counter() const {
    return static_cast<Word*>(static_cast<void*>(arguments_.counters + index() * kCounterBytes));
  }

  ELMAN_DEVICE std::byte* operand_row(int row) const {
    const BlockLayout& block = arguments_.block;
    const int buffer = 2 * index() + static_cast<int>(turn_ & 1);
    return arguments_.exchange + (buffer * block.operand_bytes + row * block.operand_pitch);
  }

  const PersistentArguments& arguments_;
  const int warp_;
  Word turn_ = 0;  ///< It runs on from one tile to the next.
  SplitProduct<Config> product_;
};

}  // namespace elman::kernels

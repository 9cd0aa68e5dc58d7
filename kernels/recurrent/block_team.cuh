#pragma once

#include "recurrent/resident_matrix.cuh"

namespace elman::kernels {

/// One block holds all of W, and each warp whole rows of it, so a thread's accumulators are its own items' sums.
///
/// Sync: one barrier a step. The operand alternates between two buffers, and whoever writes one again has passed the
/// barrier that follows everybody's reading it.
template <class Config>
class BlockTeam {
  static constexpr int kSumGates = Config::kSumGates;

 public:
  ELMAN_DEVICE BlockTeam(const PersistentArguments& arguments, int warp)
      : arguments_(arguments),
        unit_(pinned(warp * Config::kGroups * kGroupUnits + lane_unit())),
        own_pair_(pinned(operand_row(arguments.block, lane_row()) + unit_ * Config::kUnitBytes)),
        own_operand_(pinned(operand_row(arguments.block, lane_operand_row()) + lane_depth_bytes())) {
    load_rows(matrix_, arguments, warp, unit_ - lane_unit(), 0, arguments.block.depth_spans);
  }

  static ELMAN_DEVICE int index() { return ptx::block_x(); }
  ELMAN_DEVICE Seat take_up(const Tile& tile) const { return {true, pinned(tile.rows - lane_row()), unit_}; }

  ELMAN_DEVICE void publish(const Tile& tile, const Seat& /*seat*/, const typename Config::Operands& operands) const {
    ELMAN_UNROLL
    for (int quad = 0; quad < Config::kQuads; ++quad) {
      if (quad > 0 && tile.rows <= kQuadRows) break;
      ELMAN_UNROLL
      for (int i = 0; i < Config::kGroups * Config::kOperandGates; ++i) {
        const int group = i / Config::kOperandGates, gate = i % Config::kOperandGates;
        const int offset = buffer_ + operand_row_offset(quad * kQuadRows, arguments_.block.operand_pitch) +
                           gate * arguments_.layer.hidden * Config::kUnitBytes;
        store(own_pair_ + offset + group * kGroupUnits * Config::kUnitBytes, operands[quad][group][gate]);
      }
    }
  }

  /// The product waits for add_products, so that it can start from the items' own terms.
  static ELMAN_DEVICE void multiply(const Tile& /*tile*/) {}

  ELMAN_DEVICE void add_products(const Tile& /*tile*/, const Seat& /*seat*/, typename Config::Sums& sums) {
    const auto sum_at = [&](int fragment, int i) -> float& {
      return sums[i % 2][fragment / kSumGates][fragment % kSumGates][i / 2];
    };
    float accumulators[Config::kFragments][4];
    ELMAN_UNROLL
    for (int i = 0; i < 4 * Config::kFragments; ++i) accumulators[i / 4][i % 4] = sum_at(i / 4, i % 4);
    const std::byte* operand = own_operand_ + buffer_;
    ptx::sync_block();
    matrix_.multiply(accumulators, [&](int span) { return load<Words<4>>(operand + span * kSpanBytes); });
    ELMAN_UNROLL
    for (int i = 0; i < 4 * Config::kFragments; ++i) sum_at(i / 4, i % 4) = accumulators[i / 4][i % 4];
    buffer_ ^= arguments_.block.operand_bytes;
  }

  static ELMAN_DEVICE void leave() {}

 private:
  const PersistentArguments& arguments_;
  const int unit_;
  std::byte* const own_pair_;           ///< In the first buffer, where the lane writes...
  const std::byte* const own_operand_;  ///< ...and where it reads.
  int buffer_ = 0;
  ResidentMatrix<Config> matrix_;
};

}  // namespace elman::kernels

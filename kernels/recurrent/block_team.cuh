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
      : arguments_(arguments), first_unit_(warp * Config::kGroups * kGroupUnits) {
    load_rows(matrix_, arguments, warp, first_unit_, 0, arguments.block.depth_spans);
  }

  static ELMAN_DEVICE int index() { return ptx::block_x(); }
  ELMAN_DEVICE Seat seat_in(const Tile& /*tile*/) const { return {true, lane_row(), first_unit_ + lane_unit()}; }

  ELMAN_DEVICE void publish(const Tile& tile, const Seat& seat, const typename Config::Operands& operands) const {
    ELMAN_UNROLL
    for (int quad = 0; quad < Config::kQuads; ++quad) {
      if (seat.row + quad * kQuadRows >= tile.rows) break;
      std::byte* row = row_at(seat.row + quad * kQuadRows) + seat.unit * Config::kUnitBytes;
      ELMAN_UNROLL
      for (int i = 0; i < Config::kGroups * Config::kOperandGates; ++i) {
        const int group = i / Config::kOperandGates, gate = i % Config::kOperandGates;
        store(row + (gate * arguments_.layer.hidden + group * kGroupUnits) * Config::kUnitBytes,
              operands[quad][group][gate]);
      }
    }
  }

  /// The product waits for add_products, so that it can start from the items' own terms.
  static ELMAN_DEVICE void multiply(const Tile& /*tile*/) {}

  ELMAN_DEVICE void add_products(const Tile& tile, const Seat& /*seat*/, typename Config::Sums& sums) {
    const auto sum_at = [&](int fragment, int i) -> float& {
      return sums[i % 2][fragment / kSumGates][fragment % kSumGates][i / 2];
    };
    float accumulators[Config::kFragments][4];
    ELMAN_UNROLL
    for (int i = 0; i < 4 * Config::kFragments; ++i) accumulators[i / 4][i % 4] = sum_at(i / 4, i % 4);
    const std::byte* operand = row_at(lane_operand_row(tile.rows)) + lane_depth_bytes();
    ptx::sync_block();
    matrix_.multiply(accumulators, [&](int span) { return load<Words<4>>(operand + span * kSpanBytes); });
    ELMAN_UNROLL
    for (int i = 0; i < 4 * Config::kFragments; ++i) sum_at(i / 4, i % 4) = accumulators[i / 4][i % 4];
    buffer_ ^= arguments_.block.operand_bytes;
  }

  static ELMAN_DEVICE void leave() {}

 private:
  ELMAN_DEVICE std::byte* row_at(int row) const {
    const BlockLayout& block = arguments_.block;
    return ptx::shared_memory() + (block.operand_at + operand_row_offset(row, block.operand_pitch)) + buffer_;
  }

  const PersistentArguments& arguments_;
  const int first_unit_;
  int buffer_ = 0;
  ResidentMatrix<Config> matrix_;
};

}  // namespace elman::kernels

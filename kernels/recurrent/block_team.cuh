#pragma once

#include "recurrent/resident_matrix.cuh"

namespace elman::kernels {

/// One block holds all of W, and each warp whole rows of it, so a thread's accumulators are its own items' sums.
///
/// Sync: one barrier a step. The operand alternates between two buffers, and whoever writes one again has passed the
/// barrier that follows everybody's reading it.
template <class Config>
class BlockTeam {
  static constexpr int kBands = Config::kBands, kOperandGates = Config::kOperandGates, kSumGates = Config::kSumGates;

 public:
  ELMAN_DEVICE BlockTeam(const PersistentArguments& arguments, int warp)
      : arguments_(arguments),
        unit_(held(first_team_unit(arguments) + unit_in_bundle(warp))),
        gate_bytes_(held(arguments.team_units * Config::kUnitBytes)),
        own_pair_(in_register(operand_row(arguments.block, lane_row()) + unit_in_bundle(warp) * Config::kUnitBytes)),
        own_operand_(held(operand_row(arguments.block, lane_operand_row()) + lane_depth_bytes())) {
    matrix_.load_from(arguments.block, warp, arguments.block.depth_spans,
                      rows_of_w<Config>(arguments, unit_ - lane_unit(), 0));
    clear_operand(arguments.block);
    ptx::sync_block();
  }

  static ELMAN_DEVICE int index() { return ptx::block_x(); }
  ELMAN_DEVICE FirstItem begin_tile(const Tile& tile) const {
    return {true, in_register(tile.rows - lane_row()), unit_};
  }
  static ELMAN_DEVICE void begin_iteration(int /*iteration*/) {}

  template <int kQuads>
  ELMAN_DEVICE void publish(const Tile& /*tile*/, const FirstItem& /*first_item*/,
                            const typename Config::Pair (&operands)[kQuads][kBands][kOperandGates]) const {
    ELMAN_UNROLL
    for (int i = 0; i < kQuads * kBands * kOperandGates; ++i) {
      const int quad = i / (kBands * kOperandGates), band = i / kOperandGates % kBands, gate = i % kOperandGates;
      const int offset =
          buffer_ + operand_row_offset(quad * kQuadRows, arguments_.block.operand_pitch) + gate * gate_bytes_;
      store(own_pair_ + offset + band * kBandUnits * Config::kUnitBytes, operands[quad][band][gate]);
    }
  }

  ELMAN_DEVICE void multiply(const Tile& /*tile*/, int /*iteration*/) {
    ptx::sync_block();
    matrix_.multiply_registers(products_, own_operand_ + buffer_);
  }

  static ELMAN_DEVICE void await_products(const FirstItem& /*first_item*/) {}

  template <int kQuads>
  ELMAN_DEVICE void add_products(float (&sums)[kQuads][kBands][kSumGates][2]) {
    matrix_.add_the_rest(products_, own_operand_ + buffer_);
    if constexpr (Config::kHalves) {
      matrix_.mend(products_, own_operand_ + buffer_, [&] { return rows_of_w<Config>(arguments_, uniform(unit_), 0); });
    }
    if constexpr (Config::kKeepsGroupsApart && kQuads == 1) {
      if (arguments_.layer.group_units < kLeastBundleUnits) keep_groups_apart();
    }
    buffer_ ^= arguments_.block.operand_bytes;
    ELMAN_UNROLL
    for (int i = 0; i < 4 * Config::kFragments; ++i) {
      const int fragment = i / 4, quad = i % 2, unit = i % 4 / 2;
      if (quad < kQuads)
        sums[quad % kQuads][fragment / kSumGates][fragment % kSumGates][unit] += products_[fragment][i % 4];
    }
  }

  static ELMAN_DEVICE void leave() {}

 private:
  /// On sm_120 a cell that normalises has no register to spare, and the compiler must be free to choose.
  template <class Value>
  static ELMAN_DEVICE Value held(Value value) {
    return Config::Cell::kNormalises && ptx::arch() >= 120 ? value : in_register(value);
  }

  static ELMAN_DEVICE int unit_in_bundle(int warp) { return warp * kBands * kBandUnits + lane_unit(); }

  /// The zeros between the groups of a bundle turn one group's NaN or infinity into a NaN in all the row's sums. A lane
  /// that finds one works its own out again, from its own groups alone.
  ELMAN_DEVICE void keep_groups_apart() {
    if (products_[0][0] * 0 == 0) return;
    constexpr int kDepth = kOperandGates * kLeastBundleUnits;
    const std::byte* operand = operand_row(arguments_.block, lane_row()) + buffer_;
    ELMAN_UNROLL
    for (int gate = 0; gate < kSumGates; ++gate) products_[gate][0] = products_[gate][2] = 0;
    ELMAN_NO_UNROLL
    for (int i = 0; i < 2 * kDepth; ++i) {
      const int unit = unit_ + i % 2, depth = i / 2;
      if ((depth ^ unit) % kLeastBundleUnits >= arguments_.layer.group_units) continue;
      ELMAN_UNROLL
      for (int gate = 0; gate < kSumGates; ++gate) {
        const float term = element(arguments_.matrix, (gate * arguments_.layer.hidden + unit) * kDepth + depth) *
                           element(operand, depth);
        products_[gate][0] += i % 2 == 0 ? term : 0;
        products_[gate][2] += i % 2 == 0 ? 0 : term;
      }
    }
  }

  static ELMAN_DEVICE float element(const std::byte* first, int index) {
    float pair[2];
    load_floats<typename Config::Format>(first + (index & ~1) * Config::kUnitBytes, pair);
    return index % 2 == 0 ? pair[0] : pair[1];
  }

  const PersistentArguments& arguments_;
  const int unit_, gate_bytes_;
  std::byte* const own_pair_;           ///< Where the lane writes, in the operand's first buffer.
  const std::byte* const own_operand_;  ///< Where it reads, in that buffer.
  int buffer_ = 0;
  float products_[Config::kFragments][4] = {};
  WarpMatrix<Config> matrix_;
};

}  // namespace elman::kernels

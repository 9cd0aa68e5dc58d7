#pragma once

// The product of a block that owns only some of the units. Its warps split the depth, so that each reads only a slice
// of the operand, and their partial sums meet in shared memory.

#include "recurrent/resident_matrix.cuh"

namespace elman::kernels {

/// Item warp w of a block has group w % block_groups in quad w / block_groups.
ELMAN_DEVICE Seat seat_of_warp(const PersistentArguments& arguments, const Tile& tile, int rank, int warp) {
  const int row = warp / arguments.block_groups * kQuadRows;
  const int unit = (rank * arguments.block_groups + warp % arguments.block_groups) * kGroupUnits;
  return {row < tile.rows && unit < arguments.layer.hidden, row + lane_row(), unit + lane_unit()};
}

/// A lane's place among an item warp's partial sums. Each row's are contiguous, and swizzled to avoid bank conflicts.
ELMAN_DEVICE int lane_partial_offset() {
  return 4 * (lane_row() * kGroupUnits + (lane_unit() ^ (lane_row() & 2) << 2));
}

/// A lane's partial sums for one of a product's two quads.
ELMAN_DEVICE Words<2> partial_of(const float (&accumulator)[4], int quad) {
  return {{ptx::as_word(accumulator[quad]), ptx::as_word(accumulator[quad + 2])}};
}

/// Adds `count` sets of partial sums, laid out as [set][item warp][gate], in a fixed order.
template <int kGates>
ELMAN_DEVICE void add_partials(const std::byte* partials, int set_bytes, int count, int warp,
                               float (&sums)[kGates][2]) {
  const std::byte* mine = partials + warp * kGates * kPartialBytes + lane_partial_offset();
  for (int set = 0; set < count; ++set) {
    ELMAN_UNROLL
    for (int gate = 0; gate < kGates; ++gate) {
      float pair[2];
      load_floats<Fp32>(mine + set * set_bytes + gate * kPartialBytes, pair);
      sums[gate][0] += pair[0];
      sums[gate][1] += pair[1];
    }
  }
}

template <class Config>
class SplitProduct {
 public:
  ELMAN_DEVICE SplitProduct(const PersistentArguments& arguments, int rank, int warp)
      : arguments_(arguments), warp_(warp) {
    const BlockLayout& block = arguments.block;
    const int sets = arguments.block_groups / Config::kWarpGroups;
    const int group = warp % sets * Config::kWarpGroups, split = warp / sets;
    const int first_unit = (rank * arguments.block_groups + group) * kGroupUnits;
    const int first_span = split * block.depth_spans / block.splits;
    const int end_span = (split + 1) * block.depth_spans / block.splits;
    const bool busy = split < block.splits && first_unit < arguments.layer.hidden;
    load_rows(matrix_, arguments, warp, first_unit, first_span, busy ? end_span - first_span : 0);
    depth_offset_ = first_span * kSpanBytes + lane_depth_bytes();
    partials_ = ptx::shared_memory() + block.partials_at + split * block.partials_bytes +
                group * Config::kSumGates * kPartialBytes + lane_partial_offset();
  }

  ELMAN_DEVICE bool idle() const { return matrix_.empty(); }

  /// Writes the warp's partial sums. `row_at(row)` is where a row of the operand starts, and `read` loads from there.
  template <class RowAt, class Read>
  ELMAN_DEVICE void multiply(int rows, RowAt row_at, Read read) const {
    const int quad_bytes = arguments_.block_groups * Config::kSumGates * kPartialBytes;
    std::byte* partials = partials_;
    ELMAN_NO_UNROLL
    for (int first = 0; first < rows; first += kProductRows, partials += 2 * quad_bytes) {
      const std::byte* operand = row_at(first + lane_operand_row(rows - first)) + depth_offset_;
      float sums[Config::kFragments][4] = {};
      matrix_.multiply(sums, [&](int span) { return read(operand + span * kSpanBytes); });
      ELMAN_UNROLL
      for (int quad = 0; quad < 2; ++quad) {
        if (quad > 0 && first + kQuadRows >= rows) break;
        ELMAN_UNROLL
        for (int fragment = 0; fragment < Config::kFragments; ++fragment) {
          store(partials + quad * quad_bytes + fragment * kPartialBytes, partial_of(sums[fragment], quad));
        }
      }
    }
  }

  /// Holds a block barrier.
  ELMAN_DEVICE void add_to(const Seat& seat, typename Config::Sums& sums) const {
    const BlockLayout& block = arguments_.block;
    ptx::sync_block();
    if (!seat.taken) return;
    add_partials(ptx::shared_memory() + block.partials_at, block.partials_bytes, block.splits, warp_, sums[0][0]);
  }

 private:
  const PersistentArguments& arguments_;
  const int warp_;
  int depth_offset_ = 0;
  std::byte* partials_ = nullptr;
  ResidentMatrix<Config> matrix_;
};

}  // namespace elman::kernels

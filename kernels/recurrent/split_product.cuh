#pragma once

// The product of a block that owns only some of the units. Its warps split the depth, so that each reads only a slice
// of the operand, and their partial sums meet in shared memory.

#include <type_traits>

#include "recurrent/input_slice.cuh"
#include "recurrent/resident_matrix.cuh"

namespace elman::kernels {

/// Item warp w of a block has band w % block_bands in quad w / block_bands.
ELMAN_DEVICE int item_row(const PersistentArguments& arguments, int warp) {
  return warp / arguments.block_bands * kQuadRows + lane_row();
}
ELMAN_DEVICE int item_unit(const PersistentArguments& arguments, int rank, int warp) {
  return (rank * arguments.block_bands + warp % arguments.block_bands) * kBandUnits + lane_unit();
}

ELMAN_DEVICE FirstItem first_item_of(const PersistentArguments& arguments, const Tile& tile, int rank, int warp) {
  const int unit = item_unit(arguments, rank, warp);
  const int rows_left = in_register(unit < arguments.team_units ? tile.rows - item_row(arguments, warp) : 0);
  return {uniform(rows_left) > 0, rows_left, in_register(first_team_unit(arguments) + unit)};
}

/// A lane's place among an item warp's partial sums. Each row's are contiguous, and swizzled to avoid bank conflicts.
ELMAN_DEVICE int lane_partial_offset() { return 4 * (lane_row() * kBandUnits + (lane_unit() ^ (lane_row() & 2) << 2)); }

/// A lane's partial sums for one of a product's two quads.
ELMAN_DEVICE Words<2> partial_of(const float (&accumulator)[4], int quad) {
  return {{ptx::as_word(accumulator[quad]), ptx::as_word(accumulator[quad + 2])}};
}

/// Partial sums are laid out as [item warp][set][gate], so that a warp finds its own at fixed distances. This is where
/// a lane's are in the first set.
template <int kGates>
ELMAN_DEVICE std::byte* partials_of(const BlockLayout& block, int item_warp, int sets) {
  return ptx::shared_memory() + block.partials_at + item_warp * sets * kGates * kPartialBytes + lane_partial_offset();
}

/// Adds `count` sets of partial sums in a fixed order, with the loads of up to kRun in flight.
template <int kRun, int kGates>
ELMAN_DEVICE void add_partials(const std::byte* mine, int count, float (&sums)[kGates][2]) {
  ELMAN_NO_UNROLL
  for (; count >= kRun; count -= kRun, mine += kRun * kGates * kPartialBytes) {
    float pairs[kRun * kGates][2];
    ELMAN_UNROLL
    for (int i = 0; i < kRun * kGates; ++i) load_floats<Fp32>(mine + i * kPartialBytes, pairs[i]);
    ELMAN_UNROLL
    for (int i = 0; i < 2 * kRun * kGates; ++i) sums[i / 2 % kGates][i % 2] += pairs[i / 2][i % 2];
  }
  if constexpr (kRun > 1) {
    if (count > 0) add_partials<kRun / 2>(mine, count, sums);
  }
}

/// The sets of partial sums that a thread loads at once, which is as many as its registers have room for.
template <class Config>
inline constexpr int kPartialsInFlight = (Config::kThreads > 256 ? 4 : 8) / (Config::kSumGates > 1 ? 2 : 1);

template <class Config>
class SplitProduct {
  static constexpr int kGates = Config::kSumGates, kSums = Config::kUnitSums, kFragments = Config::kFragments;

 public:
  ELMAN_DEVICE SplitProduct(const PersistentArguments& arguments, int rank, int warp)
      : SplitProduct(arguments, warp, share_of(arguments, rank, warp)) {}

  /// Where the lane starts in its row of the operand.
  ELMAN_DEVICE int depth_offset(int warp) const {
    return first_span_of(share_of(arguments_, 0, warp).split) * kSpanBytes + lane_depth_bytes();
  }
  ELMAN_DEVICE bool idle() const { return matrix_.empty(); }

  ELMAN_DEVICE void begin_tile(const Tile& tile) const { input_.begin_tile(tile); }

  /// Writes the warp's partial sums. `await_operand()` comes as late as it can, after the first of U x if the team has
  /// U. `operand` is where the lane starts in the first product, and `to_next(rows left)` the distance from there to
  /// the product after. `await` must follow, in all warps.
  template <class Await, class Next>
  ELMAN_DEVICE void multiply(const Tile& tile, int iteration, const std::byte* operand, int buffer_offset,
                             Await await_operand, Next to_next) const {
    if (!Config::kSplitsInput) await_operand();
    const int band_bytes = splits_ * kSums * kPartialBytes, quad_bytes = arguments_.block_bands * band_bytes;
    std::byte* partials = to_partials_ + buffer_offset;
    ELMAN_NO_UNROLL
    for (int rows = tile.rows;; operand += to_next(rows)) {
      float sums[kFragments][4] = {};
      if constexpr (Config::kSplitsInput) {
        input_.multiply(sums, tile, iteration, tile.rows - rows);
        set_split_gates_apart(sums, partials, band_bytes, quad_bytes, rows);
        if (rows == tile.rows) await_operand();
      }
      matrix_.multiply(sums, operand);
      if constexpr (Config::kHalves) {
        matrix_.mend(sums, operand, [&] {
          const Share share = share_of(arguments_, ptx::block_x() % arguments_.team_blocks, uniform(thread_warp()));
          return rows_of_w<Config>(arguments_, share.first_unit, first_span_of(share.split));
        });
      }
      ELMAN_UNROLL
      for (int quad = 0; quad < 2; ++quad, rows -= kQuadRows, partials += quad_bytes) {
        ELMAN_UNROLL
        for (int fragment = 0; fragment < kFragments; ++fragment) {
          store(partials + fragment / kGates * band_bytes + fragment % kGates * kPartialBytes,
                partial_of(sums[fragment], quad));
        }
        if (rows <= kQuadRows) return;
      }
    }
  }

  static ELMAN_DEVICE void await() { ptx::sync_block(); }

  ELMAN_DEVICE void add_to(typename Config::Sums& sums, int buffer_offset) const {
    add_partials<kPartialsInFlight<Config>>(from_partials_ + buffer_offset, splits_, sums[0][0]);
  }

 private:
  /// The bands that a warp multiplies, and which split of their depth. A warp that is not busy has none.
  struct Share {
    int band, first_unit, split;
    bool busy;
  };

  static ELMAN_DEVICE Share share_of(const PersistentArguments& arguments, int rank, int warp) {
    const int sets = arguments.block_bands / Config::kWarpBands;
    const int band = warp % sets * Config::kWarpBands, split = warp / sets;
    const int first_unit = (rank * arguments.block_bands + band) * kBandUnits;
    return {band, first_team_unit(arguments) + first_unit, split,
            split < arguments.block.splits && first_unit < arguments.team_units};
  }

  ELMAN_DEVICE SplitProduct(const PersistentArguments& arguments, int warp, const Share& share)
      : arguments_(arguments),
        from_partials_(in_register(partials_of<kSums>(arguments.block, warp, arguments.block.splits))),
        input_(arguments, warp, share.first_unit, share.split, share.busy) {
    const BlockLayout& block = arguments.block;
    const int first_span = first_span_of(share.split), end_span = first_span_of(share.split + 1);
    matrix_.load_from(block, warp, uniform(share.busy ? end_span - first_span : 0),
                      rows_of_w<Config>(arguments, share.first_unit, first_span));
    to_partials_ =
        in_register(partials_of<kSums>(block, share.band, block.splits) + share.split * kSums * kPartialBytes);
  }

  ELMAN_DEVICE int first_span_of(int split) const {
    return split * arguments_.block.depth_spans / arguments_.block.splits;
  }

  /// A split gate takes U x apart from W h. So its sums so far become partial sums of their own, after the gates'.
  static ELMAN_DEVICE void set_split_gates_apart(float (&sums)[kFragments][4], std::byte* partials, int band_bytes,
                                                 int quad_bytes, int rows) {
    ELMAN_UNROLL
    for (int fragment = 0; fragment < kFragments; ++fragment) {
      const int gate = fragment % kGates;
      if (gate < Config::Cell::kJoinedGates) continue;
      std::byte* place = partials + fragment / kGates * band_bytes + (gate + Config::Cell::kSplitGates) * kPartialBytes;
      store(place, partial_of(sums[fragment], 0));
      if (rows > kQuadRows) store(place + quad_bytes, partial_of(sums[fragment], 1));
      ELMAN_UNROLL
      for (float& sum : sums[fragment]) sum = 0;
    }
  }

  const PersistentArguments& arguments_;
  const std::byte* const from_partials_;
  const int splits_ = uniform(arguments_.block.splits);
  std::byte* to_partials_ = nullptr;
  const std::conditional_t<Config::kSplitsInput, InputSlice<Config>, NoInputSlice> input_;
  WarpMatrix<Config> matrix_;
};

}  // namespace elman::kernels

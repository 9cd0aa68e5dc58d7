#pragma once

// The constants of one persistent kernel, and what falls to each lane. The words are those of persistent_geometry.h.

#include "recurrent/arguments.h"
#include "recurrent/cell.cuh"

namespace elman::kernels {

template <Kernel kKernel, int kVariant, class CellType, class ElementFormat, Pass kWhichPass, int kItemQuads = 1,
          bool kWithInput = false>
struct PersistentConfig {
  /// The same kernel, for a tile of `block` that has more than one quad of rows.
  using WithTwoQuads = PersistentConfig<kKernel, kVariant, CellType, ElementFormat, kWhichPass, 2>;
  /// The forward kernel that multiplies by U itself.
  using WithInput = PersistentConfig<kKernel, kVariant, CellType, ElementFormat, kWhichPass,
                                     family_of(kKernel) == Kernel::block ? 2 : 1, true>;
  using Cell = DeviceCell<CellType, ElementFormat>;
  using Format = ElementFormat;
  static constexpr Kernel kTeam = family_of(kKernel);
  static constexpr bool kHalves = multiplies_halves(kKernel), kDirect = kKernel == Kernel::direct;
  static constexpr bool kHasCellWarps = has_cell_warps(kKernel, Cell::kDescription, kWhichPass);
  static constexpr bool kKeepsGroupsApart = keeps_groups_apart(kKernel, kVariant, Cell::kDescription);
  static constexpr bool kMayFuseInput = can_fuse_input(kKernel, kVariant, Cell::kDescription);
  static constexpr int kMostQuads = block_quads(Cell::kDescription);
  static constexpr bool kForward = kWhichPass == Pass::forward;
  /// Whether the team multiplies by U, and whether its warps split the depth of that product as they do that of W h.
  static constexpr bool kFusesInput = kWithInput, kSplitsInput = kWithInput && kTeam != Kernel::block;
  static constexpr bool kScatters = scatters(kTeam, Cell::kDescription, kWhichPass);

  static constexpr RegisterTile kTile = register_tile(kKernel, kVariant, Cell::kDescription, kWhichPass);
  static constexpr int kThreads = kTile.threads, kBlocksPerSm = kTile.blocks_per_sm;
  static constexpr int kWarpBands = kTile.bands, kFragments = kTile.fragments, kSpans = kTile.spans;
  static constexpr int kSpansInFlight = spans_in_flight(kTeam, kTile);

  /// A thread has an item in so many quads and bands. In `block` they are wherever its accumulators are; elsewhere it
  /// has at most one.
  static constexpr int kQuads = kItemQuads, kBands = kTeam == Kernel::block ? kWarpBands : 1;
  static constexpr int kRingDepth = ring_depth(kTeam);
  static constexpr int kRingItemBytes = ring_item_bytes(Cell::kDescription, Format::kPrecision, kWhichPass);
  static constexpr bool kConstantsInShared = constants_in_shared(kTile, Cell::kDescription);
  static constexpr int kItemWarpBytes =
      item_warp_bytes(kTeam, kTile, Cell::kDescription, Format::kPrecision, kWhichPass);

  /// For each unit, forward multiplies one value into G sums, and backward G values into one sum.
  static constexpr int kOperandGates = kForward ? 1 : Cell::kGates, kSumGates = kForward ? Cell::kGates : 1;
  static constexpr int kUnitSums = unit_sums(Cell::kDescription, kWhichPass, kSplitsInput);
  static constexpr int kUnitBytes = kElementBytes<Format>;
  using Pair = Packed<Format, 2>;
  using Operands = Pair[kQuads][kBands][kOperandGates];
  using Sums = float[kQuads][kBands][kUnitSums][2];
};

/// The row and first unit of a lane's item, within its warp's quad and band. The products' rows and columns are
/// permuted so that its accumulators are exactly this item in two quads: row g of a fragment is unit 2 g, and row g + 8
/// unit 2 g + 1; column 2 q is row q of the batch, and column 2 q + 1 row q + 4.
ELMAN_DEVICE int lane_row() { return thread_lane() & 3; }
ELMAN_DEVICE int lane_unit() { return thread_lane() >> 2 << 1; }

/// Where in each span, of W and of the operand alike, the 16 bytes start that a lane gives to the products.
ELMAN_DEVICE int lane_depth_bytes() { return 16 * (thread_lane() & 3); }

/// The row of the operand that a lane gives to a product. Rows do not affect each other's sums, so those past the
/// tile's end may hold anything.
ELMAN_DEVICE int lane_operand_row() { return (thread_lane() >> 3) + (thread_lane() & kQuadRows); }

/// The same value, in a form that the compiler must keep in a register rather than work out again in every step. The
/// whole warp must take part.
ELMAN_DEVICE int in_register(int value) { return ptx::shuffle(value, thread_lane()); }
ELMAN_DEVICE std::byte* in_register(const std::byte* shared) {
  return ptx::shared_pointer(static_cast<Word>(in_register(static_cast<int>(ptx::shared_address(shared)))));
}

/// The first unit of the team's bundle. Matrices and items count units from the layer's first, and the operand from
/// this.
ELMAN_DEVICE int first_team_unit(const PersistentArguments& arguments) {
  return static_cast<int>(static_cast<Word>(ptx::block_y()) / arguments.bundle_rows) * arguments.team_units;
}

/// Where a row starts in the first of the operand's two buffers in shared memory.
ELMAN_DEVICE std::byte* operand_row(const BlockLayout& block, int row) {
  return ptx::shared_memory() + block.operand_at + operand_row_offset(row, block.operand_pitch);
}

/// Zeroes both buffers of the operand, since no step writes the part that meets W's padding. A barrier must follow.
ELMAN_DEVICE void clear_operand(const BlockLayout& block) {
  ELMAN_NO_UNROLL
  for (int at = 16 * ptx::thread_index(); at < 2 * block.operand_bytes; at += 16 * ptx::block_threads()) {
    store(ptx::shared_memory() + block.operand_at + at, Words<4>{});
  }
}

/// The rows that a team takes through the sequence together.
struct Tile {
  int first_row = 0;
  int rows = 0;
  int steps = 0;  ///< The length of its longest row, within the chunk.
};

/// Iterations count a tile's steps in the order in which the pass takes them.
ELMAN_DEVICE int step_of(const PersistentArguments& arguments, const Tile& tile, int iteration) {
  return arguments.direction > 0 ? iteration : tile.steps - 1 - iteration;
}

/// Where a thread's first item is. The others are whole quads and bands further on.
struct FirstItem {
  bool warp_has_items = false;
  int rows_left = 0;  ///< The tile's rows from this item's on. The thread has the item only if this is positive.
  int unit = 0;
};

}  // namespace elman::kernels

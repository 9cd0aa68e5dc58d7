#pragma once

// The constants of one persistent kernel, and the lanes' places. The terms are those of persistent_geometry.h.

#include "cells.cuh"
#include "recurrent/arguments.h"

namespace elman::kernels {

template <Kernel kWhichTeam, int kVariant, class CellPolicy, class ElementFormat, Pass kWhichPass, int kItemQuads = 1,
          bool kWithInput = false>
struct PersistentConfig {
  /// For a tile of `block` that has more than one quad of rows.
  using WithTwoQuads = PersistentConfig<kWhichTeam, kVariant, CellPolicy, ElementFormat, kWhichPass, 2>;
  /// For a forward pass that multiplies by U itself.
  using WithInput = PersistentConfig<kWhichTeam, kVariant, CellPolicy, ElementFormat, kWhichPass,
                                     kWhichTeam == Kernel::block ? 2 : 1, true>;
  using Cell = CellPolicy;
  using Format = ElementFormat;
  static constexpr Kernel kTeam = kWhichTeam;
  static constexpr bool kForward = kWhichPass == Pass::forward;
  static constexpr bool kFusesInput = kWithInput, kSplitsInput = kWithInput && kTeam != Kernel::block;
  static constexpr bool kScatters = scatters(kTeam, Cell::kCell, kWhichPass);

  static constexpr RegisterTile kTile = register_tile(kTeam, kVariant, Cell::kCell, kWhichPass);
  static constexpr int kThreads = kTile.threads, kBlocksPerSm = kTile.blocks_per_sm;
  static constexpr int kWarpGroups = kTile.groups, kFragments = kTile.fragments, kSpans = kTile.spans;
  static constexpr int kSpansInFlight = spans_in_flight(kTeam, kTile);

  /// A thread's items. In `block` they are wherever its accumulators are; elsewhere it has at most one.
  static constexpr int kQuads = kItemQuads, kGroups = kTeam == Kernel::block ? kWarpGroups : 1;
  static constexpr int kRingDepth = ring_depth(kTeam);
  static constexpr int kRingItemBytes = ring_item_bytes(Cell::kCell, kElementBytes<Format>, kWhichPass);
  static constexpr bool kConstantsInShared = constants_in_shared(kTile, Cell::kCell);
  static constexpr int kItemWarpBytes = item_warp_bytes(kTeam, kTile, Cell::kCell, kElementBytes<Format>, kWhichPass);

  /// For each unit, forward multiplies one value into G sums, and backward G values into one sum.
  static constexpr int kOperandGates = kForward ? 1 : Cell::kGates, kSumGates = kForward ? Cell::kGates : 1;
  static constexpr int kUnitSums = unit_sums(Cell::kCell, kWhichPass, kSplitsInput);
  static constexpr int kUnitBytes = kElementBytes<Format>;
  using Pair = Packed<Format, 2>;
  using Operands = Pair[kQuads][kGroups][kOperandGates];
  using Sums = float[kQuads][kGroups][kUnitSums][2];
};

/// A lane's item within its warp's. The products' rows and columns are permuted so that its accumulators are exactly
/// this item in two quads: row g of a fragment is unit 2 g, and row g + 8 unit 2 g + 1; column 2 q is row q of the
/// batch, and column 2 q + 1 row q + 4.
ELMAN_DEVICE int lane_row() { return thread_lane() & 3; }
ELMAN_DEVICE int lane_unit() { return thread_lane() >> 2 << 1; }

/// The 16 bytes of each span, of W and of the operand alike, that a lane gives to the products.
ELMAN_DEVICE int lane_depth_bytes() { return 16 * (thread_lane() & 3); }

/// The row that a lane gives to a product. Columns are independent, so it does not matter what a row holds that the
/// tile does not have.
ELMAN_DEVICE int lane_operand_row() { return (thread_lane() >> 3) + (thread_lane() & kQuadRows); }

/// The same value, in a form that the compiler must keep in a register rather than work out again in every step. The
/// whole warp must take part.
ELMAN_DEVICE int pinned(int value) { return ptx::shuffle(value, thread_lane()); }
ELMAN_DEVICE std::byte* pinned(const std::byte* shared) {
  return ptx::shared_pointer(ptx::shuffle(ptx::shared_address(shared), thread_lane()));
}

/// In the first of the operand's two buffers in shared memory.
ELMAN_DEVICE std::byte* operand_row(const BlockLayout& block, int row) {
  return ptx::shared_memory() + block.operand_at + operand_row_offset(row, block.operand_pitch);
}

/// Nobody writes the part of the operand that meets W's padding. A barrier must follow.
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
  int steps = 0;  ///< Up to the end of its longest row.
};

ELMAN_DEVICE int step_of(const PersistentArguments& arguments, const Tile& tile, int turn) {
  return arguments.direction > 0 ? turn : tile.steps - 1 - turn;
}

/// Where a thread's first item is. The others are whole quads and groups further on.
struct Seat {
  bool taken = false;  ///< Whether the warp has any item.
  int rows_left = 0;   ///< Of the tile, from the item's own on. It has an item only if there are any.
  int unit = 0;
};

}  // namespace elman::kernels

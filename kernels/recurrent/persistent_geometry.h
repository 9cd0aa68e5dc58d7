#pragma once

// How a persistent kernel divides a layer. The planner and the kernels both take their numbers from here.
//
// A team (a block, a cluster, or one row of a grid's blocks) holds all of W, and takes a tile of the batch's rows
// through all the steps. Each of its blocks owns some bands of 16 units. W is the tensor cores' A operand, in fragments
// of one band's rows by one span of depth. An item is one row's pair of neighbouring units: the thread that has it
// keeps its state and runs its cell. A warp's items are a band's 8 pairs in a quad of 4 rows. docs/kernels.md draws all
// this.
//
// In a layer with groups, a team holds the W of one bundle: a group, or as many narrow ones as make kLeastBundleUnits.

#include <array>

#include "recurrent/saved_geometry.h"

namespace elman {

inline constexpr int kBandUnits = 16;
inline constexpr int kLeastBundleUnits = 2 * kBandUnits;
inline constexpr int kQuadRows = 4;
/// The rows of the batch that one mma.sync takes.
inline constexpr int kProductRows = 8;
/// A span is the depth of two mma.sync, which one 16-byte load in each lane feeds.
inline constexpr int kSpanBytes = 64;
inline constexpr int kFragmentBytes = kBandUnits * kSpanBytes;
/// One span of the operand, for the rows of one mma.sync.
inline constexpr int kWarpSpanBytes = kProductRows * kSpanBytes;
/// A set of partial sums: one fp32 for each unit of a warp's items.
inline constexpr int kPartialBytes = kBandUnits * kQuadRows * 4;
/// A grid team's counter has a cache line to itself.
inline constexpr int kCounterBytes = 128;
/// A grid team's operand goes round so many buffers.
inline constexpr int kGridBuffers = 16;
/// st.async is undefined in a cluster of one block. Only the narrowest layer of a cell with one gate cannot be divided,
/// and then a cluster holds two teams, of which the last may have no rows.
inline constexpr int kSmallestCluster = 2;
inline constexpr int kLargestCluster = 16;
/// Every team comes in so many register tiles.
inline constexpr int kTileVariants = 2;

/// In `block`, each of a step's three sums for its norms takes a pair of floats from up to eight warps, for each row.
inline constexpr int kNormSumBytes = 8 * kQuadRows * 8, kNormBytes = 3 * kNormSumBytes;

/// Cells with several gates go backward in a cluster by scattering partial sums of dh, which is half the traffic of
/// gathering the gates' gradients.
constexpr bool scatters(Kernel team, const CellDescription& cell, Pass pass) {
  return team == Kernel::cluster && cell.gates > 1 && pass == Pass::backward;
}

/// Whether a kernel comes in that register tile. Products in halves are for wide layers, but twelve warps have no
/// registers for them.
constexpr bool has_variant(Kernel kernel, int variant, const CellDescription& cell) {
  if (cell.lean) return !is_candidate(kernel) && (kernel == Kernel::block || variant == 0);
  if (kernel == Kernel::direct || multiplies_halves(kernel)) return variant == (kernel == Kernel::half_block ? 1 : 0);
  return true;
}

/// Whether a team can multiply by U itself. The large tile of `cluster` and `grid` has no registers to spare for that.
constexpr bool can_fuse_input(Kernel kernel, int variant, const CellDescription& cell) {
  if (cell.lean || kernel == Kernel::direct || multiplies_halves(kernel)) return false;
  return kernel == Kernel::block || variant == 0;
}

/// Whether it can serve a bundle of several groups, and keep one group's NaN from the others.
constexpr bool keeps_groups_apart(Kernel kernel, int variant, const CellDescription& cell) {
  return kernel == Kernel::block && variant == 0 && !cell.normalises;
}

/// The most quads of rows in a tile of `block`.
constexpr int block_quads(const CellDescription& cell) { return cell.lean ? 1 : 2; }

/// In `direct`, no warp shares its depth with another. With several gates, a fragment going forward is then all the
/// gates of only kCellWarpUnits units, and warps of their own multiply it and run those cells.
constexpr bool has_cell_warps(Kernel kernel, const CellDescription& cell, Pass pass) {
  return kernel == Kernel::direct && cell.gates > 1 && pass == Pass::forward;
}
inline constexpr int kCellWarpUnits = 4;

/// The pieces of 16 bytes that a cell warp gets for each unit and row, and those that it gives back: see CellBriefing.
constexpr int briefing_pieces(const CellDescription& cell) {
  return ceil_div(cell.preactivations() + cell.state_count() + 2, 4);
}
constexpr int outcome_pieces(const CellDescription& cell) {
  return ceil_div(cell.state_count() + cell.saved + cell.saved_finely, 4);
}

/// The bytes that hold a warp's accumulators of one fragment.
inline constexpr int kHeldBytes = 2 * kPartialBytes;

/// The shared memory for a warp's part of U. In `block`, one iteration's U x lies before that.
ELMAN_HOST_DEVICE constexpr int warp_input_bytes(Kernel team, int fragments, int spans) {
  return fragments * (spans * kFragmentBytes + (team == Kernel::block ? kHeldBytes : 0));
}

/// The sums that a unit gets from the products. `splits_input`: the warps of a cluster or grid add U x to theirs.
constexpr int unit_sums(const CellDescription& cell, Pass pass, bool splits_input) {
  return pass == Pass::backward ? 1 : splits_input ? cell.sums() : cell.gates;
}

/// How many steps' inputs are in shared memory or on their way. A block's step is shorter than a trip to memory.
constexpr int ring_depth(Kernel team) { return team == Kernel::block ? 4 : 2; }

/// An item's inputs for one step: U x, or dy and what forward saved.
constexpr int ring_item_bytes(const CellDescription& cell, Precision precision, Pass pass) {
  const int bytes = element_bytes(precision);
  return 2 * (pass == Pass::forward ? cell.gates * bytes : bytes + saved_unit_bytes(cell, precision));
}

/// The part of W that one warp keeps in registers. Further spans go to shared memory.
struct RegisterTile {
  int threads = 0;        ///< The most threads that a block may have.
  int blocks_per_sm = 1;  ///< The blocks that one SM's registers must hold.
  int bands = 1;
  int fragments = 1;  ///< The fragments in each span: the bands, times the gates going forward.
  int spans = 1;
  int fragment_bytes = kFragmentBytes;  ///< Half of that where tf32 weights are kept in fp16.
};

constexpr RegisterTile register_tile(Kernel kernel, int variant, const CellDescription& cell, Pass pass) {
  const Kernel team = family_of(kernel);
  if (multiplies_halves(kernel)) {
    const RegisterTile whole = register_tile(team, variant, cell, pass);
    // Scaling needs registers too, so W gets at most 96; or 64 where a warp of `block` has twice the items.
    const int most_fragments = team == Kernel::block && whole.bands > 1 ? 16 : 24;
    const int spans = lesser(2 * whole.spans, most_fragments / whole.fragments);
    return {whole.threads, whole.blocks_per_sm, whole.bands, whole.fragments, spans, kFragmentBytes / 2};
  }
  if (has_cell_warps(kernel, cell, pass)) return {.threads = 384, .spans = 12};
  if (kernel == Kernel::direct && cell.gates == 1) return {.threads = 256, .spans = 16};
  const int gates = cell.gates, sum_gates = pass == Pass::forward ? gates : 1;
  if (team == Kernel::block) {
    // A warp takes whole rows of W. The small variant lets several blocks share an SM.
    if (gates == 1) return variant == 0 ? RegisterTile{256, 2, 1, 1, 4} : RegisterTile{256, 1, 2, 2, 8};
    const int spans = (variant == 0 ? 2 : 4) * gates / sum_gates;
    return variant == 0 ? RegisterTile{128, 3, 1, sum_gates, spans} : RegisterTile{256, 1, 1, sum_gates, spans};
  }
  // Twelve warps divide by three, and hold a little more of W between them than eight.
  const int bands = scatters(team, cell, pass) ? 4 : gates == 1 ? 2 : 1, fragments = bands * sum_gates;
  return {variant == 0 ? 256 : 384, 1, bands, fragments, (variant == 0 ? 16 : 12) / fragments};
}

/// Twelve warps have 168 registers each. That leaves room for the biases and keep factors only if a unit has one bias.
constexpr bool constants_in_shared(const RegisterTile& tile, const CellDescription& cell) {
  return tile.threads > 256 && cell.preactivations() > 1;
}

/// The shared memory of a warp that has items: its ring, and then its constants if registers do not hold them. Those
/// are the keep factors, with the biases going forward and the unit parameters going backward.
constexpr int item_warp_bytes(Kernel team, const RegisterTile& tile, const CellDescription& cell, Precision precision,
                              Pass pass) {
  const int items = team == Kernel::block ? block_quads(cell) * tile.bands : 1;
  const int constants =
      pass == Pass::forward ? round_up(8 * (1 + cell.preactivations()), 16) : 16 * (1 + cell.unit_parameters);
  return 32 * (items * ring_depth(team) * ring_item_bytes(cell, precision, pass) +
               (constants_in_shared(tile, cell) ? constants : 0));
}

/// How many spans of the operand a warp loads before it multiplies them, at 4 registers each.
constexpr int spans_in_flight(Kernel team, const RegisterTile& tile) {
  if (tile.threads > 256) return lesser((tile.spans + (team == Kernel::grid ? 1 : 0)) / 2, 4);
  if (tile.fragment_bytes < kFragmentBytes) return tile.fragments > 2 ? tile.spans / 2 : team == Kernel::block ? 4 : 6;
  return lesser(tile.spans, tile.blocks_per_sm > 1 ? 4 : 8);
}

/// Where a row of the operand starts in shared memory. With `pitch` 32 past a multiple of 128, neither a quad's
/// writes nor the products' reads meet in a bank.
ELMAN_HOST_DEVICE constexpr int operand_row_offset(int row, int pitch) {
  return row * pitch + row / kQuadRows * kSpanBytes;
}

/// The shared memory of a team that multiplies by U itself. It holds x where the ring would be: in `block` a few
/// iterations' rows, laid out as the operand is, and otherwise each warp's slice of one iteration's.
struct InputLayout {
  int spans = 0;       ///< The depth of x.
  int warp_spans = 0;  ///< The most of that depth that one warp multiplies.
  int pitch = 0;       ///< From one row of x to the next, in `block`.
  int bytes = 0;       ///< The size of x for one iteration in `block`, and otherwise for one warp.
  int matrix_at = 0;   ///< Where U starts.
};

/// One pass's block: its warps, and its shared memory in bytes. A cluster's two barriers are at offset zero.
struct BlockLayout {
  int warps = 0;
  int item_warps = 0;    ///< The first so many warps have items.
  int depth_spans = 0;   ///< The depth of the operand.
  int splits = 1;        ///< So many warps share that depth.
  int shared_spans = 0;  ///< The spans of W that each warp keeps in shared memory.
  int operand_pitch = 0;
  int operand_bytes = 0;          ///< One buffer of the operand. Shared memory has two; a grid's are in global memory.
  int partials_bytes = 0;         ///< The partial sums that one split makes, or that one peer sends.
  int partials_buffer_bytes = 0;  ///< The partial sums of all of them. A cluster has two such buffers.
  int operand_at = 0, partials_at = 0, ring_at = 0, weights_at = 0;
  int shared_bytes = 0;
  InputLayout input;
};

struct PersistentGeometry {
  int variant = 0;  ///< Which register tile the kernel has.
  int team_blocks = 1;
  int block_bands = 0;  ///< The bands that a block owns. The team's last block may have fewer.
  int tile_rows = 0;    ///< The most rows in a tile. A batch smaller than the plan's is spread more thinly.
  bool fuses_input = false;
  int team_units = 0;  ///< A bundle's, which is H in a layer without groups.
  int copies = 1;      ///< In `mirrored` the operand is stored so many times, so that fewer blocks poll each word.
  Index teams = 0;     ///< For each bundle.
  std::array<BlockLayout, 2> layouts;

  const BlockLayout& layout(Pass pass) const { return layouts.at(static_cast<std::size_t>(pass)); }
};

}  // namespace elman

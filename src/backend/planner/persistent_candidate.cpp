// Tries every way to divide a layer among a team's blocks and warps, and keeps the cheapest that fits.

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <limits>

#include "backend/planner/candidate.h"
#include "backend/planner/persistent_cost.h"

namespace elman {
namespace {

/// Blocks on one SM fill some of each other's stalls, so together they are busy for only this share of their sum.
constexpr double kSharedBusyShare = 0.8;
/// What holding the whole GPU adds to a cost: other work could have used the SMs that a recurrence leaves idle.
constexpr double kCrowdingPenalty = 0.03;

/// A thread copies so many bytes in two trips to memory, which take less than a launch.
constexpr Index kCopiedBytesPerThread = 128;
/// That copy numbers its threads in 32 bits. Beside more threads than this, a further launch costs nothing anyway.
constexpr Index kMostCopyingThreads = Index{1} << 24;

/// `mirrored` has at most a copy of the operand for every so many blocks, and at most so many bytes of copies.
constexpr int kBlocksForEachCopy = 4;
constexpr Index kMostCopiedOperandBytes = Index{1} << 20;

struct PassPlan {
  BlockLayout layout;
  StepCycles cycles;
};

/// The first numbers of a persistent kernel's Division. The splits of each pass's depth follow them.
using TeamNumbers = std::array<int, 5>;
TeamNumbers numbers_of(const PersistentGeometry& geometry) {
  return {geometry.variant, geometry.block_bands, geometry.tile_rows, geometry.fuses_input ? 1 : 0, geometry.copies};
}

Division division_of(const PersistentGeometry& geometry, const std::vector<PassPlan>& passes) {
  const TeamNumbers numbers = numbers_of(geometry);
  Division division(numbers.begin(), numbers.end());
  for (const PassPlan& pass : passes) division.push_back(pass.layout.splits);
  return division;
}

int conflict_free_pitch(int spans) { return round_up(spans * kSpanBytes, 128) + 32; }
int buffer_bytes(int rows, int pitch) { return round_up(operand_row_offset(round_up(rows, kProductRows), pitch), 128); }

class Search {
 public:
  Search(const GpuModel& gpu, const LayerShape& shape, Kernel kernel, const Inquiry& inquiry)
      : gpu_(gpu),
        shape_(shape),
        cell_(description_of(shape.cell)),
        inquiry_(inquiry),
        kernel_(kernel),
        team_(family_of(kernel)),
        units_(bundle_depth(shape)),
        bundles_(shape.hidden / units_),
        bands_(static_cast<int>(units_ / kBandUnits)) {}

  Candidate run() {
    // A kernel finds its weights by offsets of 32 bits.
    if (bundles_ > 1 && bundles_ * matrix_bytes() > std::numeric_limits<int>::max())
      return {.refusal = "W is too large"};
    for (int variant = 0; variant < kTileVariants; ++variant) {
      if (!allows_variant(shape_, variant) || !has_variant(kernel_, variant, cell_)) continue;
      if (has_narrow_groups() && !keeps_groups_apart(kernel_, variant, cell_)) continue;
      const RegisterTile tile = register_tile(kernel_, variant, cell_, Pass::forward);
      const int most_bands = lesser(bands_, tile.threads / 32 * (team_ == Kernel::block ? tile.bands : 1));
      for (int bands = team_ == Kernel::block ? bands_ : tile.bands; bands <= most_bands; bands += tile.bands) {
        if (team_ == Kernel::cluster && bands == bands_ && bands > tile.bands) break;  // See kSmallestCluster.
        for (int rows = 1; rows <= lesser<Index>(most_quads(tile, bands) * kQuadRows, shape_.rows); ++rows) {
          for (const bool fuses_input : {false, true})
            consider_copies({variant, ceil_div(bands_, bands), bands, rows, fuses_input, kBandUnits * bands_});
        }
      }
    }
    if (!best_.plan && shape_.fuses_input.value_or(false) && !may_fuse_input(0)) {
      best_.refusal = "it does not multiply by U";
    } else if (!best_.plan && has_narrow_groups()) {
      best_.refusal = "groups this narrow need the small tile of `block`";
    } else if (!best_.plan) {
      best_.refusal = fmt::format("W ({}) is more than {} can hold", describe_bytes(matrix_bytes()),
                                  team_ == Kernel::block     ? "one block"
                                  : team_ == Kernel::cluster ? "one cluster"
                                                             : "the GPU's SMs");
    }
    return best_;
  }

 private:
  Index matrix_bytes() const { return cell_.gates * units_ * units_ * element_bytes(shape_); }

  /// Keeping them apart takes the registers that a second quad of rows, or U, would have.
  bool has_narrow_groups() const { return shape_.depth() < units_; }

  bool may_fuse_input(int variant) const {
    const Index bytes = cell_.gates * shape_.hidden * shape_.input * element_bytes(shape_);
    return can_fuse_input(kernel_, variant, cell_) && shape_.may_fuse_input() && !has_narrow_groups() &&
           bytes <= std::numeric_limits<int>::max();
  }

  int most_quads(const RegisterTile& tile, int bands) const {
    if (has_narrow_groups()) return 1;
    if (kernel_ == Kernel::direct) return cell_.gates > 1 ? 2 : 1;
    return team_ == Kernel::block ? block_quads(cell_) : tile.threads / 32 / bands;
  }

  bool is_asked_for(const PersistentGeometry& geometry) const {
    if (!inquiry_.only) return true;
    const TeamNumbers numbers = numbers_of(geometry);
    return inquiry_.only->size() == numbers.size() + (shape_.training ? 2 : 1) &&
           std::equal(numbers.begin(), numbers.end(), inquiry_.only->begin());
  }

  bool is_asked_for(Pass pass, int splits) const {
    return !inquiry_.only || inquiry_.only->at(TeamNumbers{}.size() + static_cast<std::size_t>(pass)) == splits;
  }

  bool allows_input_form(const PersistentGeometry& geometry) const {
    if (geometry.fuses_input && (!may_fuse_input(geometry.variant) || shape_.input > gpu_.shared_bytes)) return false;
    if (shape_.fuses_input) return *shape_.fuses_input == geometry.fuses_input;
    // With U, a `block` runs the cells of two quads whatever its tile has.
    return !geometry.fuses_input || team_ != Kernel::block || geometry.tile_rows > kQuadRows;
  }

  /// Puts x in place of the ring, and U after W. So many `warps` multiply.
  void add_input(const RegisterTile& tile, int rows, int warps, BlockLayout& block) const {
    InputLayout& input = block.input;
    input.spans = static_cast<int>(shape_.input) * element_bytes(shape_) / kSpanBytes;
    input.warp_spans = ceil_div(input.spans, block.splits);
    input.pitch = conflict_free_pitch(input.spans);
    const bool alone = team_ == Kernel::block;
    input.bytes = alone ? buffer_bytes(kProductRows, input.pitch)
                        : ceil_div(rows, kProductRows) * input.warp_spans * kWarpSpanBytes;
    const int weights_bytes = block.shared_bytes - block.weights_at;
    block.weights_at = block.ring_at + (alone ? ring_depth(team_) : warps) * input.bytes;
    input.matrix_at = block.weights_at + weights_bytes;
    block.shared_bytes = input.matrix_at + warps * warp_input_bytes(team_, tile.fragments, input.warp_spans);
  }

  /// Gives nothing if the block would have too many warps or too much shared memory.
  std::optional<BlockLayout> lay_out(const PersistentGeometry& geometry, Pass pass, int splits) const {
    const RegisterTile tile = register_tile(kernel_, geometry.variant, cell_, pass);
    const bool scattering = scatters(team_, cell_, pass), alone = team_ == Kernel::block;
    const int gates = cell_.gates, sum_gates = pass == Pass::forward ? gates : 1;
    const int depth_bands = gates / sum_gates * (scattering ? geometry.block_bands : bands_);
    const bool cell_warps = has_cell_warps(kernel_, cell_, pass);
    const int sets = multiplying_sets(kernel_, shape_, geometry, pass);
    const int quads = ceil_div(geometry.tile_rows, kQuadRows);

    BlockLayout block{.item_warps = alone ? sets : geometry.block_bands * quads,
                      .depth_spans = ceil_div(depth_bands * kBandUnits * element_bytes(shape_), kSpanBytes),
                      .splits = splits};
    block.warps = cell_warps ? sets + block.item_warps : greater(sets * splits, block.item_warps);
    if (cell_warps && bands_ % geometry.block_bands != 0) return {};
    if (32 * block.warps > tile.threads || splits > block.depth_spans) return {};
    block.shared_spans = greater(ceil_div(block.depth_spans, splits) - tile.spans, 0);
    const int padded_spans = greater(block.depth_spans, alone ? tile.spans : 0);
    block.operand_pitch = team_ == Kernel::grid ? padded_spans * kSpanBytes : conflict_free_pitch(padded_spans);
    block.operand_bytes = buffer_bytes(geometry.tile_rows, block.operand_pitch);
    const bool has_partials = !alone && (kernel_ != Kernel::direct || scattering);
    block.partials_bytes =
        has_partials ? block.item_warps * unit_sums(cell_, pass, geometry.fuses_input) * kPartialBytes : 0;
    if (cell_.normalises) block.partials_bytes = kNormBytes;
    if (geometry.copies > 2 && Index{geometry.copies} * block.operand_bytes > kMostCopiedOperandBytes) return {};

    block.operand_at = team_ == Kernel::cluster ? 128 : 0;
    block.partials_at = block.operand_at + (team_ == Kernel::grid ? 0 : 2 * block.operand_bytes);
    block.partials_buffer_bytes = (scattering ? geometry.team_blocks : splits) * block.partials_bytes;
    block.ring_at = block.partials_at + (team_ == Kernel::cluster ? 2 : 1) * block.partials_buffer_bytes;
    if (cell_warps)
      block.ring_at += sets * kCellWarpUnits * kProductRows * 16 * (briefing_pieces(cell_) + outcome_pieces(cell_));
    block.weights_at = block.ring_at + block.item_warps * item_warp_bytes(team_, tile, cell_, shape_.precision, pass);
    block.shared_bytes = block.weights_at + sets * splits * block.shared_spans * tile.fragments * tile.fragment_bytes;
    if (geometry.fuses_input && pass == Pass::forward) add_input(tile, geometry.tile_rows, sets * splits, block);
    if (block.shared_bytes > gpu_.shared_bytes) return {};
    return block;
  }

  std::optional<PassPlan> plan_pass(const PersistentGeometry& geometry, Pass pass) const {
    const int most_splits =
        team_ == Kernel::block || kernel_ == Kernel::direct || scatters(team_, cell_, pass) ? 1 : 12;
    std::optional<PassPlan> best;
    for (int splits = 1; splits <= most_splits; ++splits) {
      if (!is_asked_for(pass, splits)) continue;
      const std::optional<BlockLayout> layout = lay_out(geometry, pass, splits);
      if (!layout) continue;
      const PassPlan plan{*layout,
                          persistent_step_cycles(gpu_, inquiry_.prices, shape_, kernel_, geometry, pass, *layout)};
      if (!best || plan.cycles.alone() < best->cycles.alone()) best = plan;
    }
    return best;
  }

  Index resident_teams(const PersistentGeometry& geometry) const {
    if (team_ == Kernel::grid) return gpu_.multiprocessors / geometry.team_blocks;
    if (team_ == Kernel::cluster) {
      return geometry.team_blocks <= kLargestCluster ? gpu_.resident_clusters.at(geometry.team_blocks) : 0;
    }
    const RegisterTile tile = register_tile(kernel_, geometry.variant, cell_, Pass::forward);
    const int shared_bytes = greater(geometry.layouts[0].shared_bytes, geometry.layouts[1].shared_bytes);
    const Index by_registers = tile.blocks_per_sm * tile.threads / (32 * geometry.layouts[0].warps);
    return gpu_.multiprocessors * lesser(by_registers, gpu_.shared_bytes / shared_bytes);
  }

  void consider_copies(PersistentGeometry geometry) {
    if (kernel_ != Kernel::mirrored) return consider(geometry);
    const int most = greater(geometry.team_blocks / kBlocksForEachCopy, 2);
    for (geometry.copies = 2; geometry.copies <= most; geometry.copies *= 2) consider(geometry);
  }

  void consider(PersistentGeometry geometry) {
    if (!is_asked_for(geometry) || !allows_input_form(geometry)) return;
    if (team_ != Kernel::block && resident_teams(geometry) == 0) return;
    std::vector<PassPlan> passes;
    for (const Pass pass : {Pass::forward, Pass::backward}) {
      if (pass == Pass::backward && !shape_.training) break;
      const std::optional<PassPlan> plan = plan_pass(geometry, pass);
      if (!plan) return;
      geometry.layouts.at(passes.size()) = plan->layout;
      passes.push_back(*plan);
    }
    if (inquiry_.all) inquiry_.all->push_back(division_of(geometry, passes));
    const Index resident = resident_teams(geometry), tiles = ceil_div(shape_.rows, geometry.tile_rows);
    const Index side_by_side = shape_.side_by_side, for_bundle = resident / bundles_;
    if (team_ != Kernel::grid) {
      const Index all_tiles = tiles * bundles_ * side_by_side;
      geometry.teams = lesser(tiles, greater(for_bundle, Index{1}));
      weigh(geometry, passes, lesser(all_tiles, resident), ceil_div(all_tiles, resident));
      return;
    }
    for (Index at_once = 1; at_once <= lesser(side_by_side, for_bundle); ++at_once) {
      geometry.teams = lesser(tiles, for_bundle / at_once);
      weigh(geometry, passes, geometry.teams * bundles_ * at_once,
            ceil_div(tiles, geometry.teams) * ceil_div(side_by_side, at_once));
    }
  }

  /// Estimates the time, and keeps the geometry if it is the best so far. `teams` are at work together, in so many
  /// `waves`, for all the recurrences that run side by side.
  void weigh(const PersistentGeometry& geometry, const std::vector<PassPlan>& passes, Index teams, Index waves) {
    const Index blocks = teams * geometry.team_blocks, busy = lesser<Index>(blocks, gpu_.multiprocessors);
    const double l2_rate = l2_bytes_per_sm_cycle(gpu_, real(busy)), sharing = real(ceil_div(blocks, busy));
    const double start =
        microseconds_of(gpu_, inquiry_.prices.start_cycles + real(matrix_bytes() / geometry.team_blocks) / l2_rate);
    const double steps = real(shape_.steps), side_by_side = shape_.side_by_side;
    // Unless the kernel multiplies by U, that product is a further launch.
    double total =
        geometry.fuses_input ? 0 : kLaunchMicroseconds + side_by_side * steps * input_term_microseconds(gpu_, shape_);
    double forward_step = 0;
    for (std::size_t pass = 0; pass < passes.size(); ++pass) {
      const StepCycles& cycles = passes[pass].cycles;
      const double step = microseconds_of(gpu_, greater(cycles.alone(), kSharedBusyShare * sharing * cycles.busy));
      total += kLaunchMicroseconds + greater(real(waves) * (start + steps * step),
                                             side_by_side * steps * traffic_microseconds(gpu_, shape_, Pass(pass)));
      if (pass == 0) forward_step = step;
    }
    const double score = total * (1 + kCrowdingPenalty * real(busy) / gpu_.multiprocessors);
    if (score >= best_score_) return;
    best_score_ = score;
    best_ = {.plan = describe(geometry, start, forward_step),
             .division = division_of(geometry, passes),
             .microseconds = total};
  }

  LayerPlan describe(const PersistentGeometry& geometry, double start, double step) const {
    const Index tiles = ceil_div(shape_.rows, geometry.tile_rows), teams = bundles_ * geometry.teams;
    const BlockLayout& forward = geometry.layout(Pass::forward);
    LayerPlan plan = blank_plan(shape_, kernel_);
    plan.summary = fmt::format("{}: {} x {} blocks of {} threads, tiles of {} rows, W in registers{}{}{}",
                               name_of(kernel_), teams, geometry.team_blocks, 32 * forward.warps, geometry.tile_rows,
                               forward.shared_spans > 0 ? " and shared memory" : "",
                               geometry.fuses_input ? ", U in shared memory" : "",
                               geometry.copies > 1 ? fmt::format(", {} copies of the operand", geometry.copies) : "");
    plan.fuses_input = geometry.fuses_input;
    if (kernel_ == Kernel::block && geometry.tile_rows > kQuadRows) plan.partial_sum_rows = tiles;
    if (team_ == Kernel::grid) {
      const int operand_bytes = greater(forward.operand_bytes, geometry.layout(Pass::backward).operand_bytes);
      plan.scratch_bytes = teams * (kCounterBytes + Index{geometry.copies} * kGridBuffers * operand_bytes);
    }
    plan.multiprocessors = static_cast<int>(lesser<Index>(teams * geometry.team_blocks, gpu_.multiprocessors));
    const Index threads = Index{32} * teams * geometry.team_blocks * forward.warps;
    plan.most_copied_bytes = threads <= kMostCopyingThreads ? kCopiedBytesPerThread * threads : 0;
    plan.start_microseconds = start;
    plan.step_microseconds = step * real(ceil_div(tiles, geometry.teams));
    plan.geometry = geometry;
    return plan;
  }

  const GpuModel& gpu_;
  const LayerShape& shape_;
  const CellDescription& cell_;
  const Inquiry& inquiry_;
  Kernel kernel_, team_;
  Index units_, bundles_;  ///< A team has one of so many bundles, of so many units.
  int bands_;
  Candidate best_;
  double best_score_ = std::numeric_limits<double>::infinity();
};

}  // namespace

Candidate persistent_candidate(const GpuModel& gpu, const LayerShape& shape, Kernel kernel, const Inquiry& inquiry) {
  return Search(gpu, shape, kernel, inquiry).run();
}

}  // namespace elman

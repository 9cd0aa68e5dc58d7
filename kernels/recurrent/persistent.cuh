#pragma once

// The time loop of every persistent kernel: all cells, both passes, and the three kinds of team.

#include <type_traits>

#include "recurrent/backward_items.cuh"
#include "recurrent/forward_items.cuh"
#include "recurrent/longest_row.cuh"

namespace elman::kernels {

/// The tile that starts at a row. Every warp of a team works it out for itself, and gets the same.
ELMAN_DEVICE Tile tile_at(const PersistentArguments& arguments, int first_row) {
  const Timeline& timeline = arguments.layer.timeline;
  const auto rows = static_cast<int>(lesser<Index>(arguments.tile_rows, timeline.rows - first_row));
  return {first_row, rows, longest_row(timeline, first_row, rows)};
}

template <class Config>
using ItemsOf = std::conditional_t<Config::kForward, ForwardItems<Config>, BackwardItems<Config>>;

/// Takes one tile through the sequence.
///
/// The critical path runs from `advance` through `publish` and the product back to `advance`. Global memory is touched,
/// and `prepare` does what it can, wherever the team has to wait anyway: while the operand is on its way if it
/// travels, and otherwise after the product has been started.
template <class Config, class Items = ItemsOf<Config>, class Team>
ELMAN_DEVICE void run_tile(const PersistentArguments& arguments, Team& team, const Tile& tile) {
  constexpr bool kOperandTravels = Config::kTeam != Kernel::block && !Config::kScatters;
  constexpr bool kPreparesEarly = kOperandTravels && Config::kTile.threads <= 256;
  const FirstItem first_item = team.begin_tile(tile);
  Items items(arguments, tile, first_item, uniform(thread_warp()));
  typename Items::Outgoing outgoing{};
  if (first_item.warp_has_items) items.begin(outgoing);
  ELMAN_NO_UNROLL
  for (int iteration = 0; iteration < tile.steps;) {
    items.look_up_resets(iteration);
    ELMAN_NO_UNROLL
    do {
      // `incoming` and `outgoing` start afresh in every iteration, so that no register is held for them longer than it
      // must be.
      typename Items::Incoming incoming{};
      team.begin_iteration(iteration);
      team.publish(tile, first_item, outgoing.operands);
      if (!kOperandTravels) team.multiply(tile, iteration);
      if (first_item.warp_has_items) items.access_memory(iteration, outgoing);
      if (kOperandTravels && !kPreparesEarly) team.multiply(tile, iteration);
      if (first_item.warp_has_items) items.prepare(iteration, incoming);
      if (kPreparesEarly) team.multiply(tile, iteration);
      outgoing = {};
      team.await_products(first_item);
      if (first_item.warp_has_items) {
        team.add_products(incoming.sums);
        items.advance(iteration, incoming, outgoing);
      }
    } while (++iteration % kResetIterations != 0 && iteration < tile.steps);
  }
  if (first_item.warp_has_items) items.finish(outgoing);
}

/// All of the launch's threads share this copy, which is small.
ELMAN_DEVICE void copy_for_backward(const CopiedBytes& copied) {
  constexpr int kInFlight = 4;
  const int threads = ptx::grid_x() * ptx::grid_y() * ptx::block_threads();
  const int thread = (ptx::block_y() * ptx::grid_x() + ptx::block_x()) * ptx::block_threads() + ptx::thread_index();
  ELMAN_NO_UNROLL
  for (int first = thread; first < copied.pieces; first += kInFlight * threads) {
    Words<4> pieces[kInFlight] = {};
    ELMAN_UNROLL
    for (int i = 0; i < kInFlight; ++i) {
      if (first + i * threads < copied.pieces)
        pieces[i] = load<Words<4>>(ptx::index_bytes(copied.from, first + i * threads, 16));
    }
    ELMAN_UNROLL
    for (int i = 0; i < kInFlight; ++i) {
      ptx::store_global(ptx::index_bytes(copied.to, first + i * threads, 16), pieces[i],
                        first + i * threads < copied.pieces);
    }
  }
}

ELMAN_DEVICE void copy_weights_for_backward(const PersistentArguments& arguments) {
  if (arguments.copied[0].pieces == 0) return;
  ELMAN_NO_UNROLL
  for (const CopiedBytes& copied : arguments.copied) copy_for_backward(copied);
}

/// Runs all the steps of a layer's pass in one launch, so that W leaves global memory only once.
///
/// Work:     see persistent_geometry.h. A tile stops at its own longest row, and then fills the padding with zeros.
/// Sync:     see the team. Teams never wait for each other.
/// Numerics: sums are fp32 and in a fixed order, which does not depend on the batch or on a row's place in it.
template <class Config, class Team>
ELMAN_KERNEL(Config::kThreads, Config::kBlocksPerSm)
persistent_pass(ELMAN_PARAMETER PersistentArguments arguments) {
  if (ptx::arch() < (Config::kTeam == Kernel::cluster ? 90 : 80)) ptx::trap();
  if (arguments.layer.timeline.is_skipped()) return;
  if (Config::kForward) copy_weights_for_backward(arguments);
  Team team(arguments, uniform(thread_warp()));
  int first_row = team.index() * arguments.tile_rows;
  if constexpr (Config::kTeam == Kernel::grid) {
    // Its blocks must all be resident, so tiles cannot queue as further blocks.
    ELMAN_NO_UNROLL
    for (; first_row < arguments.layer.timeline.rows; first_row += arguments.bundle_rows * arguments.tile_rows) {
      run_tile<Config>(arguments, team, tile_at(arguments, first_row));
    }
  } else {
    const Tile tile = tile_at(arguments, first_row);
    if constexpr (Config::kTeam == Kernel::block && Config::kQuads < Config::kMostQuads) {
      if (tile.rows > kQuadRows || (!Config::kForward && arguments.partial_sums))
        return run_tile<typename Config::WithTwoQuads>(arguments, team, tile);
    }
    run_tile<Config>(arguments, team, tile);
  }
  team.leave();
}

}  // namespace elman::kernels

#include "gpu_plan/persistent_cost.h"

#include "gpu_plan/candidate.h"

namespace elman {
namespace {

/// A warp runs on one of so many, each with a tensor core and a path from shared memory of its own.
constexpr int kSchedulers = 4;

constexpr double kH100ProductCycles = 6.2;

/// Cycles for each of the things that a step has. Those of a scheduler are for its busiest.
struct Prices {
  double step = 0;
  double further_product = 0;
  double tensor_share = 0;                ///< Of the time that the tensor cores are busy.
  double operand_span = 0;                ///< Of a scheduler.
  double shared_half = 0;                 ///< Of a scheduler: half a fragment that comes from shared memory.
  double shared_start = 0;                ///< For each product that has any.
  double gated_item = 0, plain_item = 0;  ///< Of a scheduler.
  double row_access = 0;                  ///< A group's row in global memory.
  double partial_store = 0;               ///< Of a scheduler.
  double warp = 0, peer = 0;
  double travelling_byte = 0;  ///< That a block sends in a cluster, or loads in a grid.
  double trip = 0;             ///< To L2 and back.
  /// Of `step`, what U x can fill while the state travels. It is not fitted: a store takes at least so long to reach
  /// L2.
  double idle = 0;
};

constexpr Prices kBlockPrices{.step = 112,
                              .tensor_share = 0.26,
                              .operand_span = 11,
                              .shared_half = 20,
                              .gated_item = 278,
                              .plain_item = 90,
                              .row_access = 1.7};
constexpr Prices kClusterPrices{.step = 700,
                                .further_product = 315,
                                .tensor_share = 0.04,
                                .operand_span = 19,
                                .shared_half = 13,
                                .shared_start = 227,
                                .gated_item = 277,
                                .plain_item = 127,
                                .partial_store = 19.5,
                                .warp = 6,
                                .peer = 5,
                                .travelling_byte = 0.078};
constexpr Prices kGridPrices{.step = 1300,
                             .further_product = 400,
                             .shared_half = 13,
                             .gated_item = 118,
                             .row_access = 3,
                             .partial_store = 10,
                             .warp = 13,
                             .peer = 7,
                             .travelling_byte = 0.014,
                             .trip = 390,
                             .idle = 400};

const Prices& prices_of(Kernel team) {
  return team == Kernel::block ? kBlockPrices : team == Kernel::cluster ? kClusterPrices : kGridPrices;
}

/// The cycles for which a scheduler's tensor core is busy with so many fragments.
double tensor_cycles(const GpuModel& gpu, const LayerShape& shape, int fragments) {
  const double fragment_flops = 2.0 * kFragmentBytes / element_bytes(shape) * kProductRows;
  return kSchedulers * fragments * fragment_flops / flops_per_sm_cycle(gpu, shape.precision, Instruction::warp_mma);
}

/// What U x adds to a step, where a scheduler has so many `warps`. It is bound by shared memory or the tensor cores.
double input_cycles(const GpuModel& gpu, const LayerShape& shape, Kernel team, int rows, int warps, int fragments,
                    int warp_spans) {
  if (warp_spans == 0) return 0;
  const Prices& price = prices_of(team);
  const int spans = warps * warp_spans;
  const double tensor = tensor_cycles(gpu, shape, spans * fragments);
  if (team == Kernel::block) {
    // Two turns share each load of U, and the second's terms are stored and loaded again.
    return greater(spans * price.operand_span + (spans + warps) * fragments * price.shared_half, tensor);
  }
  const double product = kClusterPrices.shared_start + greater(spans * (2 * fragments + 2) * price.shared_half, tensor);
  return greater(product - price.idle, 0.0) + (ceil_div(rows, kProductRows) - 1) * product;
}

}  // namespace

StepCycles persistent_step_cycles(const GpuModel& gpu, const LayerShape& shape, Kernel team,
                                  const PersistentGeometry& geometry, Pass pass, const BlockLayout& block) {
  const Prices& price = prices_of(team);
  const RegisterTile tile = register_tile(team, geometry.variant, shape.cell, pass);
  const bool scattering = scatters(team, shape.cell, pass), alone = team == Kernel::block;
  const bool gated = gate_count(shape.cell) > 1;
  const int groups = scattering ? static_cast<int>(shape.hidden / kGroupUnits) : geometry.block_groups;
  const int readers = ceil_div(groups, tile.groups), warps = ceil_div(readers * block.splits, kSchedulers);
  const int spans = greater(ceil_div(block.depth_spans, block.splits), alone ? tile.spans : 0);
  const int products = ceil_div(geometry.tile_rows, kProductRows), quads = ceil_div(geometry.tile_rows, kQuadRows);
  const int items = ceil_div(block.item_warps, kSchedulers) * (alone ? tile.groups * quads : 1);

  const double tensor = tensor_cycles(gpu, shape, warps * spans * tile.fragments);
  // The prices are an H100's, whose products mostly hide behind their loads. Slower tensor cores do not.
  const double beyond_h100 = greater(tensor - 2 * warps * spans * tile.fragments * kH100ProductCycles, 0.0);
  const double loads =
      warps * (spans * price.operand_span + 2 * block.shared_spans * tile.fragments * price.shared_half);
  const double trips = team == Kernel::grid ? ceil_div(spans, spans_in_flight(team, tile)) : 0;
  const Index travelling = team == Kernel::grid ? Index{readers} * block.depth_spans * kSpanBytes
                                                : shape.hidden * (scattering ? 4 : element_bytes(shape));

  const double besides_products = items * (gated ? price.gated_item : price.plain_item) +
                                  geometry.tile_rows * geometry.block_groups * (gated ? 4 : 1.5) * price.row_access +
                                  warps * quads * tile.fragments * price.partial_store + block.warps * price.warp;
  const double waiting = price.step + (products - 1) * price.further_product +
                         products * ((block.shared_spans > 0 ? price.shared_start : 0) + trips * price.trip) +
                         geometry.team_blocks * price.peer +
                         real(geometry.tile_rows * travelling) * price.travelling_byte;
  const double input =
      input_cycles(gpu, shape, team, geometry.tile_rows, warps, tile.fragments, block.input.warp_spans);
  return {.busy = products * (loads + price.tensor_share * tensor + beyond_h100) + besides_products + input,
          .waiting = waiting};
}

}  // namespace elman

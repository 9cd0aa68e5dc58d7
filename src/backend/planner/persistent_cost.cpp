#include "backend/planner/persistent_cost.h"

#include "backend/planner/candidate.h"

namespace elman {
namespace {

/// An SM has so many warp schedulers, each with a tensor core and a path from shared memory of its own.
constexpr int kSchedulers = 4;

constexpr double kH100ProductCycles = 6.2;

/// What U x can fill of a `grid` step while the state travels. It is not fitted: a store takes at least so long to
/// reach L2.
constexpr double kGridIdleCycles = 400;

/// The candidates' own costs, which no record has fitted: the exchange of partial sums that `direct` spares, a warp's
/// halving of a span, and a store to a further copy of the operand.
constexpr double kPartialsCycles = 130, kHalvingCycles = 12, kCopyCycles = 10;

const TeamPrices& prices_of(const Prices& prices, Kernel team) {
  return team == Kernel::block ? prices.block : team == Kernel::cluster ? prices.cluster : prices.grid;
}

/// The cycles for which a scheduler's tensor core is busy with so many fragments.
double tensor_cycles(const GpuModel& gpu, const LayerShape& shape, int fragments) {
  const double fragment_flops = 2.0 * kFragmentBytes / element_bytes(shape) * kProductRows;
  return kSchedulers * fragments * fragment_flops / flops_per_sm_cycle(gpu, shape.precision, Instruction::warp_mma);
}

/// What U x adds to a step, where a scheduler has so many `warps`. It is bound by shared memory or the tensor cores.
double input_cycles(const GpuModel& gpu, const Prices& prices, const LayerShape& shape, Kernel team, int rows,
                    int warps, int fragments, int warp_spans) {
  if (warp_spans == 0) return 0;
  const TeamPrices& price = prices_of(prices, team);
  const int spans = warps * warp_spans;
  const double tensor = tensor_cycles(gpu, shape, spans * fragments);
  if (team == Kernel::block) {
    // Two iterations share each load of U, and the second's terms are stored and loaded again.
    return greater(spans * price.operand_span + (spans + warps) * fragments * price.shared_half, tensor);
  }
  const double product = prices.cluster.shared_start + greater(spans * (2 * fragments + 2) * price.shared_half, tensor);
  const double idle = team == Kernel::grid ? kGridIdleCycles : 0;
  return greater(product - idle, 0.0) + (ceil_div(rows, kProductRows) - 1) * product;
}

}  // namespace

int multiplying_sets(Kernel kernel, const LayerShape& shape, const PersistentGeometry& geometry, Pass pass) {
  const CellDescription& cell = description_of(shape.cell);
  if (has_cell_warps(kernel, cell, pass)) return geometry.block_bands * kBandUnits / kCellWarpUnits;
  const int bands = scatters(family_of(kernel), cell, pass) ? geometry.team_units / kBandUnits : geometry.block_bands;
  return ceil_div(bands, register_tile(kernel, geometry.variant, cell, pass).bands);
}

StepCycles persistent_step_cycles(const GpuModel& gpu, const Prices& prices, const LayerShape& shape, Kernel kernel,
                                  const PersistentGeometry& geometry, Pass pass, const BlockLayout& block) {
  const Kernel team = family_of(kernel);
  const TeamPrices& price = prices_of(prices, team);
  const CellDescription& cell = description_of(shape.cell);
  const RegisterTile tile = register_tile(kernel, geometry.variant, cell, pass);
  const bool scattering = scatters(team, cell, pass), alone = team == Kernel::block;
  const bool gated = cell.gates > 1;
  const int readers = multiplying_sets(kernel, shape, geometry, pass),
            warps = ceil_div(readers * block.splits, kSchedulers);
  const int spans = greater(ceil_div(block.depth_spans, block.splits), alone ? tile.spans : 0);
  const int products = ceil_div(geometry.tile_rows, kProductRows), quads = ceil_div(geometry.tile_rows, kQuadRows);
  const int items = ceil_div(block.item_warps, kSchedulers) * (alone ? tile.bands * quads : 1);

  const bool halves = multiplies_halves(kernel);
  const int span_products = (halves ? 1 : 2) * tile.fragments;
  const double tensor = tensor_cycles(gpu, shape, warps * spans * span_products) / 2;
  // The prices are an H100's, whose products mostly hide behind their loads. Slower tensor cores do not.
  const double beyond_h100 = greater(tensor - warps * spans * span_products * kH100ProductCycles, 0.0);
  const double loads = warps * (spans * (price.operand_span + (halves ? kHalvingCycles : 0)) +
                                block.shared_spans * span_products * price.shared_half);
  const double trips = team == Kernel::grid ? ceil_div(spans, spans_in_flight(team, tile)) : 0;
  const Index travelling = team == Kernel::grid ? Index{readers} * block.depth_spans * kSpanBytes
                                                : Index{geometry.team_units} * (scattering ? 4 : element_bytes(shape));

  const double besides_products = items * (gated ? price.gated_item : price.plain_item) +
                                  geometry.tile_rows * geometry.block_bands * (gated ? 4 : 1.5) * price.row_access +
                                  warps * quads * tile.fragments * price.partial_store + block.warps * price.warp;
  const double copying = (geometry.copies - 1) * (pass == Pass::forward ? 1 : cell.gates) * kCopyCycles;
  const double spared = kernel == Kernel::direct && !scattering ? kPartialsCycles : 0;
  const double waiting = price.step + (products - 1) * price.further_product +
                         products * ((block.shared_spans > 0 ? price.shared_start : 0) + trips * price.trip) +
                         geometry.team_blocks * price.peer / geometry.copies + copying - spared +
                         real(geometry.tile_rows * travelling) * price.travelling_byte;
  const double input =
      input_cycles(gpu, prices, shape, team, geometry.tile_rows, warps, tile.fragments, block.input.warp_spans);
  return {.busy = products * (loads + price.tensor_share * tensor + beyond_h100) + besides_products + input,
          .waiting = waiting};
}

}  // namespace elman

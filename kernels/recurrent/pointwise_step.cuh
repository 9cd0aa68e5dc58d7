#pragma once

#include "recurrent/step_items.cuh"

namespace elman::kernels {

inline constexpr int kPointwiseThreads = 128;
/// The shared memory of a step that normalises: two sums from each warp.
inline constexpr int kNormalisedStepBytes = 2 * kPointwiseThreads / kWarpLanes * 4;

template <class Format>
ELMAN_DEVICE void add_run(const void* address, float (&sums)[kStepUnits]) {
  float terms[kStepUnits];
  load_floats<Format>(address, terms);
  ELMAN_UNROLL
  for (int unit = 0; unit < kStepUnits; ++unit) sums[unit] += terms[unit];
}

/// An item's part of one of so many gates' products, or zeros if there are none.
template <int kGates>
ELMAN_DEVICE void load_products(const StepArguments& step, const float* products, int row, int gate, int unit,
                                float (&values)[kStepUnits]) {
  const Index at = Index{row} * kGates * step.hidden + (gate * step.hidden + unit);
  unpack<Fp32>(products ? load<Words<kStepUnits>>(products + at) : Words<kStepUnits>{}, values);
}

template <class Cell, class Format, Pass kPass, class Cells>
ELMAN_DEVICE void run_item(const StepArguments& step, const float* products, int row, int unit, Cells&& cells) {
  constexpr bool kForward = kPass == Pass::forward;
  constexpr int kGates = kForward ? Cell::kGates : 1;
  StepItem<Cell, Format, kPass> item;
  const StepView view = view_of(step);
  StatesInMemory<Cell> home;
  item.load_inputs(view, row, unit, RowStatus(view, row));
  item.load_state(view, home);
  float sums[item.kSums][kStepUnits] = {};
  ELMAN_UNROLL
  for (int gate = 0; gate < kGates; ++gate) {
    load_products<kGates>(step, products, row, gate, unit, sums[kForward ? Cell::preactivation_of_recurrent(gate) : 0]);
    if (kForward && step.input.data) {
      const std::byte* terms = ptx::index_bytes(step.input.data, row, step.input.row_bytes);
      add_run<Format>(terms + (gate * step.hidden + unit) * kElementBytes<Format>, sums[gate]);
    }
  }
  ELMAN_UNROLL
  for (int sum = 0; sum < item.kSums; ++sum) {
    if (kForward && step.bias) add_run<Fp32>(step.bias + (sum * step.hidden + unit), sums[sum]);
  }
  item.finish(view, sums, home, cells);
}

/// One step's cell, with an item for each thread, on products that cuBLAS has made.
template <class CellType, class Format, Pass kPass>
ELMAN_KERNEL(kPointwiseThreads, 1)
pointwise_step(ELMAN_PARAMETER PointwiseArguments arguments) {
  using Cell = DeviceCell<CellType, Format>;
  const StepArguments& step = arguments.step;
  const Index first_unit = grid_thread() * kStepUnits;
  const auto row = static_cast<int>(first_unit / step.hidden);
  const auto unit = static_cast<int>(first_unit - Index{row} * step.hidden);
  ptx::await_previous_kernel();
  ptx::release_next_kernel();
  if (row < step.timeline.rows) run_item<Cell, Format, kPass>(step, arguments.products, row, unit, PlainCells<Cell>{});
}

}  // namespace elman::kernels

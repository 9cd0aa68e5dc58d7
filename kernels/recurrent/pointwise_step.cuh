#pragma once

#include "recurrent/step_items.cuh"

namespace elman::kernels {

inline constexpr int kPointwiseThreads = 128;

/// One step's cell, with an item for each thread, on products that cuBLAS has made.
template <class Cell, class Format, Pass kPass>
ELMAN_KERNEL(kPointwiseThreads, 1)
pointwise_step(ELMAN_PARAMETER PointwiseArguments arguments) {
  constexpr bool kForward = kPass == Pass::forward;
  constexpr int kGates = kForward ? Cell::kGates : 1;
  const LayerArguments& layer = arguments.step.layer;
  const Index first_unit = (Index{ptx::block_x()} * kPointwiseThreads + ptx::thread_index()) * kStepUnits;
  const Index row = first_unit / layer.hidden;
  const auto unit = static_cast<int>(first_unit - row * layer.hidden);
  if (row >= layer.timeline.rows) return;

  StepItem<Cell, Format, kPass> item;
  item.load(arguments.step, row, unit);
  float sums[item.kSums][kStepUnits] = {};
  ELMAN_UNROLL
  for (int gate = 0; gate < kGates; ++gate) {
    const int column = gate * layer.hidden + unit;
    if (arguments.products) {
      load_floats<Fp32>(arguments.products + (row * kGates * layer.hidden + column), sums[Cell::slot_of(gate)]);
    }
    if (!kForward || !layer.input.data || arguments.step.step == kNoStep) continue;
    float term[kStepUnits];
    load_floats<Format>(layer.input.at(arguments.step.step, row) + column * kElementBytes<Format>, term);
    ELMAN_UNROLL
    for (int i = 0; i < kStepUnits; ++i) sums[gate][i] += term[i];
  }
  item.finish(arguments.step, sums);
}

}  // namespace elman::kernels

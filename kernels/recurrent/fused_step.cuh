#pragma once

#include "recurrent/step_items.cuh"
#include "recurrent/tile_product.cuh"

namespace elman::kernels {

/// The phases of fused_step. The tile's sums pass through shared memory, over the pipeline's stages, so that the cell
/// reads and writes global memory in whole rows.
template <class Shape, class Cell, class Format, Pass kPass>
class FusedStep {
  using Item = StepItem<Cell, Format, kPass>;
  using Product = TileProduct<Shape, Format>;
  /// The padding keeps the rows of an accumulator in different banks.
  static constexpr int kPitch = Item::kSums * Shape::kUnits + 8;
  static_assert(Shape::kRows * kPitch * 4 <= Shape::kStages * Shape::kStageBytes);

 public:
  ELMAN_DEVICE explicit FusedStep(const FusedStepArguments& arguments) : arguments_(arguments) {
    const LayerArguments& layer = arguments.step.layer;
    const int tiles_across = ceil_div(layer.hidden, Shape::kUnits);
    corner_.first_row = Index{ptx::block_x() / tiles_across} * Shape::kRows;
    corner_.first_unit = ptx::block_x() % tiles_across * Shape::kUnits;
    corner_.rows = static_cast<int>(lesser<Index>(Shape::kRows, layer.timeline.rows - corner_.first_row));
    corner_.units = lesser(Shape::kUnits, layer.hidden - corner_.first_unit);
    std::byte* shared = ptx::shared_memory();
    shared_ = shared + (-ptx::shared_address(shared) & (kSwizzleBytes - 1));
  }

  /// Whether any of the tile's rows has the step that the product belongs to. All threads get the same answer.
  ELMAN_DEVICE bool needs_product() const {
    const Timeline& timeline = arguments_.step.layer.timeline;
    if (!timeline.lengths) return true;
    const Index step = timeline.first_step + (kPass == Pass::forward ? arguments_.step.step : arguments_.step.other);
    bool any = false;
    ELMAN_UNROLL
    for (int first = 0; first < Shape::kRows; first += kWarpLanes) {
      const int row = lesser(first + (ptx::thread_index() & (kWarpLanes - 1)), corner_.rows - 1);
      any |= step < timeline.length(corner_.first_row + row);
    }
    return ptx::ballot(any) != 0;
  }

  ELMAN_DEVICE void multiply() const {
    // The GRU's candidate takes U x and W h apart, so its sums are set aside between the two.
    constexpr bool kSetsAside = Item::kSums > Shape::kGates;
    constexpr int kPerGate = Product::kPerGate, kLastGate = (Shape::kGates - 1) * kPerGate;
    Product product(arguments_, corner_, shared_);
    float set_aside[kPerGate][4] = {};
    product.add(arguments_.first);
    if constexpr (kSetsAside) {
      ELMAN_UNROLL
      for (int i = 0; i < 4 * Shape::kGates * kPerGate; ++i) {
        float& sum = product.sums[i / 4][i % 4];
        if (i / 4 >= kLastGate) set_aside[i / 4 % kPerGate][i % 4] = sum;
        // Adding zero makes every sum a new value. If only some are, ptxas serialises the warpgroup's products.
        sum = i / 4 >= kLastGate ? 0 : sum + 0.0F;
      }
    }
    if (kPass == Pass::forward || Cell::kSlots > Cell::kGates) product.add(arguments_.second);
    ptx::sync_block();
    ELMAN_UNROLL
    for (int i = 0; i < Shape::kGates * kPerGate; ++i) {
      put(i, Cell::slot_of(i / kPerGate), product.sums[i]);
      if (kSetsAside && i >= kLastGate) put(i, Shape::kGates - 1, set_aside[i % kPerGate]);
    }
    ptx::sync_block();
  }

  /// Where the product was not needed, the items ignore the sums.
  ELMAN_DEVICE void run_items() const {
    constexpr int kAcross = Shape::kUnits / kStepUnits, kDown = Shape::kThreads / kAcross;
    constexpr int kInFlight = Cell::kGated && kPass == Pass::backward ? 2 : 4;
    const int unit = ptx::thread_index() % kAcross * kStepUnits;
    if (unit >= corner_.units) return;
    ELMAN_NO_UNROLL
    for (int first = ptx::thread_index() / kAcross; first < corner_.rows; first += kInFlight * kDown) {
      Item items[kInFlight];
      ELMAN_UNROLL
      for (int i = 0; i < kInFlight; ++i) {
        const int row = first + i * kDown;
        if (row < corner_.rows) items[i].load(arguments_.step, corner_.first_row + row, corner_.first_unit + unit);
      }
      ELMAN_UNROLL
      for (int i = 0; i < kInFlight; ++i) {
        const int row = first + i * kDown;
        if (row >= corner_.rows) break;
        float sums[Item::kSums][kStepUnits];
        ELMAN_UNROLL
        for (int slot = 0; slot < Item::kSums; ++slot) load_floats<Fp32>(sum_at(row, slot, unit), sums[slot]);
        items[i].finish(arguments_.step, sums);
      }
    }
  }

 private:
  ELMAN_DEVICE std::byte* sum_at(int row, int slot, int unit) const {
    return shared_ + 4 * (row * kPitch + slot * Shape::kUnits + unit);
  }

  ELMAN_DEVICE void put(int accumulator, int slot, const float (&values)[4]) const {
    ELMAN_UNROLL
    for (int half = 0; half < 2; ++half) {
      const float pair[2] = {values[2 * half], values[2 * half + 1]};
      store_floats<Fp32>(sum_at(Product::row_of(accumulator) + 8 * half, slot, Product::unit_of(accumulator)), pair);
    }
  }

  const FusedStepArguments& arguments_;
  StepCorner corner_;
  std::byte* shared_ = nullptr;
};

/// One step for a large batch: a tensor-core product with the cell in its epilogue.
///
/// Forward multiplies [x; h] by [U W], so neither U x nor the pre-activations reach global memory. Backward multiplies
/// the other step's slot gradients by W, and takes this step's cell back. A tile that is all padding skips the product.
template <class Shape, class Cell, class Format, Pass kPass>
ELMAN_KERNEL(Shape::kThreads, Shape::kBlocksPerSm)
fused_step(ELMAN_PARAMETER FusedStepArguments arguments) {
  if (ptx::arch() < 80) ptx::trap();
  const FusedStep<Shape, Cell, Format, kPass> step(arguments);
  if (step.needs_product()) step.multiply();
  step.run_items();
}

}  // namespace elman::kernels

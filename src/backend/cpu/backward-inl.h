// The backward time loop, written once for all cells.

#if defined(ELMAN_CPU_BACKWARD_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ELMAN_CPU_BACKWARD_INL_H
#undef ELMAN_CPU_BACKWARD_INL_H
#else
#define ELMAN_CPU_BACKWARD_INL_H
#endif

#include "backend/cpu/block-inl.h"
#include "backend/cpu/normalised_step-inl.h"

HWY_BEFORE_NAMESPACE();
namespace elman::cpu::HWY_NAMESPACE {

template <class CellType>
class BackwardLoop : Block<LayerBackwardOp> {
 public:
  static void run(const LayerPlan& layer, const LayerBackwardOp& operation, const Assignment& assignment) {
    BackwardLoop(layer, operation, assignment).run_steps();
  }

 private:
  using Cell = cells::Compiled<CellType, VectorMath>;
  static constexpr int kPreactivations = Cell::kPreactivations, kStates = Cell::kStates;
  static constexpr int kSaved = saved_count(Cell::kDescription), kOfNorms = Cell::kDescription.norm_parameters();

  BackwardLoop(const LayerPlan& layer, const LayerBackwardOp& operation, const Assignment& assignment)
      : Block(layer, Pass::backward, operation, assignment),
        products_(Tensor::matrix(assignment.terms, DType::f32, rows.size(), output)),
        d_unprojected_{assignment.scratch, scratch_count(layer.shape)} {}

  void run_steps() {
    const Timeline& timeline = op.timeline;
    for (Index iteration = 0; iteration < timeline.steps; ++iteration) {
      step_ = timeline.reverse ? iteration : timeline.steps - 1 - iteration;
      const bool odd = iteration % 2 != 0;
      const Rows live_now = live_rows(step_, [this](Index row) { pad(row); });
      add_step_gradients(live_now);
      if (Cell::kDescription.can_project && projected) {
        for (const Index row : live_now) gather_projected(row);
        if (!meet()) return;
        for_each_tile(live_now, units, odd, [this](Rows tile_rows, Range columns) { unproject(tile_rows, columns); });
      } else if constexpr (!Cell::kNormalises) {
        for (const Index row : live_now) differentiate(row);
      }
      if constexpr (Cell::kNormalises) differentiate_normalised(live_now);
      if (!meet()) return;
      if (unpacked) {
        step_back_unpacked(live_now);
      } else {
        each_bundle(outputs, [&](Range bundle) {
          for_each_tile(live_now, bundle, odd,
                        [&](Rows tile_rows, Range columns) { step_back(tile_rows, columns, bundle); });
        });
      }
      for (const Index row : live_now) {
        if (resets(step_, row)) cut(row);
      }
    }
  }

  void pad(Index row) const {
    float* d_preactivations = row_of(op.d_preactivations, step_, row);
    for (int which = 0; which < Cell::kGradients; ++which) clear(d_preactivations + which * hidden, units);
    if (projected) clear(row_of(op.d_projected, step_, row), outputs);
  }

  void add_step_gradients(Rows live_now) const {
    for (int which = 1; which < kStates; ++which) {
      if (!op.d_step_states.of[which]) continue;
      for (const Index row : live_now) {
        const float* given = at_step(op.d_step_states, which, step_, row);
        float* d_state = op.d_state.of[which] + row * hidden;
        for (Index i = units.begin; i < units.end; i += kLine) store(load(d_state + i) + load(given + i), d_state + i);
      }
    }
  }

  HWY_INLINE Line d_output(Index row, Index column) const {
    return load(op.d_state.of[kH] + row * output + column) + load(row_of(op.d_y, step_, row) + column);
  }

  void gather_projected(Index row) const {
    float* d_projected = row_of(op.d_projected, step_, row);
    for (Index i = outputs.begin; i < outputs.end; i += kLine) store(d_output(row, i), d_projected + i);
  }

  HWY_FLATTEN void unproject(Rows tile_rows, Range columns) const {
    Tile tile;
    multiply(by_columns(rows_of(op.d_projected, step_), weights.projection, columns), tile_rows, tile);
    for (std::size_t r = 0; r < tile_rows.size(); ++r) {
      for (Index i = 0; i < columns.size(); i += kLine) {
        if constexpr (Cell::kNormalises) {
          store(load(tile.of[r] + i), d_unprojected_.of(tile_rows[r]) + columns.begin + i);
        } else {
          apply_cell(tile_rows[r], columns.begin + i, load(tile.of[r] + i));
        }
      }
    }
  }

  HWY_FLATTEN void differentiate_normalised(Rows live_now) const {
    const Index sequence_step = op.timeline.first_step + step_;
    if (op.norm_sums && sequence_step > 0 && sequence_step % LayerBackwardOp::kNormSumSteps == 0) empty_norm_sums();
    const SpacedRows gradients = spaced(rows_of(op.d_preactivations, step_));
    const SpacedRows in_gradients{gradients.first + (kPreactivations - kOfNorms) * hidden, gradients.stride};
    NormalisedStep<Cell>(plan, units, op.weights.bias, saved_of_step(step_),
                         op.timeline.reverse ? saved_pitch() : -saved_pitch())
        .backward(live_now, {.d_h = projected ? d_unprojected_ : SpacedRows{op.d_state.of[kH], output},
                             .d_c = {kStates > 1 ? op.d_state.of[1] : nullptr, hidden},
                             .d_y = projected ? SpacedRows{} : spaced(rows_of(op.d_y, step_)),
                             .gradients = gradients,
                             .of_norms = op.norm_sums ? SpacedRows{op.norm_sums, kOfNorms * hidden} : in_gradients,
                             .sums_norms = op.norm_sums != nullptr});
  }

  HWY_NOINLINE void empty_norm_sums() const {
    for (Index part = rows.begin * kOfNorms; part < rows.end * kOfNorms; ++part) {
      float* const recent = op.norm_sums + part * hidden;
      float* const earlier = recent + plan.shape.rows * kOfNorms * hidden;
      for (Index i = units.begin; i < units.end; i += kLine) store(load(earlier + i) + load(recent + i), earlier + i);
      clear(recent, units);
    }
  }

  HWY_FLATTEN void differentiate(Index row) const {
    for (Index unit = units.begin; unit < units.end; unit += kLine) apply_cell(row, unit, d_output(row, unit));
  }

  HWY_INLINE void apply_cell(Index row, Index unit, const Line& d_h) const {
    typename Cell::State d;
    d.of[kH] = real_of(d_h);
#pragma GCC unroll 4
    for (int which = 1; which < kStates; ++which) d.of[which] = load_real(op.d_state.of[which] + row * hidden + unit);
    typename Cell::Known known;
    if constexpr (Cell::kDescription.saves_only_h) known[0] = load_real(row_of(op.tape.y, step_, row) + unit);
#pragma GCC unroll 16
    for (int i = 0; i < kSaved; ++i) known[i] = load_real(saved_of_step(step_).of(row) + unit * kSaved + i * kLine);
#pragma GCC unroll 4
    for (int i = 0; i < Cell::kUnitParameters; ++i) {
      known[Cell::kSaved + i] = load_real(op.weights.bias + (Cell::kSums + i) * hidden + unit);
    }

    Real d_preactivations[kPreactivations];
    Cell::backward(Cell::slopes(known), d, d_preactivations);
    float* first = row_of(op.d_preactivations, step_, row) + unit;
#pragma GCC unroll 16
    for (int which = 0; which < kPreactivations; ++which) store(d_preactivations[which], first + which * hidden);
#pragma GCC unroll 4
    for (int which = 1; which < kStates; ++which) store(d.of[which], op.d_state.of[which] + row * hidden + unit);
    if constexpr (Cell::kCarriesH) store(d.of[kH], op.d_state.of[kH] + row * output + unit);
  }

  /// Asks for the lines that the cell will touch at the next iteration. NormalisedStep asks for its own saved ones.
  HWY_INLINE void prefetch_next(Rows tile_rows, Range columns) const {
    const Index next = op.timeline.reverse ? step_ + 1 : step_ - 1;
    const bool has_next = rows_lie_apart() || (next >= 0 && next < op.timeline.steps);
    if (has_next && !Cell::kNormalises) prefetch_saved(kSaved, next, tile_rows, columns);
    for (const Index row : rows_lie_apart() ? tile_rows : Rows{}) {
      prefetch_row(op.d_y, next, row, columns);
      if constexpr (Cell::kDescription.saves_only_h) prefetch_row(op.tape.y, next, row, columns);
      for (int which = 0; which < Cell::kGradients; ++which) {
        prefetch_row(op.d_preactivations, next, row, {which * hidden + columns.begin, which * hidden + columns.end});
      }
    }
  }

  /// Sends the pre-activations' gradient through W to the state of the step before.
  void step_back(Rows tile_rows, Range columns, Range bundle) const {
    constexpr auto kRuns = Cell::kDescription.product_runs();
    const Product whole = by_columns(rows_of(op.d_preactivations, step_), weights.recurrent, columns);
    if (!projected) prefetch_next(tile_rows, columns);
    Tile tile;
    for (const GateRun& run : kRuns) {
      // A group's gradients in one gate are apart from those in the next.
      const int together = grouped ? 1 : run.gates;
      for (int gate = 0; gate < run.gates; gate += together) {
        Product product = whole;
        product.left += (run.first_preactivation + gate) * hidden + (grouped ? bundle.begin : 0);
        product.strips += (run.first_gate + gate) * hidden * (grouped ? whole.depth : kLine);
        if (!grouped) product.depth = run.gates * hidden;
        product.accumulate = run.first_gate + gate > 0;
        multiply_state(product, tile_rows, tile);
      }
    }
    for (std::size_t r = 0; r < tile_rows.size(); ++r) pass_back(tile.of[r], tile_rows[r], columns);
  }

  /// The same with the caller's W, whose gates and rows have no padding.
  void step_back_unpacked(Rows live_now) const {
    const Tensor gates = op.weights.recurrent.grouped(Cell::kGates);
    const Tensor d_preactivations = rows_of(op.d_preactivations, step_).row_range(rows.begin, rows.size());
    const Range real{outputs.begin, greater(lesser(outputs.end, gates.width), outputs.begin)};
    for (int gate = 0; gate < Cell::kGates; ++gate) {
      multiply_few_rows(
          {.a = d_preactivations.column_range(Cell::preactivation_of_recurrent(gate) * hidden, gates.rows),
           .b = gates.step(gate).column_range(real.begin, real.size()),
           .c = products_.column_range(real.begin, real.size()),
           .accumulate = gate > 0});
    }
    for (const Index row : live_now) {
      float* products = products_.at<float>(0, row - rows.begin);
      clear(products, {real.end, outputs.end});
      pass_back(products + outputs.begin, row, outputs);
    }
  }

  /// `products` are those columns of the row's pre-activations' gradient times W.
  HWY_INLINE void pass_back(const float* products, Index row, Range columns) const {
    float* d_h = op.d_state.of[kH] + row * output;
    for (Index i = columns.begin; i < columns.end; i += kLine) {
      const Line through_weights = kept(load(products + (i - columns.begin)), row, i);
      store(Cell::kCarriesH ? load(d_h + i) + through_weights : through_weights, d_h + i);
    }
  }

  /// No gradient crosses the start of a segment. It goes to the state that the segment started from.
  void cut(Index row) const {
    for (int which = 0; which < kStates; ++which) {
      float* d_state = op.d_state.of[which] + row * width_of(which);
      if (float* wanted = at_step(op.d_reset_states, which, step_, row))
        copy_columns(d_state, wanted, columns_of(which));
      clear(d_state, columns_of(which));
    }
  }

  const Tensor products_;           ///< For the block's rows, if W is unpacked.
  const SpacedRows d_unprojected_;  ///< Where a cell that normalises finds what has come back through P.
  Index step_ = 0;
};

}  // namespace elman::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

// A CellStep, written once for all cells.

#if defined(ELMAN_CPU_FIXED_CELL_STEP_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ELMAN_CPU_FIXED_CELL_STEP_INL_H
#undef ELMAN_CPU_FIXED_CELL_STEP_INL_H
#else
#define ELMAN_CPU_FIXED_CELL_STEP_INL_H
#endif

#include "backend/cpu/cell_math-inl.h"
#include "backend/cpu/fixed/cell_step.h"

HWY_BEFORE_NAMESPACE();
namespace elman::cpu::HWY_NAMESPACE {

template <class CellType>
class CellStepper {
 public:
  static HWY_FLATTEN void run(const CellStepOp& given) {
    // A copy on the stack stays in registers, as no vector store can be taken to change it.
    const CellStepOp op = given;
    for (Index i = 0; i < std::ssize(op.rows); ++i) {
      const Index row = op.rows[i] * op.stride;
      for (Index unit = op.units.begin; unit < op.units.end; unit += kLine) {
        const Index panel = unit & -kPanelUnits;
        advance(op, unit, row + unit, i * op.sum_stride + panel * Cell::kGates + unit - panel,
                lesser(kPanelUnits, op.units.end - panel));
      }
      if constexpr (Cell::kFinishesApart) {
        for (Index unit = op.units.begin; unit < op.units.end; unit += kLine) finish(op, row + unit);
      }
    }
  }

 private:
  using Cell = cells::Compiled<CellType, VectorMath>;

  /// Runs the cell on a line of units. Its states lie at `place`, and its gates' sums `gate_stride` apart from `sum`
  /// on.
  static HWY_INLINE void advance(const CellStepOp& op, Index unit, Index place, Index sum, Index gate_stride) {
    Real preactivations[Cell::kPreactivations], state[Cell::kStates];
#pragma GCC unroll 16
    for (int which = 0; which < Cell::kPreactivations; ++which) {
      preactivations[which] = load_real(op.bias + which * op.stride + unit);
    }
#pragma GCC unroll 4
    for (int gate = 0; gate < Cell::kGates; ++gate, sum += gate_stride) {
      preactivations[gate] = preactivations[gate] + load_real(op.from_input + sum);
      Real& fed = preactivations[Cell::preactivation_of_recurrent(gate)];
      fed = fed + load_real(op.from_state + sum);
    }
    if constexpr (Cell::kCarriesH) state[kH] = load_real(op.last_h + place);
#pragma GCC unroll 4
    for (int which = 1; which < Cell::kStates; ++which) state[which] = load_real(op.states[which] + place);
    typename Cell::Saved unused;
    Cell::Arithmetic::forward(preactivations, state, unused);
#pragma GCC unroll 4
    for (int which = 0; which < Cell::kStates; ++which) store(state[which], op.states[which] + place);
  }

  static HWY_INLINE void finish(const CellStepOp& op, Index place) {
    Real state[Cell::kStates];
#pragma GCC unroll 4
    for (int which = 0; which < Cell::kStates; ++which) state[which] = load_real(op.states[which] + place);
    store(Cell::Arithmetic::finish(state), op.states[kH] + place);
  }
};

template <class CellType>
CellStep stepper_of() {
  if constexpr (CellType::kDescription.form_of.empty()) return CellStepper<CellType>::run;
  return nullptr;
}

}  // namespace elman::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

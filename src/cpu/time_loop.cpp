// Builds the time loops for each cell and instruction set.

#include "cpu/time_loop.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/time_loop.cpp"
#include <hwy/foreach_target.h>

#include "cpu/backward-inl.h"
#include "cpu/forward-inl.h"

HWY_BEFORE_NAMESPACE();
namespace elman::cpu::HWY_NAMESPACE {

template <template <class> class Loop, class Op>
void run_for_cell(const LayerPlan& plan, const Op& op, Range rows, const Team& team) {
  switch (plan.shape.cell) {
    case Cell::tanh:
      return Loop<Tanh>(plan, op, rows, team).run();
    case Cell::relu:
      return Loop<Relu>(plan, op, rows, team).run();
    case Cell::lstm:
      return Loop<Lstm>(plan, op, rows, team).run();
    case Cell::gru:
      return Loop<Gru>(plan, op, rows, team).run();
  }
}

void run_forward(const LayerPlan& plan, const LayerForwardOp& op, Range rows, const Team& team) {
  run_for_cell<ForwardLoop>(plan, op, rows, team);
}

void run_backward(const LayerPlan& plan, const LayerBackwardOp& op, Range rows, const Team& team) {
  run_for_cell<BackwardLoop>(plan, op, rows, team);
}

}  // namespace elman::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace elman::cpu {

HWY_EXPORT(run_forward);
HWY_EXPORT(run_backward);

void run_time_loop(const LayerPlan& plan, const LayerForwardOp& op, Range rows, const Team& team) {
  HWY_DYNAMIC_DISPATCH(run_forward)(plan, op, rows, team);
}

void run_time_loop(const LayerPlan& plan, const LayerBackwardOp& op, Range rows, const Team& team) {
  HWY_DYNAMIC_DISPATCH(run_backward)(plan, op, rows, team);
}

}  // namespace elman::cpu
#endif

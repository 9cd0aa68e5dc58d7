#pragma once

#include <functional>
#include <limits>

#include "backend/cpu/packed.h"
#include "core/layer.h"

namespace elman::cpu {

/// The most rows that go through the time loop together.
inline constexpr Index kBlockRows = 48;
/// The most steps times rows for which the weights are left unpacked. They all go together, so those are read once.
inline constexpr Index kMostUnpackedRows = 64;

/// The units that one product with W serves, and whose h it reads: a group, or as many narrow ones as fill a line.
inline Index bundle_units(const LayerShape& shape) { return greater(shape.group_units(), kLine); }

/// Forward these are the transposes of W, P and U, less the padding of the depth in W and U; backward, W and P
/// themselves. Those not in use have no width. With groups, W is only a bundle deep, and backward has each gate's part
/// as a matrix of its own.
struct PackedWeights {
  PackedWeights(const LayerPlan& plan, Pass pass, void* memory);
  PackedMatrix recurrent, projection, input;
};

/// The scales that a cell saves for each group: one for W h if it normalises, and one for c.
constexpr int scale_count(const CellDescription& cell) { return cell.normalises ? cell.state_count() : 0; }

/// The floats that forward saves for each unit, besides its output.
constexpr int saved_count(const CellDescription& cell) {
  return cell.saves_only_h ? 0 : cell.saved + cell.saved_finely - scale_count(cell);
}

/// The floats of scratch that a row needs going forward: h, two iterations of it as fed to W, the other states, and the
/// input of P. There is room for a second state even if the cell has none, which keeps rows from lying a power of two
/// apart and so from competing for the same sets of the cache.
inline Index scratch_count(const LayerShape& shape) {
  return 3 * shape.output + greater(description_of(shape.cell).state_count(), 2) * shape.hidden;
}

/// The floats of scratch that follow each block's rows, unused. A core's prefetcher runs on past what the core uses,
/// and would take the next block's state from another core at every step.
inline constexpr Index kGuardCount = 1024;

/// U x does not wait for the state, so steps with few rows find theirs together, and share the reading of U.
constexpr Index steps_together(Index steps, Index rows) {
  return greater(lesser(kBlockRows / greater(rows, Index{1}), steps), Index{1});
}

/// The floats of scratch, before all the rows', in which a team keeps U x for the steps just ahead.
inline Index term_count(const LayerShape& shape) {
  const Index positions = shape.steps * shape.rows;
  return (positions <= kMostUnpackedRows ? positions : kBlockRows) * gate_count(shape.cell) * shape.hidden;
}

/// A single step that reads the weights in place needs none. It works on the operation's own state, feeds W from y
/// unless there is a tape for that, and holds each panel's U x beside its W h.
inline bool forward_needs_scratch(const LayerPlan& plan) {
  return !plan.reads_callers_matrices || plan.shape.steps > 1;
}

/// Where the operation's steps and rows lie in its sequences, counted in positions: all rows of step 0, then all of
/// step 1, and so on. A leg of parallel time has rows that are a chunk apart.
struct Placement {
  Index first = 0, step_pitch = 0, row_pitch = 1;
  Index padded_end = std::numeric_limits<Index>::max();  ///< Padding gets its zeros only before this position.

  Index position(Index step, Index row) const { return first + step * step_pitch + row * row_pitch; }
};

/// A block of rows, and who takes them through all of an operation's steps.
struct Assignment {
  Range rows;
  Team team;
  Range units;               ///< Whole bundles. Only a layer without groups has a team to share them.
  float* scratch = nullptr;  ///< For the rows, at scratch_count each from where row 0's would be.
  float* terms = nullptr;    ///< The team's term_count.
  Placement placement;
};

/// Each member of the team must make the same call, and computes its own slice of the units.
template <class Op>
using TimeLoop = void (*)(const LayerPlan& plan, const Op& op, const Assignment& assignment);

struct TimeLoops {
  TimeLoop<LayerForwardOp> forward;
  TimeLoop<LayerBackwardOp> backward;
};

/// A cell's loops for the instruction set in use. cell_loops.cpp.in defines this for each cell.
template <class Type>
TimeLoops time_loops_of();
TimeLoops time_loops(Cell cell);

/// Whether so many steps and rows go to threads that each keep all the units of their own rows.
bool threads_keep_rows(const LayerPlan& plan, Index steps, Index rows, int threads);

/// Shares so many steps and rows out among the threads, which call `work` for each of their assignments.
void assign(const LayerPlan& plan, Index steps, Index rows, void* scratch, int threads,
            const std::function<void(const Assignment&)>& work);

}  // namespace elman::cpu

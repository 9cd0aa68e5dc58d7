#pragma once

#include "core/layer.h"
#include "cpu/packed.h"

namespace elman::cpu {

/// The most rows that go through the time loop together.
inline constexpr Index kBlockRows = 48;

/// Forward these are the transposes of W, P and U; backward, W and P themselves. Those not in use have no width.
struct PackedWeights {
  PackedWeights(const LayerPlan& plan, Pass pass, void* memory);
  PackedMatrix recurrent, projection, input;
};

/// The floats that forward saves for each unit, besides its output.
constexpr int saved_count(Cell cell) { return gate_count(cell) == 1 ? 0 : 5; }

/// The floats of scratch that a row needs in inference: two turns of the state as fed to W, and the input of P.
constexpr Index scratch_count(const LayerShape& shape) { return 2 * shape.output + shape.hidden; }

/// Take at most kBlockRows `rows` through all of an operation's steps. Each member of the team must make the same
/// call, and computes its own slice of the units.
void run_time_loop(const LayerPlan& plan, const LayerForwardOp& op, Range rows, const Team& team);
void run_time_loop(const LayerPlan& plan, const LayerBackwardOp& op, Range rows, const Team& team);

}  // namespace elman::cpu

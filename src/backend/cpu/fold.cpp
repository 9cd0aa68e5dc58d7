// The operations of parallel time: see core/fold.h and core/sweeper.h.

#include <algorithm>
#include <atomic>
#include <cstring>
#include <utility>

#include "backend/cpu/operations.h"
#include "backend/cpu/threads.h"
#include "backend/cpu/time_loop.h"
#include "core/borders.h"

namespace elman::cpu {
namespace {

struct OneLane {
  static constexpr int kCount = 1;
  static int own() { return 0; }
  static float sum(float value) { return value; }
  static float most(float value) { return value; }
  static void meet() {}
};

void settle_rows(const BorderOp& op, Range rows) {
  for (Index row = rows.begin; row < rows.end; ++row) BorderWork<OneLane>(op, row).run();
}

LayerState& state_of(LayerForwardOp& op) { return op.state; }
LayerState& state_of(LayerBackwardOp& op) { return op.d_state; }

/// The operation for one sequence's chunks, which start at row `first` of the folded batch.
template <class Op>
Op of_one_sequence(Op op, const BorderOp& borders, Index first) {
  op.timeline.rows = borders.fold.chunks;
  op.timeline.lengths += first;
  if (op.timeline.resets) op.timeline.resets += first;
  if (op.keep) op.keep += first * borders.widths[kH];
  for (int which = 0; which < borders.states; ++which) state_of(op).of[which] += first * borders.widths[which];
  return op;
}

/// Takes the assignment's rows, which are chunks of one sequence, through a sweep. Gives the legs that any of them ran.
template <class Op>
Index sweep_chunks(TimeLoop<Op> run_time_loop, const LayerPlan& leg, const Op& op, BorderOp borders,
                   Assignment assignment) {
  const Fold& fold = borders.fold;
  const Range rows = assignment.rows;
  const Index sequence = fold.unfolded_row(rows.begin), first = sequence * fold.chunks, batch = fold.timeline.rows;
  const Op own = of_one_sequence(op, borders, first);
  assignment.rows = {rows.begin - first, rows.end - first};
  assignment.scratch += first * scratch_count(leg.shape);
  // After the first sweep, a row that has stopped looks like padding, and its results must stay.
  const bool pads = borders.stage == BorderOp::Stage::mark;
  assignment.placement = {.step_pitch = batch,
                          .row_pitch = fold.chunk_steps() * batch,
                          .padded_end = pads ? fold.timeline.steps * batch : 0};

  // Other threads are at other legs, so these rows get a flag of their own.
  std::int32_t any_runs =
      std::ranges::any_of(std::span(borders.progress + rows.begin, rows.size()), &ChunkProgress::running);
  borders.wanted = &any_runs;
  borders.next_launch = 0;
  // Even rows that run no leg must note that they have not changed their ends.
  if (any_runs == 0) settle_rows(borders, rows);
  Index legs = 0;
  while (std::exchange(any_runs, 0) != 0) {
    assignment.placement.first = borders.next_leg * fold.leg_steps * batch + sequence;
    run_time_loop(leg, own, assignment);
    borders.move_on_to(++legs);
    settle_rows(borders, rows);
  }
  return legs;
}

/// Within a sweep no row depends on another, so the threads do not meet until its end.
template <class Op>
void sweep_all(TimeLoop<Op> run_time_loop, const LayerPlan& leg, const Op& op, const BorderOp& borders, int threads) {
  const Fold& fold = borders.fold;
  std::int32_t* const wanted = borders.wanted + borders.next_launch;
  if (*wanted == 0) return;
  const auto work = [&](const Assignment& all) {
    for (Assignment part = all; part.rows.begin < all.rows.end; part.rows.begin = part.rows.end) {
      part.rows.end = lesser(round_up(part.rows.begin + 1, fold.chunks), all.rows.end);
      const Index legs = sweep_chunks(run_time_loop, leg, op, borders, part);
      for (Index i = 0; i < legs; ++i) std::atomic_ref(wanted[i]).store(1, std::memory_order_relaxed);
    }
  };
  assign(leg, fold.chunk_steps(), fold.rows(), op.scratch, threads, std::cref(work));
}

}  // namespace

void move_leg(const FoldOp& op, int threads) {
  constexpr Index kBytesPerCycle = 2;
  const Index rows = op.fold.rows();
  Index bytes = 0;
  for (const FoldOp::Sequence& each : std::span(op.sequences, op.count)) bytes += each.row_bytes * op.fold.leg_steps;
  bytes *= std::ranges::count(std::span(op.progress, rows), 1, &ChunkProgress::running);
  // Shared out by rows, as the time loop does it, so that the folded batch's lines stay with their cores.
  run_team(threads_worth(threads, bytes / kBytesPerCycle), [&](const Team& team) {
    const Range mine = team.share(rows);
    for (Index row = mine.begin; row < mine.end; ++row) {
      for (Index step = 0; step < op.fold.leg_steps; ++step) {
        op.move(step, row, [](std::byte* to, const std::byte* from, Index count) { std::memcpy(to, from, count); });
      }
    }
  });
}

void settle_borders(const BorderOp& op) {
  const FlushDenormals flush;
  settle_rows(op, {0, op.fold.rows()});
}

bool sweeps_in_place(const LayerPlan& leg, const Fold& fold, int threads) {
  // In place, a product has only one sequence's chunks for its rows. If those are few, copies that pool them pay.
  constexpr Index kFewestChunks = 8;
  return (fold.timeline.rows == 1 || fold.chunks >= kFewestChunks) &&
         threads_keep_rows(leg, fold.chunk_steps(), fold.rows(), threads);
}

void sweep(const LayerPlan& leg, const LayerForwardOp& op, const BorderOp& borders, int threads) {
  sweep_all(time_loops(leg.shape.cell).forward, leg, op, borders, threads);
}
void sweep(const LayerPlan& leg, const LayerBackwardOp& op, const BorderOp& borders, int threads) {
  sweep_all(time_loops(leg.shape.cell).backward, leg, op, borders, threads);
}

}  // namespace elman::cpu

// What the forward and backward time loops share.
//
// A member of the team only ever writes its own columns. It meets the others before each product, whose left-hand side
// they have all had a part in. If the team breaks up there, its first member takes over all the columns.

#if defined(ELMAN_CPU_BLOCK_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ELMAN_CPU_BLOCK_INL_H
#undef ELMAN_CPU_BLOCK_INL_H
#else
#define ELMAN_CPU_BLOCK_INL_H
#endif

#include <algorithm>
#include <array>
#include <cmath>

#include "backend/cpu/product-inl.h"

HWY_BEFORE_NAMESPACE();
namespace elman::cpu::HWY_NAMESPACE {

inline void clear(float* row, Range columns) { std::fill(row + columns.begin, row + columns.end, 0.0F); }

inline void copy_columns(const float* from, float* to, Range columns) {
  std::copy(from + columns.begin, from + columns.end, to + columns.begin);
}

inline SpacedRows spaced(const Tensor& matrix) { return {matrix.at<float>(0, 0), matrix.row_stride}; }

/// A product that is one line deep, for groups of so many units that share the line. The zeros between them would pass
/// one group's NaN or infinity on to the others, so such a tile is done lane by lane.
HWY_NOINLINE inline void multiply_apart(const Product& product, Index group_units, Rows rows, Tile& tile) {
  Line zeros = zero();
  for (const Index row : rows) zeros = mul_add(load(product.left + row * product.left_stride), zero(), zeros);
  if (sum_of(zeros) == 0) return multiply(product, rows, tile);
  for (std::size_t r = 0; r < rows.size(); ++r) {
    const float* left = product.left + rows[r] * product.left_stride;
    for (Index column = 0; column < product.strip_count * kLine; ++column) {
      const Index lane = column % kLine, first = lane - lane % group_units;
      const float* weights = product.strips + column / kLine * product.strip_stride + lane;
      float sum = 0;
      for (Index k = first; k < first + group_units; ++k) sum = std::fma(left[k], weights[k * kLine], sum);
      tile.of[r][column] = product.accumulate ? sum + tile.of[r][column] : sum;
    }
  }
}

/// One thread's view of a block of rows. `Op` is the forward or the backward operation.
template <class Op>
struct Block {
  Block(const LayerPlan& layer, Pass pass, const Op& operation, const Assignment& assignment)
      : plan(layer),
        op(operation),
        weights(plan, pass, op.weights.packed),
        hidden(plan.shape.hidden),
        output(plan.shape.output),
        projected(plan.shape.projected),
        unpacked(plan.reads_callers_matrices),
        grouped(plan.shape.groups > 1),
        group_units(plan.shape.group_units()),
        rows(assignment.rows),
        placement(assignment.placement),
        team(assignment.team),
        units(grouped ? assignment.units : team.share(hidden, kLine)),
        outputs(grouped ? units : team.share(output, kLine)) {}

  /// Calls `work(part)` for the parts of `columns` that one product with W serves.
  template <class Work>
  HWY_INLINE void each_bundle(Range columns, const Work& work) const {
    const Index width = grouped ? greater(group_units, kLine) : columns.size();
    for (Index first = columns.begin; first < columns.end; first += width) work(Range{first, first + width});
  }

  /// A product with W.
  HWY_INLINE void multiply_state(const Product& product, Rows tile_rows, Tile& tile) const {
    group_units < kLine ? multiply_apart(product, group_units, tile_rows, tile) : multiply(product, tile_rows, tile);
  }

  /// Waits for the team, and says whether this thread goes on.
  bool meet() {
    if (team.size == 1 || team.meet_or_break_up()) return true;
    if (team.member != 0) return false;
    team = {};
    units = {0, hidden};
    outputs = {0, output};
    return true;
  }

  bool is_live(Index step, Index row) const { return op.timeline.first_step + step < op.timeline.length(row); }
  bool resets(Index step, Index row) const {
    return op.timeline.resets_before(op.timeline.first_step + step, row, op.timeline.length(row));
  }

  /// Lists the rows for which `step` is not padding, and calls `pad(row)` for the others.
  template <class Pad>
  Rows live_rows(Index step, const Pad& pad) {
    std::size_t count = 0;
    for (Index row = rows.begin; row < rows.end; ++row) {
      if (is_live(step, row)) {
        live[count++] = row;
      } else if (placement.position(step, row) < placement.padded_end) {
        pad(row);
      }
    }
    return {live.data(), count};
  }

  /// A row of one of the operation's sequences.
  float* row_of(const Tensor& sequence, Index step, Index row) const {
    return sequence.at<float>(0, placement.position(step, row));
  }

  /// All rows of a step, as a matrix.
  Tensor rows_of(const Tensor& sequence, Index step) const {
    const Index stride = sequence.row_stride * placement.row_pitch;
    return {row_of(sequence, step, 0), DType::f32, 1, op.timeline.rows, sequence.width, 0, stride};
  }

  /// What forward saves for a step. Null in inference.
  SpacedRows saved_of_step(Index step) const {
    const Index floats = plan.saved_row_bytes / Index{sizeof(float)};
    if (!op.tape.saved) return {};
    return {static_cast<float*>(op.tape.saved) + placement.position(step, 0) * floats, placement.row_pitch * floats};
  }

  /// In floats, from what one step saves to what the step after it does.
  Index saved_pitch() const { return placement.step_pitch * plan.saved_row_bytes / Index{sizeof(float)}; }

  /// Asks for what some rows save of `columns`, which then arrives while a product runs.
  HWY_INLINE void prefetch_saved(int count, Index step, Rows tile_rows, Range columns) const {
    const SpacedRows saved = saved_of_step(step);
    for (const Index row : saved.first ? tile_rows : Rows{}) {
      const float* const lines = saved.of(row) + columns.begin * count;
      for (Index i = 0; i < columns.size() * count; i += kLine) __builtin_prefetch(lines + i, 0, 2);
    }
  }

  /// Whether the rows are chunks of long sequences. Those are not in the cache, and are too many streams for the
  /// processor to foresee, so backward asks for them a step ahead.
  bool rows_lie_apart() const { return placement.row_pitch > 1; }

  HWY_INLINE void prefetch_row(const Tensor& sequence, Index step, Index row, Range columns) const {
    const float* const first = row_of(sequence, step, row);
    for (Index i = columns.begin; i < columns.end; i += kLine) __builtin_prefetch(first + i, 0, 2);
  }

  Index width_of(int which) const { return which == kH ? output : hidden; }
  /// A row's place in one of `states`, or null if that is absent.
  float* at_step(const StepStates& states, int which, Index step, Index row) const {
    float* first = states.of[which];
    return first ? first + placement.position(step, row) * width_of(which) : nullptr;
  }
  /// This thread's columns of one of the cell's states.
  Range columns_of(int which) const { return which == kH ? outputs : units; }

  /// Applies recurrent dropout.
  Line kept(const Line& value, Index row, Index column) const {
    return op.keep ? value * load(op.keep + row * output + column) : value;
  }

  const LayerPlan& plan;
  const Op op;
  const PackedWeights weights;
  const Index hidden, output;
  const bool projected;
  const bool unpacked;  ///< U and W are the caller's, in `op.weights`, and `weights` is empty.
  const bool grouped;
  const Index group_units;
  const Range rows;
  const Placement placement;
  Team team;
  Range units, outputs;  ///< This thread's part of H and of R.
  std::array<Index, kMostUnpackedRows> live{};
};

}  // namespace elman::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

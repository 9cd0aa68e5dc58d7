// The forward time loop, written once for all cells.

#if defined(ELMAN_CPU_FORWARD_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ELMAN_CPU_FORWARD_INL_H
#undef ELMAN_CPU_FORWARD_INL_H
#else
#define ELMAN_CPU_FORWARD_INL_H
#endif

#include <utility>

#include "backend/cpu/block-inl.h"
#include "backend/cpu/normalised_step-inl.h"
#include "backend/cpu/unpacked.h"

HWY_BEFORE_NAMESPACE();
namespace elman::cpu::HWY_NAMESPACE {

template <class CellType>
class ForwardLoop : Block<LayerForwardOp> {
 public:
  static void run(const LayerPlan& layer, const LayerForwardOp& operation, const Assignment& assignment) {
    ForwardLoop(layer, operation, assignment).run_steps();
  }

 private:
  using Cell = cells::Compiled<CellType, VectorMath>;
  static constexpr int kGates = Cell::kGates, kStates = Cell::kStates, kSaved = saved_count(Cell::kDescription);

  ForwardLoop(const LayerPlan& layer, const LayerForwardOp& operation, const Assignment& assignment)
      : Block(layer, Pass::forward, operation, assignment),
        steps_together_(steps_together(op.timeline.steps, rows.size())),
        terms_(assignment.terms),
        scratch_(Tensor::matrix(assignment.scratch, DType::f32, op.timeline.rows, scratch_count(plan.shape))),
        in_place_(!forward_needs_scratch(plan)),
        state_stride_(in_place_ ? hidden : scratch_.row_stride) {
    for (int which = 0; which < kStates; ++which) {
      const Index first = which == kH ? 0 : 3 * output + (which - 1) * hidden;
      states_[which] = in_place_ ? op.state.of[which] : assignment.scratch + first;
    }
  }

  void run_steps() {
    each_state_line([](float* callers, float* own) { store(load(callers), own); });
    int members = team.size;
    for (Index iteration = 0; iteration < op.timeline.steps; ++iteration) {
      step_ = step_of(iteration);
      const bool odd = iteration % 2 != 0;
      // A thread that is a step ahead must not overwrite what the others are still multiplying, hence the two
      // iterations.
      fed_ = op.tape.fed ? rows_of(op.tape.fed, step_)
             : in_place_ ? rows_of(op.tape.y, step_)
                         : scratch_.column_range((odd ? 2 : 1) * output, output);
      unprojected_ = op.tape.unprojected ? rows_of(op.tape.unprojected, step_)
                                         : scratch_.column_range(scratch_.width - hidden, hidden);
      const Rows live_now = live_rows(step_, [this](Index row) { pad(row); });
      for (const Index row : live_now) feed(row);
      if (!meet()) return;
      // The terms lie as each member's panels do, so one who has taken over the others' units finds them anew.
      const bool took_over = std::exchange(members, team.size) != team.size;
      if constexpr (Cell::kNormalises) {
        run_normalised(live_now, odd);
      } else {
        const Rows positions = iteration % steps_together_ == 0 || took_over ? list_positions(iteration) : Rows{};
        each_panel(odd, [&](Range columns) { run_panel(positions, live_now, columns); });
      }
      terms_used_ += std::ssize(live_now);
      give_step_states(live_now);
      if (feeds_from_y()) {
        if (!meet()) return;
        for (const Index row : live_now) copy_columns(h_of(row), row_of(op.tape.y, step_, row), outputs);
      }
      if (!Cell::kDescription.can_project || !projected) continue;
      if (!meet()) return;
      for_each_tile(live_now, outputs, odd, [this](Rows tile_rows, Range columns) { project(tile_rows, columns); });
    }
    each_state_line([](float* callers, float* own) { store(load(own), callers); });
  }

  float* h_of(Index row) const { return state_of(row, kH); }
  float* state_of(Index row, int which) const { return states_[which] + row * state_stride_; }

  /// If so, y gets the new h only when every product is done.
  bool feeds_from_y() const { return in_place_ && !op.tape.fed; }

  /// Calls `visit(the operation's, the scratch's)` for this thread's part of the state.
  template <class Visit>
  HWY_INLINE void each_state_line(const Visit& visit) const {
    if (in_place_) return;
    for (Index row = rows.begin; row < rows.end; ++row) {
      for (Index i = outputs.begin; i < outputs.end; i += kLine)
        visit(op.state.of[kH] + row * output + i, h_of(row) + i);
      for (int which = 1; which < kStates; ++which) {
        float *callers = op.state.of[which] + row * hidden, *own = state_of(row, which);
        for (Index i = units.begin; i < units.end; i += kLine) visit(callers + i, own + i);
      }
    }
  }

  Index step_of(Index iteration) const { return op.timeline.reverse ? op.timeline.steps - 1 - iteration : iteration; }

  /// The rows of x, among those of all steps, for the iterations from `first` on whose U x is found together.
  Rows list_positions(Index first) {
    std::size_t count = terms_used_ = 0;
    for (Index iteration = first; iteration < lesser(first + steps_together_, op.timeline.steps); ++iteration) {
      for (Index row = rows.begin; row < rows.end; ++row) {
        if (is_live(step_of(iteration), row)) positions_[count++] = placement.position(step_of(iteration), row);
      }
    }
    return {positions_.data(), count};
  }

  void pad(Index row) const {
    clear(row_of(op.tape.y, step_, row), outputs);
    if (op.tape.fed) clear(fed_.at<float>(0, row), outputs);
    if (op.tape.unprojected) clear(unprojected_.at<float>(0, row), units);
  }

  void reset(Index row) const {
    for (int which = 0; which < kStates; ++which) {
      float* own = state_of(row, which);
      const float* given = at_step(op.reset_states, which, step_, row);
      given ? copy_columns(given, own, columns_of(which)) : clear(own, columns_of(which));
    }
  }

  void give_step_states(Rows live_now) const {
    for (int which = 1; which < kStates; ++which) {
      if (!op.step_states.of[which]) continue;
      for (const Index row : live_now) {
        copy_columns(state_of(row, which), at_step(op.step_states, which, step_, row), units);
      }
    }
  }

  void feed(Index row) const {
    float* h = h_of(row);
    if (resets(step_, row)) reset(row);
    float* fed = fed_.at<float>(0, row);
    for (Index i = outputs.begin; i < outputs.end; i += kLine) store(kept(load(h + i), row, i), fed + i);
  }

  /// A tile holds every gate of its units: one strip of each, or several strips of the only one.
  Product by_gates(const Tensor& left, const PackedMatrix& right, Range columns) const {
    Product product = by_columns(left, right, columns);
    if constexpr (kGates > 1) {
      product.strip_stride = hidden * right.depth;
      product.strip_count = kGates;
    }
    return product;
  }

  Product by_state(Range columns) const {
    Product product = by_gates(fed_, weights.recurrent, columns);
    product.left += first_fed_;
    return product;
  }

  template <class Work>
  HWY_INLINE void each_panel(bool backwards, const Work& work) {
    each_bundle(units, [&](Range bundle) {
      first_fed_ = grouped ? bundle.begin : 0;
      for_each_panel(bundle, kGates, backwards, work);
    });
  }

  /// A norm needs all of a group's products before any of its cells can run. They wait where the terms would.
  HWY_FLATTEN void run_normalised(Rows live_now, bool backwards) {
    const Index width = kGates * units.size();
    each_panel(backwards, [&](Range columns) {
      const Product product = by_state(columns);
      float* to = terms_ + kGates * (columns.begin - units.begin);
      for_each_tile_of_panel(live_now, kGates, [&](Rows tile_rows) {
        multiply(product, tile_rows, {to, width});
        to += std::ssize(tile_rows) * width;
      });
    });
    NormalisedStep<Cell>(plan, units, op.weights.bias, saved_of_step(step_),
                         op.timeline.reverse ? -saved_pitch() : saved_pitch())
        .forward(live_now, {.products = terms_,
                            .terms = spaced(rows_of(op.input, step_)),
                            .h = {projected ? nullptr : h_of(0), scratch_.row_stride},
                            .c = {state_of(0, kStates - 1), scratch_.row_stride},
                            .result = spaced(projected ? unprojected_ : rows_of(op.tape.y, step_))});
  }

  /// As a product `by_gates`, with one of the caller's matrices.
  static HWY_NOINLINE void multiply_unpacked(const Tensor& left, Rows left_rows, const Tensor& matrix, Range columns,
                                             Destination to) {
    const Tensor gates = matrix.grouped(kGates);
    multiply_by_rows(left, left_rows, gates.row_range(columns.begin, lesser(columns.end, gates.rows) - columns.begin),
                     {to.data, DType::f32, 1, std::ssize(left_rows), kGates * columns.size(), 0, to.stride});
  }

  /// Where a step's rows are. A copy on the stack stays in registers, as no vector store can be taken to change it.
  struct Places {
    const float* bias;
    float* state[kStates];  ///< A layer that projects has no h here, and gets it from `project` instead.
    float* result;          ///< y, or the input of P.
    float* saved;
    Index hidden, state_stride, result_stride, saved_stride;
    float clip;
  };

  Places places_at(Index unit) const {
    const Tensor result = projected ? unprojected_ : rows_of(op.tape.y, step_);
    const SpacedRows saved = saved_of_step(step_);
    Places at{.bias = op.weights.bias + unit,
              .state = {projected ? nullptr : h_of(0) + unit},
              .result = (feeds_from_y() ? h_of(0) : result.at<float>(0, 0)) + unit,
              .saved = saved.first ? saved.first + unit * kSaved : nullptr,
              .hidden = hidden,
              .state_stride = state_stride_,
              .result_stride = feeds_from_y() ? state_stride_ : result.row_stride,
              .saved_stride = saved.stride,
              .clip = plan.shape.cell_clip};
    for (int which = 1; which < kStates; ++which) at.state[which] = state_of(0, which) + unit;
    return at;
  }

  /// Asks for the lines that the cell will touch, which then arrive while the product runs.
  static HWY_INLINE void prefetch(const Places& at, Index row, Index count) {
    for (Index i = 0; i < count; i += kLine) {
      for (int line = 0; line < kSaved && at.saved; ++line)
        __builtin_prefetch(at.saved + row * at.saved_stride + i * kSaved + line * kLine);
      // Where threads have slices of the units, another's prefetcher may have taken the state.
      for (int which = 1; which < kStates; ++which) __builtin_prefetch(at.state[which] + row * at.state_stride + i);
      if (at.state[kH]) __builtin_prefetch(at.state[kH] + row * at.state_stride + i);
      __builtin_prefetch(at.result + row * at.result_stride + i);
    }
  }

  void find_terms(Rows positions, Range columns, float* to) const {
    const Index width = kGates * columns.size();
    if (unpacked) return multiply_unpacked(op.input, positions, op.weights.input, columns, {to, width});
    if (weights.input.width > 0) {
      const Product input = by_gates(op.input, weights.input, columns);
      for_each_tile_of_panel(positions, kGates, [&](Rows tile_rows) {
        multiply(input, tile_rows, {to, width});
        to += std::ssize(tile_rows) * width;
      });
      return;
    }
    // The plan left the product to the stack.
    for (const Index position : positions) {
      for (int gate = 0; gate < kGates; ++gate) {
        to = std::copy_n(op.input.at<float>(0, position) + gate * hidden + columns.begin, columns.size(), to);
      }
    }
  }

  /// Finds the panel's U x for `positions`, which may be none, and then takes its units through the step.
  HWY_FLATTEN void run_panel(Rows positions, Rows live_now, Range columns) const {
    // Terms that last for only one step all go to one place, which stays in L1.
    const Index first_column = steps_together_ == 1 ? units.begin : columns.begin, width = kGates * columns.size();
    alignas(64) std::array<float, kMostUnpackedRows * kTileWidth> own_terms, unpacked_sums;
    float* const terms = in_place_ ? own_terms.data() : terms_ + first_column * kGates * steps_together_ * rows.size();
    if (!positions.empty()) find_terms(positions, columns, terms);
    const Product state = by_state(columns);
    const float* from_input = terms + terms_used_ * width;
    const Places at = places_at(columns.begin);
    const Index count = kGates > 1 ? kLine : columns.size();
    if (unpacked) multiply_unpacked(fed_, live_now, op.weights.recurrent, columns, {unpacked_sums.data(), kTileWidth});
    for_each_tile_of_panel(live_now, kGates, [&](Rows tile_rows) {
      for (const Index row : tile_rows) prefetch(at, row, count);
      Tile tile;
      if (!unpacked) multiply_state(state, tile_rows, tile);
      float* const sums = unpacked ? &unpacked_sums[(tile_rows.data() - live_now.data()) * kTileWidth] : tile.of[0];
      for (std::size_t r = 0; r < tile_rows.size(); ++r, from_input += width) {
        for (Index i = 0; i < count; i += kLine) {
          const Real h = apply_cell(at, tile_rows[r], i, from_input + i, sums + r * kTileWidth + i);
          Cell::kFinishesApart ? store(h, sums + r * kTileWidth + i) : put_result(at, tile_rows[r], i, h);
        }
      }
      if constexpr (Cell::kFinishesApart) {
        for (std::size_t r = 0; r < tile_rows.size(); ++r) {
          for (Index i = 0; i < count; i += kLine)
            finish_cell(at, tile_rows[r], i, load_real(sums + r * kTileWidth + i));
        }
      }
    });
  }

  static HWY_INLINE void load_other_states(const Places& at, Index row, Index i, Real (&state)[kStates]) {
#pragma GCC unroll 4
    for (int which = 1; which < kStates; ++which) state[which] = load_real(at.state[which] + row * at.state_stride + i);
  }

  /// Runs the cell on the line that is `i` units into the panel, and returns its h for the caller to store.
  static HWY_INLINE Real apply_cell(const Places& at, Index row, Index i, const float* from_input,
                                    const float* from_state) {
    Real preactivations[Cell::kPreactivations], state[kStates];
#pragma GCC unroll 16
    for (int which = 0; which < Cell::kPreactivations; ++which) {
      preactivations[which] = load_real(at.bias + which * at.hidden + i);
    }
#pragma GCC unroll 4
    for (int gate = 0; gate < kGates; ++gate) {
      preactivations[gate] = preactivations[gate] + load_real(from_input + gate * kLine);
      Real& fed = preactivations[Cell::preactivation_of_recurrent(gate)];
      fed = fed + load_real(from_state + gate * kLine);
    }
    if constexpr (Cell::kCarriesH) state[kH] = load_real(at.state[kH] + row * at.state_stride + i);
    load_other_states(at, row, i, state);
    typename Cell::Saved saved;
    Cell::begin(preactivations, state, saved, at.clip);
#pragma GCC unroll 4
    for (int which = 1; which < kStates; ++which) store(state[which], at.state[which] + row * at.state_stride + i);
    if (kSaved > 0 && at.saved) {
#pragma GCC unroll 16
      for (int line = 0; line < kSaved; ++line) {
        store(saved[line], at.saved + row * at.saved_stride + i * kSaved + line * kLine);
      }
    }
    return state[kH];
  }

  static HWY_INLINE void finish_cell(const Places& at, Index row, Index i, const Real& unfinished) {
    Real state[kStates];
    state[kH] = unfinished;
    load_other_states(at, row, i, state);
    put_result(at, row, i, Cell::Arithmetic::finish(state));
  }

  static HWY_INLINE void put_result(const Places& at, Index row, Index i, const Real& h) {
    if (at.state[kH]) store(h, at.state[kH] + row * at.state_stride + i);
    store(h, at.result + row * at.result_stride + i);
  }

  void project(Rows tile_rows, Range columns) const {
    Tile tile;
    multiply(by_columns(unprojected_, weights.projection, columns), tile_rows, tile);
    for (std::size_t r = 0; r < tile_rows.size(); ++r) {
      for (Index i = 0; i < columns.size(); i += kLine) emit(load(tile.of[r] + i), tile_rows[r], columns.begin + i);
    }
  }

  HWY_INLINE void emit(const Line& h, Index row, Index column) const {
    store(h, h_of(row) + column);
    store(h, row_of(op.tape.y, step_, row) + column);
  }

  const Index steps_together_;
  float* const terms_;  ///< [panel][position][gate][unit]
  const Tensor scratch_;
  const bool in_place_;  ///< There is no scratch: see forward_needs_scratch.
  const Index state_stride_;
  float* states_[kStates]{};  ///< Row 0's.
  std::array<Index, kMostUnpackedRows> positions_{};
  Index terms_used_ = 0;  ///< Of those positions.
  Index step_ = 0;
  Index first_fed_ = 0;       ///< The column of `fed_` at which the present bundle's product starts.
  Tensor fed_, unprojected_;  ///< This step's left-hand sides, in the tape if there is one.
};

}  // namespace elman::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

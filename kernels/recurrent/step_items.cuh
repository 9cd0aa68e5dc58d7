#pragma once

// What a step kernel does around its product, for one item. Loading is apart from finishing, so that a thread can have
// several items' loads in flight. In padding the cell runs on whatever the sums hold, and its results are not used.

#include <type_traits>

#include "recurrent/step_item_base.cuh"

namespace elman::kernels {

/// Runs an item's cells, each on its own. What takes its place may say that the item is to store nothing.
template <class Cell>
struct PlainCells {
  static ELMAN_DEVICE bool stores() { return true; }
  static ELMAN_DEVICE void forward(int /*unit*/, const float (&preactivations)[Cell::kPreactivations],
                                   typename Cell::State& state, typename Cell::Saved& saved, float clip) {
    Cell::forward(preactivations, state, saved, clip);
  }
  static ELMAN_DEVICE void backward(int /*unit*/, const typename Cell::Slopes& by, typename Cell::State& d_state,
                                    float (&gradients)[Cell::kGradients]) {
    Cell::backward(by, d_state, gradients);
  }
};

template <class Cell, class Format>
class ForwardStepItem : StepItemBase<Cell, Format> {
  using Base = StepItemBase<Cell, Format>;
  using Base::states_, Base::status_;
  using Run = typename Base::Run;

 public:
  /// The sums that `finish` takes for each unit, and the bytes that `load_inputs` holds in registers until then.
  static constexpr int kSums = Cell::kSums, kInputBytes = 0;

  ELMAN_DEVICE void load_inputs(const StepView& /*view*/, int row, int unit, RowStatus status) {
    this->locate(row, unit, status);
  }

  template <class Home>
  ELMAN_DEVICE void load_state(const StepView& view, const Home& home) {
    const bool wants_h = status_.active() ? Cell::kCarriesH && status_.linked() : status_.other_active();
    this->fetch_state(view, home, wants_h, status_.linked());
  }

  /// `sums` are in the order of the pre-activations, and include their biases.
  template <class Home, class Cells = PlainCells<Cell>>
  ELMAN_DEVICE void finish(const StepView& view, const float (&sums)[kSums][kStepUnits], Home& home,
                           Cells&& cells = {}) {
    const LayerArguments& layer = view.layer;
    const bool active = status_.active();
    if (layer.exchanges_states && status_.reset()) {
      this->each_given(layer.reset_states, Base::kFirstCarried, view,
                       [&](int which, const std::byte* place) { states_.load_from(place, which); });
    }
    typename Base::Parameters parameters = {};
    this->load_parameters(view, parameters);
    float preactivations[kStepUnits][Cell::kPreactivations], outputs[kStepUnits];
    ELMAN_UNROLL
    for (int unit = 0; unit < kStepUnits; ++unit) {
      outputs[unit] = states_.of_unit[unit].of[kH];
      ELMAN_UNROLL
      for (int i = 0; i < kSums; ++i) preactivations[unit][i] = sums[i][unit];
      ELMAN_UNROLL
      for (int i = 0; i < Cell::kUnitParameters; ++i) preactivations[unit][kSums + i] = parameters[i][unit];
    }
    typename Cell::Saved values[kStepUnits];
    ELMAN_UNROLL
    for (int unit = 0; unit < kStepUnits; ++unit) {
      cells.forward(unit, preactivations[unit], states_.of_unit[unit], values[unit], layer.cell_clip);
    }
    if (!cells.stores()) return;
    typename Base::Saved saved;
    saved.set(values);
    ELMAN_UNROLL
    for (int unit = 0; unit < kStepUnits; ++unit) outputs[unit] = active ? states_.of_unit[unit].of[kH] : outputs[unit];

    this->store_state(view, home, active && (Cell::kCarriesH || !status_.other_active()));
    saved.each_piece(saved, layer.hidden, this->unit_, [&](const auto& piece, int offset) {
      ptx::store_global(this->in_saved(view, offset), piece, active && layer.saved.data);
    });
    ptx::store_global(this->in(layer.y, view.first_position), active ? pack<Format>(outputs) : Run{},
                      view.step != kNoStep);
    if (layer.exchanges_states && active) {
      this->each_given(layer.step_states, kH + 1, view,
                       [&](int which, std::byte* place) { states_.store_to(place, which); });
    }
    this->store_fed(view, outputs);
  }
};

template <class Cell, class Format>
class BackwardStepItem : StepItemBase<Cell, Format> {
  using Base = StepItemBase<Cell, Format>;
  using Base::states_, Base::status_;
  using Run = typename Base::Run;

 public:
  static constexpr int kSums = 1, kInputBytes = sizeof(Run) + Base::Saved::kBytes;
  /// One prefetch covers so many units: they take at most a cache line of each of the things that an item loads.
  static constexpr int kLineUnits = 32;

  ELMAN_DEVICE void prefetch(const StepView& view, int row, int unit) {
    this->locate(row, unit, {});
    ptx::prefetch(this->in(view.layer.input, view.first_position));
    saved_.each_piece(saved_, view.layer.hidden, unit,
                      [&](const auto& /*piece*/, int offset) { ptx::prefetch(this->in_saved(view, offset)); });
  }

  ELMAN_DEVICE void load_inputs(const StepView& view, int row, int unit, RowStatus status) {
    this->locate(row, unit, status);
    if (!status.active()) return;
    d_y_ = load<Run>(this->in(view.layer.input, view.first_position));
    saved_.each_piece(saved_, view.layer.hidden, unit, [&]<class Piece>(Piece& piece, int offset) {
      piece = load<Piece>(this->in_saved(view, offset));
    });
  }

  template <class Home>
  ELMAN_DEVICE void load_state(const StepView& view, const Home& home) {
    this->fetch_state(view, home, status_.other_active() ? Cell::kCarriesH : status_.active(), status_.active());
  }

  /// `sums` are W' times the gradient of the other step's pre-activations.
  template <class Home, class Cells = PlainCells<Cell>>
  ELMAN_DEVICE void finish(const StepView& view, float (&sums)[kSums][kStepUnits], Home& home, Cells&& cells = {}) {
    const LayerArguments& layer = view.layer;
    const bool active = status_.active();
    typename Base::Parameters parameters = {};
    this->load_parameters(view, parameters);
    this->apply_keep(view, sums[0]);
    if (layer.exchanges_states) exchange_gradients(view, sums[0], cells.stores());
    float d_y[kStepUnits], h[kStepUnits], d_preactivations[Cell::kGradients][kStepUnits];
    unpack<Format>(d_y_, d_y);
    ELMAN_UNROLL
    for (int unit = 0; unit < kStepUnits; ++unit) {
      typename Cell::State& d = states_.of_unit[unit];
      if (status_.other_linked()) d.of[kH] += sums[0][unit];
      typename Cell::State earlier = d;
      earlier.of[kH] += d_y[unit];
      float of_unit[Cell::kGradients];
      cells.backward(
          unit, saved_.slopes(unit, [&](int which) { return parameters[which][unit]; }, h[unit]), earlier, of_unit);
      if (active) d = earlier;
      ELMAN_UNROLL
      for (int i = 0; i < Cell::kGradients; ++i) d_preactivations[i][unit] = Cell::gives_gradient(i) ? of_unit[i] : 0;
    }
    if (!cells.stores()) return;
    ELMAN_UNROLL
    for (int i = 0; i < Cell::kGradients; ++i) {
      if (!Cell::gives_gradient(i)) continue;
      ptx::store_global(this->in(layer.d_preactivations, view.first_position, i * layer.hidden),
                        active ? pack_operand<Format>(d_preactivations[i]) : Run{}, view.step != kNoStep);
    }

    if (status_.reset()) {
      this->each_given(layer.d_reset_states, Base::kFirstCarried, view,
                       [&](int which, std::byte* place) { states_.store_to(place, which); });
      states_ = {};
    }
    this->store_state(view, home, active ? Cell::kCarriesH : status_.other_active());
    if constexpr (Cell::kRecallsH) recall_fed(view, h);
  }

 private:
  /// Completes the gradient of the h that the other step was reset to, and adds those of this step's own states.
  ELMAN_DEVICE void exchange_gradients(const StepView& view, const float (&through_w)[kStepUnits], bool stores) {
    const auto load_sum = [](const std::byte* place, bool exists, auto term, float(&sum)[kStepUnits]) {
      unpack<Fp32>(exists ? load<Words<kStepUnits>>(place) : Words<kStepUnits>{}, sum);
      ELMAN_UNROLL
      for (int unit = 0; unit < kStepUnits; ++unit) sum[unit] += term(unit);
    };
    float sum[kStepUnits];
    if (const float* d_reset_h = view.layer.d_reset_states.of[kH]; stores && d_reset_h && status_.other_reset()) {
      std::byte* place = this->in_steps(d_reset_h, view, view.other);
      load_sum(place, Cell::kCarriesH, [&](int unit) { return through_w[unit]; }, sum);
      store_floats<Fp32>(place, sum);
    }
    if (!status_.active()) return;
    this->each_given(view.layer.step_states, kH + 1, view, [&](int which, const std::byte* place) {
      load_sum(place, true, [&](int unit) { return states_.of_unit[unit].of[which]; }, sum);
      ELMAN_UNROLL
      for (int unit = 0; unit < kStepUnits; ++unit) states_.of_unit[unit].of[which] = sum[unit];
    });
  }

  /// This step made the h that the other was fed. If it is padding or no step, the other is the row's first.
  ELMAN_DEVICE void recall_fed(const StepView& view, float (&h)[kStepUnits]) const {
    if (!view.feeds) return;
    if (status_.other_linked() && !status_.active()) load_floats<Fp32>(this->in_matrix(view.layer.first_h, view), h);
    this->store_fed(view, h);
  }

  Run d_y_{};
  typename Base::Saved saved_{};
};

template <class Cell, class Format, Pass kPass>
using StepItem =
    std::conditional_t<kPass == Pass::forward, ForwardStepItem<Cell, Format>, BackwardStepItem<Cell, Format>>;

/// The bytes that an item holds in registers once it has loaded its inputs and its state.
template <class Cell, class Format, Pass kPass>
// NOLINTNEXTLINE(google-readability-casting): it takes the substituted kPass for a cast.
inline constexpr int kLoadedItemBytes = StepItem<Cell, Format, kPass>::kInputBytes + 4 * kStepUnits * Cell::kStates;

}  // namespace elman::kernels

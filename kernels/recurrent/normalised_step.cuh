#pragma once

// The plain step of a layer-normalised cell. A block has one group of one row, of any width.
//
// A thread may have more items than registers could hold while the block adds up. So it goes over them in rounds: the
// first ones only find the norms' sums, and the last, which then has them all, stores its results.

#include "core/cells/normalised.h"
#include "recurrent/pointwise_step.cuh"
#include "reduce.cuh"

namespace elman::kernels {

/// What both passes' rounds share. It takes the place of the items' PlainCells.
template <class Cell>
class NormRounds {
 public:
  ELMAN_DEVICE explicit NormRounds(const LayerArguments& layer) : layer_(layer) {}

  ELMAN_DEVICE bool stores() const { return stores_; }

 protected:
  using Norm = typename Cell::Arithmetic;
  using Moments = cells::Moments<float>;

  /// Calls `visit(the item's first unit in the layer)` for each of the thread's items.
  template <class Visit>
  ELMAN_DEVICE void each_item(int first_unit, Visit visit) {
    ELMAN_NO_UNROLL
    for (int unit = kStepUnits * ptx::thread_index(); unit < layer_.group_units;
         unit += kStepUnits * ptx::block_threads()) {
      real_units_ = layer_.real_units - unit;
      visit(first_unit + unit);
    }
  }

  /// The block's means of what the threads have added, which start again from zero.
  ELMAN_DEVICE Moments take_means(int gates) {
    auto* const by_warp = reinterpret_cast<float*>(ptx::shared_memory());
    const float share = layer_.unit_share / static_cast<float>(gates);
    const Moments means{block_sum(sums_.plain, by_warp) * share,
                        block_sum(sums_.weighted, by_warp + kPointwiseThreads / kWarpLanes) * share};
    ptx::sync_block();
    sums_ = {};
    return means;
  }

  ELMAN_DEVICE void add(int unit, const Moments& terms) {
    if (unit < real_units_) sums_ = {sums_.plain + terms.plain, sums_.weighted + terms.weighted};
  }

  const LayerArguments& layer_;
  Moments sums_{};
  int real_units_ = 0;  ///< Those of the group from the present item's first on.
  bool stores_ = false;
};

/// Each spread takes two rounds. The second measures from the first one's mean, so a large mean costs no digits.
template <class Cell, class Format>
class ForwardRounds : public NormRounds<Cell> {
  using Base = NormRounds<Cell>;
  using typename Base::Norm;
  static constexpr int kGates = Cell::kGates;

 public:
  using Base::Base;

  ELMAN_DEVICE void run(const PointwiseArguments& arguments, int row, int first_unit) {
    const auto fetch_products = [&](int unit) {
      ELMAN_UNROLL
      for (int gate = 0; gate < kGates; ++gate)
        load_products<kGates>(arguments.step, arguments.products, row, gate, unit, products_[gate]);
    };
    ELMAN_NO_UNROLL
    for (int round = 0; round < 2; ++round) {
      this->each_item(first_unit, [&](int unit) {
        fetch_products(unit);
        ELMAN_UNROLL
        for (int i = 0; i < kGates * kStepUnits; ++i)
          measure(i % kStepUnits, products_[i / kStepUnits][i % kStepUnits], of_products_);
      });
      refine(kGates, of_products_);
    }
    ELMAN_NO_UNROLL
    for (int round = Norm::kHasC ? 0 : 2;; ++round) {
      this->stores_ = round == 2;
      this->each_item(first_unit, [&](int unit) {
        fetch_products(unit);
        run_item<Cell, Format, Pass::forward>(arguments.step, nullptr, row, unit, *this);
      });
      if (this->stores_) return;
      refine(1, of_c_);
    }
  }

  ELMAN_DEVICE void forward(int unit, const float (&preactivations)[Cell::kPreactivations], typename Cell::State& state,
                            typename Cell::Saved& saved, float clip) {
    float own[kGates];
    ELMAN_UNROLL
    for (int gate = 0; gate < kGates; ++gate) own[gate] = products_[gate][unit];
    Norm::forward(preactivations, own, of_products_, state.of, saved, clip);
    if constexpr (Norm::kHasC) {
      measure(unit, state.of[Norm::kC], of_c_);
      Norm::output(preactivations[Norm::kGainOfC], preactivations[Norm::kBiasOfC], of_c_, state.of, saved);
    }
  }

 private:
  ELMAN_DEVICE void measure(int unit, float value, const cells::Spread<float>& so_far) {
    const float gap = value - so_far.mean;
    this->add(unit, {gap, gap * gap});
  }

  ELMAN_DEVICE void refine(int gates, cells::Spread<float>& spread) {
    const auto gaps = this->take_means(gates);
    spread = {spread.mean + gaps.plain, ptx::fast_inverse_root(gaps.weighted + kNormEpsilon)};
  }

  float products_[kGates][kStepUnits] = {};
  cells::Spread<float> of_products_{}, of_c_{};
};

template <class Cell, class Format>
class BackwardRounds : public NormRounds<Cell> {
  using Base = NormRounds<Cell>;
  using typename Base::Moments;
  using typename Base::Norm;

 public:
  using Base::Base;

  ELMAN_DEVICE void run(const PointwiseArguments& arguments, int row, int first_unit) {
    ELMAN_NO_UNROLL
    for (round_ = Norm::kHasC ? 0 : 1;; ++round_) {
      this->stores_ = round_ == 2;
      this->each_item(first_unit, [&](int unit) {
        run_item<Cell, Format, Pass::backward>(arguments.step, arguments.products, row, unit, *this);
      });
      if (this->stores_) return;
      of_products_ = this->take_means(round_ == 0 ? 1 : Cell::kGates);
      if (round_ == 0) of_c_ = of_products_;
    }
  }

  ELMAN_DEVICE void backward(int unit, const typename Cell::Slopes& by, typename Cell::State& d_state,
                             float (&gradients)[Cell::kGradients]) {
    Moments of_output{};
    if constexpr (Norm::kHasC) of_output = Norm::from_output(by, d_state.of[kH], gradients);
    const Moments of_gates = Norm::through_gates(by, of_c_, d_state.of, gradients);
    this->add(unit,
              {round_ == 0 ? of_output.plain : of_gates.plain, round_ == 0 ? of_output.weighted : of_gates.weighted});
    Norm::to_products(by, of_products_, gradients);
    ELMAN_UNROLL
    for (int i = Cell::kPreactivations; i < Cell::kGradients; ++i) {
      if (unit >= this->real_units_) gradients[i] = 0;
    }
  }

 private:
  int round_ = 0;
  Moments of_c_{}, of_products_{};
};

/// Work: a block for each group of each row.
template <class CellType, class Format, Pass kPass>
ELMAN_KERNEL(kPointwiseThreads, 1)
normalised_step(ELMAN_PARAMETER PointwiseArguments arguments) {
  using Cell = DeviceCell<CellType, Format>;
  const int groups = arguments.step.hidden / arguments.step.group_units;
  ptx::await_previous_kernel();
  ptx::release_next_kernel();
  std::conditional_t<kPass == Pass::forward, ForwardRounds<Cell, Format>, BackwardRounds<Cell, Format>> rounds(
      arguments.step);
  rounds.run(arguments, ptx::block_x() / groups, ptx::block_x() % groups * arguments.step.group_units);
}

}  // namespace elman::kernels

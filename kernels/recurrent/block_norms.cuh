#pragma once

// A layer-normalised cell's step in `block`, where a thread has one item and the block has all of a group's units.

#include "core/cells/normalised.h"
#include "recurrent/config.cuh"

namespace elman::kernels {

/// Sync: one block barrier for each sum over the group. Each of a step's sums has its own place in shared memory, and
/// the team's barrier comes between reading that and writing it again. All threads of the block must call.
///
/// The variance of W h is its mean square less its squared mean, which loses less than rounding the operands has. c is
/// exact in fp32 and may be far from zero, so its variance is measured from its mean, in a second sum.
template <class Config>
class BlockNorms {
  using Cell = typename Config::Cell;
  using Norm = typename Cell::Arithmetic;
  using Moments = cells::Moments<float>;
  static constexpr int kGates = Cell::kGates;
  static_assert(Config::kTeam == Kernel::block && Config::kQuads * Config::kBands == 1 && Config::kThreads <= 256);

 public:
  ELMAN_DEVICE explicit BlockNorms(const PersistentArguments& arguments)
      : arguments_(arguments), real_units_(arguments.layer.real_units - thread_warp() * kBandUnits - lane_unit()) {}

  ELMAN_DEVICE void forward(const float (&preactivations)[2][Cell::kPreactivations], const float (&products)[kGates][2],
                            typename Cell::State (&states)[2], typename Cell::Saved (&saved)[2]) const {
    const cells::Spread<float> of_products = spread(0, products, 0);
    float c[1][2];
    ELMAN_UNROLL
    for (int unit = 0; unit < 2; ++unit) {
      float own[kGates];
      ELMAN_UNROLL
      for (int gate = 0; gate < kGates; ++gate) own[gate] = products[gate][unit];
      Norm::forward(preactivations[unit], own, of_products, states[unit].of, saved[unit], arguments_.layer.cell_clip);
      c[0][unit] = states[unit].of[Cell::kStates - 1];
    }
    if constexpr (Norm::kHasC) {
      const cells::Spread<float> of_c = spread(2, c, spread(1, c, 0).mean);
      ELMAN_UNROLL
      for (int unit = 0; unit < 2; ++unit) {
        Norm::output(preactivations[unit][Norm::kGainOfC], preactivations[unit][Norm::kBiasOfC], of_c, states[unit].of,
                     saved[unit]);
      }
    }
  }

  /// The gains of padding are zero, and so are its terms.
  ELMAN_DEVICE void backward(const typename Cell::Slopes (&by)[2], typename Cell::State (&d_states)[2],
                             float (&gradients)[2][Cell::kGradients]) const {
    const auto means_of_units = [&](int place, int gates, auto terms_of) {
      const Moments even = terms_of(0), odd = terms_of(1);
      return means(place, gates, {even.plain + odd.plain, even.weighted + odd.weighted});
    };
    Moments of_c{};
    if constexpr (Norm::kHasC) {
      of_c = means_of_units(
          1, 1, [&](int unit) { return Norm::from_output(by[unit], d_states[unit].of[kH], gradients[unit]); });
    }
    const Moments of_products = means_of_units(
        0, kGates, [&](int unit) { return Norm::through_gates(by[unit], of_c, d_states[unit].of, gradients[unit]); });
    ELMAN_UNROLL
    for (int unit = 0; unit < 2; ++unit) {
      Norm::to_products(by[unit], of_products, gradients[unit]);
      ELMAN_UNROLL
      for (int i = Cell::kPreactivations; i < Cell::kGradients; ++i) {
        if (unit >= real_units_) gradients[unit][i] = 0;
      }
    }
  }

 private:
  template <int kCount>
  ELMAN_DEVICE cells::Spread<float> spread(int place, const float (&values)[kCount][2], float origin) const {
    Moments sums{};
    ELMAN_UNROLL
    for (int i = 0; i < 2 * kCount; ++i) {
      const float value = i % 2 < real_units_ ? values[i / 2][i % 2] - origin : 0;
      sums = {sums.plain + value, fmaf(value, value, sums.weighted)};
    }
    const Moments found = means(place, kCount, sums);
    const float variance = fmaf(-found.plain, found.plain, found.weighted);
    return {origin + found.plain, ptx::fast_inverse_root((variance < 0 ? 0 : variance) + kNormEpsilon)};
  }

  /// Over the eight lanes that have the same row.
  static ELMAN_DEVICE void add_across_row(float (&sums)[2]) {
    ELMAN_UNROLL
    for (int mask = kQuadRows; mask < kWarpLanes; mask *= 2) {
      ELMAN_UNROLL
      for (float& sum : sums) sum += ptx::shuffle_xor(sum, mask);
    }
  }

  /// A row's first lane leaves its warp's sums. After the barrier, each of its lanes fetches those of one warp.
  ELMAN_DEVICE Moments means(int place, int gates, const Moments& terms) const {
    constexpr int kPairBytes = 8;
    std::byte* const shared = ptx::shared_memory() + arguments_.block.partials_at + place * kNormSumBytes;
    float sums[2] = {terms.plain, terms.weighted};
    add_across_row(sums);
    if (thread_lane() < kQuadRows)
      store_floats<Fp32>(shared + (thread_warp() * kQuadRows + lane_row()) * kPairBytes, sums);
    ptx::sync_block();
    sums[0] = sums[1] = 0;
    if (thread_lane() < arguments_.block.warps * kQuadRows)
      load_floats<Fp32>(shared + thread_lane() * kPairBytes, sums);
    add_across_row(sums);
    const float share = arguments_.layer.unit_share * (1.0F / static_cast<float>(gates));
    return {sums[0] * share, sums[1] * share};
  }

  const PersistentArguments& arguments_;
  const int real_units_;  ///< Those of the group from the item's first on.
};

}  // namespace elman::kernels

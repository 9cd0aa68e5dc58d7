#pragma once

#include <bit>
#include <type_traits>

#include "recurrent/halved_matrix.cuh"

namespace elman::kernels {

/// One warp's part of W, read from global memory once: its first spans in registers, the rest in shared memory that
/// only the loading lane reads back.
///
/// Registers cannot be indexed at run time, so their spans are unrolled, and a depth short of kSpans leaves early. That
/// test hides behind the products before it. In `block` nothing may branch, so W is padded with zeros instead.
///
/// `operand` is where the lane's 16 bytes of its row's first span are.
template <class Config>
class ResidentMatrix {
  static constexpr int kFragments = Config::kFragments, kSpans = Config::kSpans, kInFlight = Config::kSpansInFlight;
  static constexpr bool kPadded = Config::kTeam == Kernel::block, kPolls = Config::kTeam == Kernel::grid;
  /// The spans that are taken from shared memory at once. `block` seldom has any there, and then few.
  static constexpr int kSharedRun = kPadded ? 2 : kInFlight;
  static constexpr int kLongestRemainder = static_cast<int>(std::bit_floor(unsigned{kSharedRun - 1}));
  /// Each sum is split into so many chains, since a tensor core needs four independent ones to stay busy. Two will do
  /// for twelve warps, which are short of registers and of which three share each core.
  static constexpr int kChains = greater((Config::kThreads > 256 && !Config::kDirect ? 2 : 4) / kFragments, 1);

  using Chains = float[kChains][kFragments][4];

 public:
  template <class Piece>
  ELMAN_DEVICE void load_from(const BlockLayout& block, int warp, int spans, Piece piece) {
    spans_ = spans;
    shared_ = in_register(ptx::shared_memory() + block.weights_at +
                          warp * block.shared_spans * kFragments * kFragmentBytes + 16 * thread_lane());
    ELMAN_UNROLL
    for (int span = 0; span < kSpans; ++span) {
      // A grid's twelve warps have no registers for all their loads at once, and the branch keeps the spans apart.
      if (kPolls && Config::kThreads > 256 && span >= spans) break;
      ELMAN_UNROLL
      for (int fragment = 0; fragment < kFragments; ++fragment) {
        registers_[span][fragment] = span < spans ? fetch_fragment(piece, fragment, span) : SpanFragment{};
      }
    }
    ELMAN_NO_UNROLL
    for (int span = kSpans; span < spans; ++span) copy_span<kFragments>(in_shared(span), piece, span);
  }

  ELMAN_DEVICE bool empty() const { return spans_ == 0; }

  /// In `direct` every warp reads all of the operand, so lanes whose row the tile lacks leave shared memory alone.
  ELMAN_DEVICE void begin_tile(const Tile& tile) { reads_operand_ = lane_operand_row() < tile.rows; }

  /// sums += W operand. The matrix must not be empty.
  ELMAN_DEVICE void multiply(float (&sums)[kFragments][4], const std::byte* operand) const {
    Chains chains = {};
    start_from(sums, chains);
    from_registers(chains, operand, [&] {
      if (spans_ > kSpans) from_shared(chains, operand);
    });
    join(chains, sums);
  }

  /// For `block`: sums = W operand in two parts, of which the first has no branch.
  ELMAN_DEVICE void multiply_registers(float (&sums)[kFragments][4], const std::byte* operand) const {
    static_assert(kPadded);
    Chains chains = {};
    from_registers(chains, operand, [] {});
    join(chains, sums);
  }
  ELMAN_DEVICE void add_the_rest(float (&sums)[kFragments][4], const std::byte* operand) const {
    if (spans_ <= kSpans) return;
    Chains chains = {};
    start_from(sums, chains);
    from_shared(chains, operand);
    join(chains, sums);
  }

 private:
  ELMAN_DEVICE Words<4> load_span(const std::byte* operand, int span, bool exists = true) const {
    return load_operand_span<Config>(operand, span, exists && (!Config::kDirect || reads_operand_));
  }

  /// Multiplies the spans that are in registers, loading the operand kInFlight spans ahead. Calls `go_on()` after the
  /// last, unless the depth ends before it.
  template <class GoOn>
  ELMAN_DEVICE void from_registers(Chains& chains, const std::byte* operand, GoOn go_on) const {
    const auto has = [&](int span) { return kPadded || span == 0 || span < spans_; };
    Words<4> loaded[kInFlight];
    ELMAN_UNROLL
    for (int span = 0; span < kInFlight; ++span) loaded[span] = load_span(operand, span, has(span));
    await_operand_spans<Config>(loaded, operand, 0, kInFlight);
    ELMAN_UNROLL
    for (int span = 0; span < kSpans; ++span) {
      if (!has(span)) return;
      Words<4>& mine = loaded[span % kInFlight];
      if (span >= kInFlight) await_operand_spans<Config>(&mine, operand, span, 1);
      multiply_span(chains, span, mine, [&](int fragment, int half) { return registers_[span][fragment].half[half]; });
      if (span + kInFlight < kSpans) mine = load_span(operand, span + kInFlight, has(span + kInFlight));
    }
    go_on();
  }

  ELMAN_DEVICE void from_shared(Chains& chains, const std::byte* operand) const {
    int first = kSpans;
    const auto take = [&](int count) {
      Words<4> loaded[kSharedRun];
      ELMAN_UNROLL
      for (int i = 0; i < kSharedRun; ++i) {
        if (i < count) loaded[i] = load_span(operand, first + i);
      }
      await_operand_spans<Config>(loaded, operand, first, count);
      ELMAN_UNROLL
      for (int i = 0; i < kSharedRun; ++i) {
        if (i >= count) break;
        multiply_span(chains, i, loaded[i], [&](int fragment, int half) {
          return load<Words<4>>(in_shared(first + i) + half_offset(fragment, half));
        });
      }
      first += count;
    };
    ELMAN_NO_UNROLL
    while (first + kSharedRun <= spans_) take(kSharedRun);
    ELMAN_UNROLL
    for (int run = kLongestRemainder; run > 0; run /= 2) {
      if (first + run <= spans_) take(run);
    }
  }

  /// `span` is known when compiling, and picks the chains that the products add to.
  template <class Half>
  static ELMAN_DEVICE void multiply_span(Chains& chains, int span, const Words<4>& operand, Half half_of) {
    ELMAN_UNROLL
    for (int product = 0; product < 2 * kFragments; ++product) {
      const int half = product / kFragments, fragment = product % kFragments;
      ptx::mma<Config::Format::kOperand>(chains[(2 * span + half) % kChains][fragment], half_of(fragment, half),
                                         operand.at[2 * half], operand.at[2 * half + 1]);
    }
  }

  static ELMAN_DEVICE void start_from(const float (&sums)[kFragments][4], Chains& chains) {
    ELMAN_UNROLL
    for (int i = 0; i < 4 * kFragments; ++i) chains[0][i / 4][i % 4] = sums[i / 4][i % 4];
  }

  static ELMAN_DEVICE void join(const Chains& chains, float (&sums)[kFragments][4]) {
    ELMAN_UNROLL
    for (int i = 0; i < 4 * kFragments; ++i) {
      float sum = chains[0][i / 4][i % 4];
      ELMAN_UNROLL
      for (int chain = 1; chain < kChains; ++chain) sum += chains[chain][i / 4][i % 4];
      sums[i / 4][i % 4] = sum;
    }
  }

  ELMAN_DEVICE std::byte* in_shared(int span) const { return shared_ + (span - kSpans) * kFragments * kFragmentBytes; }

  SpanFragment registers_[kSpans][kFragments] = {};
  std::byte* shared_ = nullptr;
  int spans_ = 0;
  bool reads_operand_ = true;
};

template <class Config>
using WarpMatrix = std::conditional_t<Config::kHalves, HalvedMatrix<Config>, ResidentMatrix<Config>>;

/// W's rows for a warp's bands from `first_unit` on, from `first_span` on.
template <class Config>
ELMAN_DEVICE MatrixRows<Config> rows_of_w(const PersistentArguments& arguments, int first_unit, int first_span) {
  return {arguments.matrix, arguments.layer.hidden, arguments.block.depth_spans, first_unit, first_span};
}

}  // namespace elman::kernels

#pragma once

#include "recurrent/fragments.cuh"

namespace elman::kernels {

/// One warp's part of U, in shared memory that only the loading lane reads back.
template <class Config>
class InputMatrix {
  static constexpr int kFragments = Config::kFragments, kSpanStride = kFragments * kFragmentBytes;
  static constexpr int kBesideBytes = warp_input_bytes(Config::kTeam, kFragments, 0);

 public:
  ELMAN_DEVICE InputMatrix(const InputLayout& input, int warp)
      : shared_(in_register(ptx::shared_memory() + input.matrix_at +
                            warp * warp_input_bytes(Config::kTeam, kFragments, input.warp_spans) + kBesideBytes +
                            16 * thread_lane())) {}

  /// Where the lane's first 16 bytes are, of the room that the warp has before U: see warp_input_bytes.
  ELMAN_DEVICE std::byte* beside() const { return shared_ - kBesideBytes; }

  /// Loads so many spans of U's rows, for the warp's bands from `first_unit` on.
  ELMAN_DEVICE void load_spans(const PersistentArguments& arguments, int first_unit, int first_span, int spans) const {
    const MatrixRows<Config> rows(arguments.input_matrix, arguments.layer.hidden, arguments.block.input.spans,
                                  first_unit, first_span);
    ELMAN_NO_UNROLL
    for (int span = 0; span < spans; ++span) copy_span<kFragments>(shared_ + span * kSpanStride, rows, span);
  }

  /// sums[p] += U x(p), for at least one span. Loading U is the cost, so each fragment serves all the products.
  /// `x` is where the lane's first 16 bytes are in shared memory, and the strides lead to its others.
  template <int kProducts>
  ELMAN_DEVICE void multiply(float (*sums)[kFragments][4], int spans, const std::byte* x, int span_stride,
                             int product_stride) const {
    const std::byte* span = shared_;
    ELMAN_NO_UNROLL
    do {
      Words<4> operands[kProducts];
      ELMAN_UNROLL
      for (int product = 0; product < kProducts; ++product)
        operands[product] = load<Words<4>>(x + product * product_stride);
      ELMAN_UNROLL
      for (int i = 0; i < 2 * kFragments; ++i) {
        const int half = i / kFragments, fragment = i % kFragments;
        const auto weights = load<Words<4>>(span + half_offset(fragment, half));
        ELMAN_UNROLL
        for (int product = 0; product < kProducts; ++product) {
          ptx::mma<Config::Format::kOperand>(sums[product][fragment], weights, operands[product].at[2 * half],
                                             operands[product].at[2 * half + 1]);
        }
      }
      x += span_stride;
      span += kSpanStride;
    } while (--spans > 0);
  }

 private:
  std::byte* const shared_;
};

}  // namespace elman::kernels

#include "backend/cpu/row_kernels.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/row_kernels.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace elman::cpu::HWY_NAMESPACE {
namespace {

constexpr float kImpossible = -std::numeric_limits<float>::infinity();

void add(const float* values, Index count, float* sums) {
  Index i = 0;
  for (; i + kLine <= count; i += kLine) store(load(sums + i) + load(values + i), sums + i);
  for (; i < count; ++i) sums[i] += values[i];
}

void add_rows(const float* values, Index stride, Index rows, Index count, float* sums) {
  constexpr Index kTogether = 8;
  Index row = 0;
  for (; row + kTogether <= rows; row += kTogether, values += kTogether * stride) {
    Index i = 0;
    for (; i + kLine <= count; i += kLine) {
      Line sum = load(sums + i);
      for (Index r = 0; r < kTogether; ++r) {
        __builtin_prefetch(values + (r + kTogether) * stride + i);
        sum = sum + load(values + r * stride + i);
      }
      store(sum, sums + i);
    }
    for (Index r = 0; r < kTogether && i < count; ++r) add(values + r * stride + i, count - i, sums + i);
  }
  for (; row < rows; ++row, values += stride) add(values, count, sums);
}

void move_groups(const CopyGroups& groups, const float* from, Index count, float* to, Index width) {
  for (Index group = 0; group < groups.count; ++group, to += groups.to_pitch) {
    const Index present = group < groups.from_count ? count : 0, first = group * groups.from_pitch;
    Index i = 0;
    for (; i + kLine <= present; i += kLine) store(load(from + first + i), to + i);
    for (; i < width; ++i) to[i] = i < present ? from[first + i] : 0;
  }
}

// The next two leave the vectors to the compiler, since their arithmetic is the scalar code that the GPU shares.

HWY_FLATTEN void drop(const Dropout& dropout, Index step, Index row, Index column, Index count, float* values) {
  constexpr int kQuads = 16;
  const Dropout mask = dropout;
  const RandomState state = *dropout.random;
  for (Index first = 0; first < count; first += Index{4} * kQuads) {
    std::array<float, std::size_t{4} * kQuads> factors;
    const auto first_quad = static_cast<std::uint32_t>((column + first) / 4);
    for (std::uint32_t quad = 0; quad < kQuads; ++quad) {
      const KeepFactors drawn = keep_factors(mask, state, step, row, first_quad + quad);
      for (std::size_t i = 0; i < 4; ++i) factors[std::size_t{4} * quad + i] = drawn.of[i];
    }
    const Index size = lesser(count - first, std::ssize(factors));
    for (Index i = 0; i < size; ++i) values[first + i] = factors[i] != 0 ? values[first + i] * factors[i] : 0;
  }
}

template <OptimizerKind kKind>
HWY_FLATTEN void update_as(const OptimizerOp& op, Index begin, Index end) {
  OptimizerSettings settings = op.settings;
  settings.kind = kKind;
  const OptimizerState state = *op.state;
  const float* HWY_RESTRICT gradients = op.gradients;
  float* HWY_RESTRICT parameters = op.parameters;
  float* HWY_RESTRICT first = op.first_moments;
  float* HWY_RESTRICT second = op.second_moments;
  for (Index i = begin; i < end; ++i) {
    float unused = 0;
    update_parameter(settings, state, gradients[i], parameters[i], first[i],
                     kKind == OptimizerKind::sgd ? unused : second[i]);
  }
}

void update(const OptimizerOp& op, Index begin, Index end) {
  switch (op.settings.kind) {
    case OptimizerKind::sgd:
      return update_as<OptimizerKind::sgd>(op, begin, end);
    case OptimizerKind::adam:
      return update_as<OptimizerKind::adam>(op, begin, end);
    case OptimizerKind::adamw:
      return update_as<OptimizerKind::adamw>(op, begin, end);
  }
}

/// In double precision, where no finite gradient's square overflows.
double sum_squares(const float* values, Index count) {
  double sum = 0;
#pragma omp simd reduction(+ : sum)
  for (Index i = 0; i < count; ++i) sum += double{values[i]} * values[i];
  return sum;
}

/// Adds the bias, and returns the largest logit.
float add_bias(const SoftmaxRow& row, Index padded) {
  std::fill(row.logits + row.classes, row.logits + padded, 0.0F);
  Line largest = splat(kImpossible);
  for (Index i = 0; i < padded; i += kLine) {
    const Line logit = load(row.logits + i) + load(row.bias + i);
    store(logit, row.logits + i);
    largest = at_least(largest, logit);
  }
  return largest_of(largest);
}

double mean_of(const float* values, Index count) {
  double sum = 0;
#pragma omp simd reduction(+ : sum)
  for (Index i = 0; i < count; ++i) sum += values[i];
  return sum / static_cast<double>(count);
}

/// The sum of `line_at(i)` for each line that starts below `count`. Only a few lines are added in single precision.
template <class LineAt>
HWY_INLINE double sum_lines(Index count, const LineAt& line_at) {
  constexpr Index kGroup = 64 * kLine;
  double sum = 0;
  for (Index first = 0; first < count; first += kGroup) {
    Line partial = zero();
    for (Index i = first; i < lesser(first + kGroup, count); i += kLine) partial = partial + line_at(i);
    sum += sum_of(partial);
  }
  return sum;
}

/// Replaces each value by e^(value - largest), and returns their sum.
double exponentiate(float* values, Index count, float largest) {
  return sum_lines(count, [values, largest](Index i) {
    const Line value = exp(load(values + i) - splat(largest));
    store(value, values + i);
    return value;
  });
}

double softmax(const SoftmaxRow& row) {
  float* logits = row.logits;
  const Index padded = round_up(row.classes, kLine);
  const float largest = add_bias(row, padded);
  if (row.prediction) {
    const Index found = std::find(logits, logits + row.classes, largest) - logits;
    *row.prediction = found < row.classes ? static_cast<std::int32_t>(found) : 0;
  }
  // A term with no share is left out, since it may be infinite.
  double loss = 0;
  if (row.smoothing < 1) loss += (1 - double{row.smoothing}) * (double{largest} - logits[row.target]);
  if (row.smoothing > 0) loss += row.smoothing * (largest - mean_of(logits, row.classes));
  const double sum = exponentiate(logits, padded, largest);
  if (row.wants_gradient) {
    const double spread = row.smoothing / static_cast<double>(row.classes);
    const double at_target = logits[row.target] / sum - spread - (1 - double{row.smoothing});
    const Line factor = splat(static_cast<float>(row.gradient_scale / sum));
    const Line offset = splat(static_cast<float>(-spread * row.gradient_scale));
    for (Index i = 0; i < padded; i += kLine) store(mul_add(load(logits + i), factor, offset), logits + i);
    logits[row.target] = static_cast<float>(at_target * row.gradient_scale);
  }
  return loss + std::log(sum);
}

/// values + bias from `first` on, with `padding` from `count` on.
HWY_INLINE Line biased(const float* values, const float* bias, Index first, Index count, float padding) {
  if (first + kLine <= count) return bias ? load(values + first) + load(bias + first) : load(values + first);
  std::array<float, kLine> tail{};
  tail.fill(padding);
  for (Index i = first; i < count; ++i) tail[i - first] = bias ? values[i] + bias[i] : values[i];
  return load(tail.data());
}

/// Stores the part of the line from `first` on that lies before `count`.
HWY_INLINE void store_within(const Line& line, float* values, Index first, Index count) {
  if (first + kLine <= count) return store(line, values + first);
  std::array<float, kLine> tail{};
  store(line, tail.data());
  std::copy_n(tail.begin(), count - first, values + first);
}

void activate(Activation activation, const float* sums, const float* bias, Index count, float* y) {
  for (Index i = 0; i < count; i += kLine) {
    const Line sum = biased(sums, bias, i, count, 0);
    store_within(activation == Activation::tanh ? tanh(sum) : at_least(sum, zero()), y, i, count);
  }
}

void activate_backward(Activation activation, const float* sums, const float* bias, const float* d_y, Index count,
                       float* d_sums) {
  for (Index i = 0; i < count; i += kLine) {
    const Line sum = biased(sums, bias, i, count, 0), gradient = biased(d_y, nullptr, i, count, 0);
    store_within(
        activation == Activation::tanh ? gradient * Squashed(tanh_odds(sum)).slope : unless_shut(sum, gradient), d_sums,
        i, count);
  }
}

Normaliser normalise(const float* logits, const float* bias, Index count) {
  Line most = splat(kImpossible);
  for (Index i = 0; i < count; i += kLine) most = at_least(most, biased(logits, bias, i, count, kImpossible));
  const float largest = largest_of(most);
  const double sum =
      sum_lines(count, [&](Index i) { return exp(biased(logits, bias, i, count, kImpossible) - splat(largest)); });
  return {largest, static_cast<float>(std::log(sum))};
}

}  // namespace

const RowKernels* row_kernel_table() {
  static constexpr RowKernels kKernels{add,     add_rows, move_groups,       drop,     sum_squares, update,
                                       softmax, activate, activate_backward, normalise};
  return &kKernels;
}

}  // namespace elman::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace elman::cpu {

HWY_EXPORT(row_kernel_table);
const RowKernels& row_kernels() { return *HWY_DYNAMIC_DISPATCH(row_kernel_table)(); }

}  // namespace elman::cpu
#endif

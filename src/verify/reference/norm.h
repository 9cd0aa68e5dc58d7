#pragma once

// Layer normalisation of one vector, with a gain for each of its values.

#include <cmath>
#include <numeric>

#include "verify/reference/array.h"

namespace elman::reference {

class Norm {
 public:
  /// Replaces the values.
  Norm(std::span<double> values, std::span<const double> gains) : gains_(gains.begin(), gains.end()) {
    const auto count = static_cast<double>(values.size());
    const double mean = std::accumulate(values.begin(), values.end(), 0.0) / count;
    double variance = 0;
    for (const double value : values) variance += (value - mean) * (value - mean) / count;
    deviation_ = std::sqrt(variance + 1e-5);
    for (std::size_t i = 0; i < values.size(); ++i) {
      standard_.push_back((values[i] - mean) / deviation_);
      values[i] = standard_[i] * gains_[i];
    }
  }

  /// Replaces the results' gradient by the values', and adds to that of the gains.
  void backward(std::span<double> gradient, std::span<double> d_gains) const {
    const auto count = static_cast<double>(gradient.size());
    double d_mean = 0, d_variance = 0;
    for (std::size_t i = 0; i < gradient.size(); ++i) {
      d_gains[i] += gradient[i] * standard_[i];
      gradient[i] *= gains_[i] / deviation_;
      d_mean -= gradient[i];
      d_variance -= gradient[i] * standard_[i] / (2 * deviation_);
    }
    for (std::size_t i = 0; i < gradient.size(); ++i) {
      gradient[i] += (d_mean + d_variance * 2 * standard_[i] * deviation_) / count;
    }
  }

 private:
  Vector gains_, standard_;
  double deviation_ = 0;
};

}  // namespace elman::reference

#include <cmath>

#include "core/fail.h"
#include "data/series.h"

namespace elman {
namespace {

/// Welford's running mean and variance, which gives exactly zero for a constant.
class Moments {
 public:
  void add(double value) {
    const double step = value - mean_;
    mean_ += step / ++count_;
    squares_ += step * (value - mean_);
  }

  void append_to(Standardiser& standardiser) const {
    require(count_ > 0, "there are no values to standardise");
    const double deviation = std::sqrt(squares_ / count_);
    if (!std::isfinite(deviation)) fail(Error::Kind::bad_input, "the values are too large; scale them down");
    standardiser.mean.push_back(mean_);
    standardiser.deviation.push_back(deviation > 0 ? deviation : 1);
  }

 private:
  double count_ = 0, mean_ = 0, squares_ = 0;
};

}  // namespace

Standardiser Standardiser::fit(const SeriesSet& training) {
  std::vector<Moments> channels(training.channels);
  for (const Series& series : training.cases) {
    for (std::size_t index = 0; index < series.frames.size(); ++index) {
      channels[index % channels.size()].add(series.frames[index]);
    }
  }
  Standardiser result;
  for (const Moments& channel : channels) channel.append_to(result);
  return result;
}

Standardiser Standardiser::fit(std::span<const double> values) {
  Moments moments;
  for (const double value : values) moments.add(value);
  Standardiser result;
  moments.append_to(result);
  return result;
}

void Standardiser::apply(SeriesSet& set, std::string_view file_name) const {
  if (set.channels != std::ssize(mean)) {
    fail(Error::Kind::bad_input, "{} has {} channels, but the model's training data had {}; give series of that kind",
         file_name, set.channels, mean.size());
  }
  for (Series& series : set.cases) {
    for (Index index = 0; index < std::ssize(series.frames); ++index) {
      float& value = series.frames[index];
      value = static_cast<float>(standardise(value, index % set.channels));
      if (!std::isfinite(value)) {
        fail(Error::Kind::bad_input, "{}:{}: channel {} lies too far outside the training data; check its unit",
             file_name, series.line, index % set.channels + 1);
      }
    }
  }
}

}  // namespace elman

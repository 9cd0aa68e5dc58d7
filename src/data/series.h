#pragma once

// Real-valued series with one or more channels, from the .ts files of the UEA archive.

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "data/read_options.h"
#include "data/text_file.h"

namespace elman {

struct Series {
  std::vector<float> frames;  ///< [steps, channels], all finite.
  Index steps = 0;            ///< At least one.
  std::string label;          ///< As written; empty if the file has no labels.
  double value = 0;           ///< The label as a finite number, in a regression file.
  Index line = 0;
};

/// What the file's header declares: @classLabel, @targetLabel or neither.
enum class SeriesLabels : std::uint8_t { none, classes, numbers };

struct SeriesSet {
  Index channels = 0;
  SeriesLabels labels = SeriesLabels::none;
  std::vector<Series> cases;
};

/// Whether the file is for read_series rather than for a reader of text.
bool holds_series(const TextFile& file, const ReadOptions& options = {});

/// Refuses a file without the labels that are `needed`; `none` takes any. Class labels can serve as numbers if they
/// are all numeric.
SeriesSet read_series(const TextFile& file, SeriesLabels needed = SeriesLabels::none, const ReadOptions& options = {});

/// Brings each channel to mean 0 and deviation 1. With one channel, it serves for regression targets too.
struct Standardiser {
  std::vector<double> mean, deviation;  ///< By channel. A constant channel's deviation is 1.

  static Standardiser fit(const SeriesSet& training);
  static Standardiser fit(std::span<const double> values);

  /// Throws a bad_input Error, naming the file, if it has another number of channels.
  void apply(SeriesSet& set, std::string_view file_name) const;
  double standardise(double value, Index channel = 0) const { return (value - mean[channel]) / deviation[channel]; }
  double restore(double value, Index channel = 0) const { return value * deviation[channel] + mean[channel]; }

  /// Survives the round trip exactly.
  std::string to_json() const;
  static Standardiser from_json(std::string_view json);
};

}  // namespace elman

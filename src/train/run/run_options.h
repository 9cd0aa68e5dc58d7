#pragma once

// All that a training run can be told, through any door, and the list by which a door sets it.

#include <functional>
#include <optional>
#include <string>

#include "formats/encoding.h"
#include "train/fit.h"
#include "train/run/device_options.h"

namespace elman {

/// Training or validation data: a file, or else the caller's examples.
struct RunData {
  std::string path;
  std::string targets_path;  ///< See DatasetSource.
  /// Gives the caller's examples as `source` would have a file read. The unit is that of the targets.
  std::function<Dataset(const DatasetSource& source, Unit target_unit)> in_memory;

  bool given() const { return !path.empty() || in_memory; }
};

/// Whatever is empty is chosen to suit the data.
struct RunOptions {
  TaskKind task = TaskKind::lm;
  RunData train, valid;
  std::string out, init, log, report, config;
  bool resume = false, overwrite = false;
  bool alone = false;  ///< Whatever launcher started it.
  ReadOptions read;
  EncodingOptions encoding;
  std::optional<Labels> labels;
  std::optional<bool> reverse_source;

  std::optional<Architecture> recurrence;
  std::optional<Cell> cell;
  std::optional<Index> embed, hidden;
  std::optional<int> layers;
  std::optional<Index> heads;
  bool bidirectional = false, layer_norm = false;
  std::optional<float> dropout, recurrent_dropout;

  std::optional<Index> batch, seq_len, steps, epochs;
  Index accumulate = 1;
  std::optional<float> learning_rate, weight_decay;
  OptimizerSettings optimizer{.clip = 1};
  std::optional<Feedback> feedback;
  std::uint64_t seed = 1;
  FitOptions fit;
  DeviceOptions device;

  // The doors differ in what follows, so it is not in the list.

  bool has_default_out = false;  ///< If not, a run without `out` writes no model and no checkpoint.
  /// As elman_model_train promises: a short text shrinks any batch to fit, and no validation label need be known.
  bool lenient = false;
  std::shared_ptr<Backend> backend;  ///< If given, it stands in for the one that `device` names.

  bool writes_model() const { return has_default_out || !out.empty(); }
};

/// Adds every option of `options.task`. An option that is added there reaches the program, elman.h and Python.
void add_run_options(OptionList& list, RunOptions& options);

}  // namespace elman

#pragma once

// All that decides a run's result, as text: what a checkpoint is compared with, and the ranks with each other.

#include <string>
#include <vector>

#include "train/run/training_plan.h"

namespace elman {

struct RunSetting {
  /// What it means for a checkpoint if the setting changes.
  enum class Kind : std::uint8_t {
    fixed,      ///< The checkpoint no longer fits.
    derived,    ///< The same, but it follows from other settings, which say more if they changed too.
    free,       ///< The run can go on, to another result.
    execution,  ///< The same, and the plan is made anew.
    local,      ///< As `execution`, and the ranks need not agree on it.
  };

  Kind kind = Kind::free;
  std::string name;  ///< As checkpoints store it: an option's with dashes for underscores, if it is one.
  std::string value;
  bool checksum = false;  ///< The value means nothing to people.
  /// If not empty, a checkpoint leaves this value out, as those do that are older than the setting.
  std::string implied{};
};

using RunSettings = std::vector<RunSetting>;
using StoredSettings = decltype(TensorFile::metadata);

RunSettings settings_of(const RunOptions& asked, const TrainingPlan& plan, const DeviceInfo& device, int ranks);

StoredSettings stored_form(const RunSettings& settings);

class SettingChanges {
 public:
  SettingChanges(const StoredSettings& before, const RunSettings& now);

  bool any() const { return !changes_.empty(); }
  bool has(RunSetting::Kind kind) const;
  bool has(std::string_view name) const;
  /// For example "`lr` from 0.01 to 0.02, the content of `train`".
  Message list() const;

 private:
  struct Change {
    RunSetting now;
    std::string before;
  };
  std::vector<Change> changes_;
};

/// Each stack's kernels and partition, on one line.
std::string plan_as_text(const Network& network);

/// The options that give that plan again. Throws an invalid_argument Error unless `plan_as_text` wrote it.
NetworkOptions with_plan(NetworkOptions options, const std::string& plan);

}  // namespace elman

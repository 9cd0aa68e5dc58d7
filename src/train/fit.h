#pragma once

// The training loop: when to validate, when to stop, and which weights to keep.

#include <functional>
#include <optional>

#include "train/batch_source.h"
#include "train/trainer.h"

namespace elman {

struct Validation {
  double loss = 0;
  std::optional<double> accuracy;  ///< Where there is one, it decides which model is best, and the loss breaks ties.
};

struct StepRecord {
  StepResult result;
  double seconds = 0;   ///< Since training began.
  double progress = 0;  ///< From 0 to 1, by steps or by time, whichever is further along.
  std::optional<Validation> validation;
  bool best = false;  ///< No earlier validation was as good.
};

struct FitOptions {
  Index steps = 0;        ///< Zero: until the time is up.
  double time_limit = 0;  ///< In seconds, or zero for none. The learning rate decays by it too.
  /// Steps between validations. Zero: after each epoch and each fifth of the run, unless that is very soon.
  Index validate_every = 0;
  Index patience = 0;     ///< Stop after so many validations in a row with no new best. Zero: never.
  bool keep_best = true;  ///< End with the weights of the best validation.

  std::function<Validation()> validate;            ///< Scores the model as it stands. Optional.
  std::function<void(const StepRecord&)> observe;  ///< Is told of every step, in order. Optional.
  std::function<double()> clock;                   ///< In seconds; by default the system's steady clock.
};

struct FitResult {
  Index steps = 0;
  Index kept_step = 0;  ///< After which the model's weights were taken.
  Index skipped = 0;    ///< Steps whose gradient was not finite.
  bool stopped_early = false;
  double loss = 0;  ///< A mean over the latest steps.
  double seconds = 0;
};

/// Trains, always for at least one step. Scheduled sampling's share of own outputs rises with the progress. Throws a
/// `failed` Error if training diverges.
FitResult fit(Trainer& trainer, BatchSource& source, const FitOptions& options);

/// A mean in which older values fade.
class RecentMean {
 public:
  void add(double value) {
    constexpr double kFading = 0.95;
    sum_ = kFading * sum_ + value;
    weight_ = kFading * weight_ + 1;
  }
  /// NaN while there are none.
  double value() const { return sum_ / weight_; }

 private:
  double sum_ = 0, weight_ = 0;
};

}  // namespace elman

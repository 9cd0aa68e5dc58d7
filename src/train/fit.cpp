#include "train/fit.h"

#include <chrono>
#include <cmath>

#include "core/fail.h"

namespace elman {
namespace {

/// Enough for the loss scale to fall from its ceiling to one.
constexpr std::int32_t kMostSkippedInARow = 30;
/// A run that ends at so many times its first loss has diverged, even if every number in it is finite.
constexpr double kDivergedRatio = 20;
constexpr Index kLeastStepsBetweenValidations = 50;
constexpr double kMostProgressBetweenValidations = 0.2;

double steady_seconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

bool is_better(const Validation& candidate, const Validation& best) {
  if (candidate.accuracy != best.accuracy) return candidate.accuracy > best.accuracy;
  return candidate.loss < best.loss;
}

[[noreturn]] void fail_diverged(std::string_view symptom, Index step) {
  fail(Error::Kind::failed, "training diverged: {} at step {}, so no model was written; lower --lr or --clip", symptom,
       step);
}

class Fitting {
 public:
  Fitting(Trainer& trainer, BatchSource& source, const FitOptions& options)
      : trainer_(trainer),
        source_(source),
        options_(options),
        clock_(options.clock ? options.clock : steady_seconds),
        start_(clock_()) {}

  FitResult run() {
    for (bool over = false; !over;) {
      Batch batch = source_.batch(result_.steps);
      batch.own_share = static_cast<float>(progress());
      const std::optional<StepResult> earlier = trainer_.step(batch, static_cast<float>(time_spent()));
      ++result_.steps;
      result_.seconds = clock_() - start_;
      if (earlier) tell(record_of(*earlier));
      over = progress() >= 1;
      if (over || validation_is_due()) catch_up();
      result_.stopped_early = !over && options_.patience > 0 && since_best_ >= options_.patience;
      over = over || result_.stopped_early;
    }
    return conclude();
  }

 private:
  double time_spent() const { return options_.time_limit > 0 ? lesser(result_.seconds / options_.time_limit, 1.0) : 0; }

  double progress_at(Index step) const {
    return greater(time_spent(),
                   options_.steps > 0 ? static_cast<double>(step) / static_cast<double>(options_.steps) : 0);
  }
  double progress() const { return progress_at(result_.steps); }

  bool validation_is_due() const {
    if (!options_.validate) return false;
    if (options_.validate_every > 0) return result_.steps % options_.validate_every == 0;
    const Index steps_since = result_.steps - validated_step_;
    return steps_since >= kLeastStepsBetweenValidations &&
           (steps_since >= source_.steps_per_epoch() ||
            progress() - validated_progress_ >= kMostProgressBetweenValidations - 1e-9);
  }

  StepRecord record_of(const StepResult& step) {
    if (step.skipped_in_a_row > 0) ++result_.skipped;
    if (!std::isfinite(step.loss)) {
      if (first_bad_step_ == 0) first_bad_step_ = step.step;
    } else {
      first_bad_step_ = 0;
      if (!first_loss_) first_loss_ = step.loss;
      recent_loss_.add(step.loss);
    }
    if (step.skipped_in_a_row >= kMostSkippedInARow) {
      require_finite_loss();
      fail_diverged("the gradient became NaN or infinite", step.step - step.skipped_in_a_row + 1);
    }
    return {.result = step, .seconds = clock_() - start_, .progress = progress_at(step.step)};
  }

  void require_finite_loss() const {
    if (first_bad_step_ > 0) fail_diverged("the loss became NaN or infinite", first_bad_step_);
  }

  void tell(const StepRecord& record) const {
    if (options_.observe) options_.observe(record);
  }

  /// Waits for the queued steps, and validates after the last.
  void catch_up() {
    for (const StepResult& step : trainer_.finish()) {
      StepRecord record = record_of(step);
      if (step.step == result_.steps && options_.validate) validate(record);
      tell(record);
    }
  }

  void validate(StepRecord& record) {
    const Validation validation = options_.validate();
    validated_step_ = result_.steps;
    validated_progress_ = progress();
    record.validation = validation;
    record.best = std::isfinite(validation.loss) && (!best_ || is_better(validation, *best_));
    since_best_ = record.best ? 0 : since_best_ + 1;
    if (!record.best) return;
    best_ = validation;
    best_step_ = result_.steps;
    if (options_.keep_best) best_weights_ = trainer_.model().weights();
  }

  FitResult conclude() {
    require_finite_loss();
    result_.loss = recent_loss_.value();
    if (result_.skipped == result_.steps) fail_diverged("the gradient was NaN or infinite", 1);
    if (result_.loss > kDivergedRatio * greater(first_loss_.value_or(0), 1.0)) {
      fail_diverged(fmt::format("the loss grew from {:.3g} to {:.3g}", first_loss_.value_or(0), result_.loss),
                    result_.steps);
    }
    result_.kept_step = best_weights_.empty() ? result_.steps : best_step_;
    if (result_.kept_step != result_.steps) trainer_.model().set_weights(best_weights_);
    result_.seconds = clock_() - start_;
    return result_;
  }

  Trainer& trainer_;
  BatchSource& source_;
  const FitOptions& options_;
  std::function<double()> clock_;
  double start_;
  FitResult result_;

  RecentMean recent_loss_;
  std::optional<double> first_loss_;
  Index first_bad_step_ = 0;  ///< Since which no loss has been finite; zero if the latest was.

  Index validated_step_ = 0;
  double validated_progress_ = 0;
  std::optional<Validation> best_;
  Index best_step_ = 0, since_best_ = 0;
  Weights best_weights_;
};

}  // namespace

FitResult fit(Trainer& trainer, BatchSource& source, const FitOptions& options) {
  require(options.steps > 0 || options.time_limit > 0, "training needs a number of steps or a time limit");
  return Fitting(trainer, source, options).run();
}

}  // namespace elman

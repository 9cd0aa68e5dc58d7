#include <gtest/gtest.h>

#include <cmath>
#include <numbers>

#include "support/arrays.h"

namespace elman::test {
namespace {

double norm_of(const Vector& values) {
  double squares = 0;
  for (const double value : values) squares += value * value;
  return std::sqrt(squares);
}

/// PyTorch's update rules in float64, written apart from the ones that the backends share.
struct ReferenceOptimizer {
  OptimizerSettings settings;
  Vector parameters;
  Vector first = Vector(parameters.size()), second = first;
  double steps = 0, updates = 0;

  void step(const Vector& gradients) {
    const auto horizon = static_cast<double>(settings.decay_steps);
    const double progress = horizon > 0 ? std::min(steps / horizon, 1.0) : 0;
    const double rate = settings.learning_rate * (1 + std::cos(std::numbers::pi * progress)) / 2;
    const double clipping = settings.clip > 0 ? std::min(settings.clip / (norm_of(gradients) + 1e-6), 1.0) : 1;
    const double beta1 = settings.momentum, beta2 = settings.beta2;
    const bool decoupled = settings.kind == OptimizerKind::adamw;
    ++steps;
    ++updates;
    for (std::size_t i = 0; i < parameters.size(); ++i) {
      const double decay = settings.weight_decay * parameters[i];
      const double gradient = gradients[i] * clipping + (decoupled ? 0 : decay);
      if (settings.kind == OptimizerKind::sgd) {
        first[i] = beta1 * first[i] + gradient;
        parameters[i] -= rate * first[i];
        continue;
      }
      first[i] += (1 - beta1) * (gradient - first[i]);
      second[i] += (1 - beta2) * (gradient * gradient - second[i]);
      const double mean = first[i] / (1 - std::pow(beta1, updates));
      const double spread = std::sqrt(second[i] / (1 - std::pow(beta2, updates)));
      parameters[i] -= rate * (mean / (spread + settings.epsilon) + (decoupled ? decay : 0));
    }
  }
};

/// The device's optimiser beside the reference.
class Descent {
 public:
  Descent(const OptimizerSettings& settings, Index count, float loss_scale = 1)
      : start_(random_matrix(random_, DType::f32, 1, count, 0.1)),
        reference_{settings, start_.values},
        parameters_(on_device(start_)),
        gradients_(poisoned(start_)),
        first_(on_device(Array::zeros_like(start_))),
        second_(settings.kind == OptimizerKind::sgd ? PlacedArray{} : on_device(Array::zeros_like(start_))),
        state_(on_device(std::vector{OptimizerState{.loss_scale = loss_scale}})) {}

  OptimizerState state() const { return state_.download(stream())[0]; }
  Array parameters() const { return parameters_.download(); }

  void queue(Stream& on) const {
    device().optimizer_step({reference_.settings, start_.width, floats_of(parameters_), floats_of(gradients_),
                             floats_of(first_), floats_of(second_), state_.data()},
                            on);
  }

  /// Gives both sides the same gradients, the device's multiplied by its loss scale. Returns their norm.
  double draw_gradients(double bound) {
    Array gradients = random_matrix(random_, DType::f32, 1, start_.width, bound);
    reference_.step(gradients.values);
    const double norm = norm_of(gradients.values), scale = state().loss_scale;
    for (double& gradient : gradients.values) gradient *= scale;
    gradients_.upload(gradients);
    return norm;
  }

  void step(double bound = 1) {
    const double norm = draw_gradients(bound);
    queue(stream());
    EXPECT_NEAR(state().gradient_norm, norm, 1e-6 * norm);
  }

  /// A step that must be skipped.
  void step_with(double bad_value, Index at) {
    Array gradients = random_matrix(random_, DType::f32, 1, start_.width);
    gradients.values[at] = bad_value;
    gradients_.upload(gradients);
    ++reference_.steps;
    queue(stream());
  }

  /// Compares how far the parameters have moved, which their own size would hide.
  void expect_agreement() const {
    const auto moved = [this](Vector values) {
      for (Index i = 0; i < start_.width; ++i) values[i] -= start_.values[i];
      return Array::row(values);
    };
    EXPECT_TRUE(close_to(moved(parameters().values), moved(reference_.parameters), 1e-5));
    EXPECT_TRUE(close_to(first_.download(), Array::row(reference_.first), 1e-5));
    if (second_.view()) {
      EXPECT_TRUE(close_to(second_.download(), Array::row(reference_.second), 1e-5));
    }
  }

 private:
  SeededRandom random_{1};
  Array start_;
  ReferenceOptimizer reference_;
  PlacedArray parameters_, gradients_, first_, second_;
  DeviceArray<OptimizerState> state_;
};

TEST(Optimizer, FollowsTheReferenceWithEveryRuleAndOption) {
  for (const OptimizerKind kind : {OptimizerKind::sgd, OptimizerKind::adam, OptimizerKind::adamw}) {
    for (OptimizerSettings settings : {OptimizerSettings{},
                                       {.momentum = 0},
                                       {.weight_decay = 0.5F},
                                       {.clip = 2},
                                       {.decay_steps = 3},
                                       {.beta2 = 0.9F, .epsilon = 0.1F}}) {
      settings.kind = kind;
      settings.learning_rate = 0.05F;
      SCOPED_TRACE(static_cast<int>(kind));
      Descent descent(settings, 203);
      // Only the large gradients are clipped.
      for (const double bound : {1.0, 0.1, 3.0, 0.1, 1.0}) descent.step(bound);
      descent.expect_agreement();
      EXPECT_EQ(descent.state().updates, 5);
    }
  }
}

TEST(Optimizer, TakesAnyCount) {
  // The last is more than one pass of the largest grid.
  for (const Index count : {0, 1, 3, 4, 2049, 6150, full_run() ? 1'100'003 : 20'001}) {
    SCOPED_TRACE(count);
    Descent descent({.learning_rate = 0.05F, .clip = 0.5F}, count);
    descent.step();
    descent.step();
    descent.expect_agreement();
  }
}

TEST(Optimizer, ClipsAGradientWhoseSquareIsTooLargeForAFloat) {
  Descent descent({.kind = OptimizerKind::sgd, .learning_rate = 1, .clip = 1}, 50);
  descent.step(1e25);
  descent.expect_agreement();
}

TEST(Optimizer, SkipsAStepWhoseGradientIsNotFinite) {
  Descent descent({.learning_rate = 0.05F, .decay_steps = 10}, 4099);
  descent.step();
  const Array before = descent.parameters();
  descent.step_with(kNan, 0);
  descent.step_with(kInfinity, 4098);
  descent.step_with(-kInfinity, 2500);
  EXPECT_TRUE(close_to(descent.parameters(), before, 0));
  EXPECT_EQ(descent.state().skipped_in_a_row, 3);
  EXPECT_EQ(descent.state().loss_scale, 1);

  descent.step();
  descent.expect_agreement();
  const OptimizerState state = descent.state();
  EXPECT_EQ(state.steps, 5);
  EXPECT_EQ(state.updates, 2);
  EXPECT_EQ(state.skipped_in_a_row, 0);
}

TEST(Optimizer, RemovesTheLossScaleAndAdaptsIt) {
  Descent descent({.kind = OptimizerKind::sgd, .learning_rate = 0.05F, .clip = 3, .scale_growth_interval = 2}, 70,
                  1024);
  std::vector<float> scales;
  for (const bool overflows : {false, false, false, true, true, false, false}) {
    overflows ? descent.step_with(kInfinity, 5) : descent.step();
    scales.push_back(descent.state().loss_scale);
  }
  EXPECT_EQ(scales, (std::vector<float>{1024, 2048, 2048, 1024, 512, 512, 1024}));
  descent.expect_agreement();
}

TEST(Optimizer, AdvancesItsScheduleAtEachReplayWithTheSameBits) {
  const OptimizerSettings settings{.learning_rate = 0.05F, .decay_steps = 4, .clip = 1};
  Descent direct(settings, 5000), replayed(settings, 5000);
  const auto replay = stream().capture([&replayed](Stream& captured) { replayed.queue(captured); });
  for (int i = 0; i < 3; ++i) {
    direct.step();
    replayed.draw_gradients(1);
    replay->launch(stream());
  }
  replayed.expect_agreement();
  EXPECT_TRUE(close_to(replayed.parameters(), direct.parameters(), 0));
  EXPECT_NEAR(replayed.state().learning_rate, 0.025, 1e-7);
}

}  // namespace
}  // namespace elman::test

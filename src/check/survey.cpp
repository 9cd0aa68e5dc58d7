#include "check/survey.h"

#include <fmt/core.h>

#include "check/loss_case.h"
#include "check/stack_case.h"
#include "core/gpu_kernels.h"
#include "elman/error.h"
#include "model/stack/plan.h"

namespace elman::check {
namespace {

/// For a small tile, or a GPU with little shared memory.
constexpr Index kNarrowHidden = 45;

/// Whether `plan` does not refuse.
bool is_offered(const std::function<void()>& plan) {
  try {
    plan();
    return true;
  } catch (const Error& error) {
    if (error.kind() != Error::Kind::unsupported) throw;
    return false;
  }
}

bool is_offered(const Backend& backend, const StackCase& stack_case) {
  return is_offered([&] { StackPlan::make(backend, stack_case.planned(), stack_case.options); });
}

/// Ragged, with resets and recurrent dropout, at sizes that fill no tile and need more than one block.
StackCase small_case(Kernel kernel, Cell cell, Precision precision) {
  return {.description = {.cell = cell, .precision = precision, .input = 21, .hidden = 75, .recurrent_dropout = 0.2F},
          .options = {.kernel = kernel},
          .steps = 5,
          .batch = kernel == Kernel::fused_step ? 70 : 7,
          .ragged = true,
          .resets = true};
}

/// W fills the registers and shared memory of every block that the kernel can have.
StackCase widest_case(const Backend& backend, Kernel kernel, Cell cell, Precision precision) {
  constexpr Index kWiderThanAnyChip = 8192;
  StackCase widest = small_case(kernel, cell, precision);
  widest.steps = widest.batch = 3;
  Index fits = 0;
  for (Index more = kWiderThanAnyChip / 2; more >= backend.info().width_multiple; more /= 2) {
    widest.description.hidden = fits + more;
    if (is_offered(backend, widest)) fits += more;
  }
  widest.description.hidden = greater(fits, Index{1});
  return widest;
}

/// Deep enough to go round a fused step's pipeline many times, and for clusters to share it where there are any.
StackCase deep_case(Cell cell, Precision precision) {
  StackCase deep = small_case(Kernel::fused_step, cell, precision);
  deep.description.input = deep.description.hidden = 1000;
  deep.batch = 3;
  return deep;
}

class Survey {
 public:
  Survey(const Backend& backend, const SurveyScope& scope) : backend_(backend), scope_(scope) {}

  std::vector<Trial> trials() && {
    if (backend_.info().gpu) {
      for (const Kernel kernel : kGpuKernels) {
        if (allows(scope_.kernel, kernel)) add_kernel(kernel);
      }
    } else {
      add_kernel(Kernel::automatic);
    }
    if (scope_.kernel == Kernel::automatic) {
      add_loss("loss on chip", LossForm::on_chip);
      add_loss("loss in chunks", LossForm::chunked);
    }
    return std::move(trials_);
  }

 private:
  std::vector<Precision> precisions() const {
    if (scope_.precision) return {*scope_.precision};
    return {kPrecisions.begin(), kPrecisions.end()};
  }

  void add(const std::string& subject, const StackCase& stack_case) {
    if (!is_offered(backend_, stack_case)) return;
    trials_.push_back({subject, std::string(name_of(stack_case.description.cell)), stack_case.description.precision,
                       describe(stack_case), [stack_case](Backend& backend, Stream& stream) {
                         return check_stack(backend, stream, stack_case);
                       }});
  }

  void add_instances(const std::string& subject, const StackOptions& options) {
    for (const Precision precision : precisions()) {
      for (const Cell cell : kCells) {
        StackCase tried = small_case(options.kernel, cell, precision);
        tried.options = options;
        if (!is_offered(backend_, tried)) tried.description.hidden = kNarrowHidden;
        add(subject, tried);
      }
    }
  }

  void add_kernel(Kernel kernel) {
    const std::string name(kernel == Kernel::automatic ? "recurrence" : name_of(kernel));
    const bool has_tiles = is_persistent(kernel) || kernel == Kernel::fused_step;
    add_instances(has_tiles ? name + ", small tile" : name, {.kernel = kernel, .variant = 0, .fuses_input = false});
    if (has_tiles) add_instances(name + ", large tile", {.kernel = kernel, .variant = 1, .fuses_input = false});
    if (is_persistent(kernel)) {
      add_instances(name + ", small tile with U", {.kernel = kernel, .variant = 0, .fuses_input = true});
      add_instances(name + ", large tile with U", {.kernel = kernel, .variant = 1, .fuses_input = true});
    }
    for (const Precision precision : has_tiles ? std::vector<Precision>{} : precisions()) {
      StackCase projected = small_case(kernel, Cell::lstm, precision);
      projected.description.projection = 37;
      add(name + ", projected", projected);
    }
    if (!scope_.widest || !has_tiles) return;
    const Precision precision = scope_.precision.value_or(backend_.info().default_precision);
    for (const Cell cell : {Cell::tanh, Cell::lstm}) {
      is_persistent(kernel) ? add(name + ", widest", widest_case(backend_, kernel, cell, precision))
                            : add(name + ", deep", deep_case(cell, precision));
    }
  }

  void add_loss(const std::string& subject, LossForm form) {
    for (const Precision precision : precisions()) {
      for (const auto& [width, classes] : {std::pair<Index, Index>{45, 13}, {250, 65}, {75, 1100}}) {
        const LossCase loss_case{
            .shape = {.precision = precision, .rows = 70, .width = width, .classes = classes, .form = form},
            .rows = 70,
            .row_weights = true,
            .ignored_share = 0.1,
            .smoothing = 0.1F};
        if (!is_offered([&] { backend_.plan_loss(loss_case.shape); })) continue;
        trials_.push_back(
            {subject, fmt::format("V={}", classes), precision, describe(loss_case),
             [loss_case](Backend& backend, Stream& stream) { return check_loss(backend, stream, loss_case); }});
      }
    }
  }

  const Backend& backend_;
  const SurveyScope& scope_;
  std::vector<Trial> trials_;
};

}  // namespace

std::vector<Trial> survey(const Backend& backend, const SurveyScope& scope) { return Survey(backend, scope).trials(); }

}  // namespace elman::check

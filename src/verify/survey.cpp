#include "verify/survey.h"

#include <fmt/core.h>

#include "core/cell_list.h"
#include "core/gpu_kernels.h"
#include "elman/error.h"
#include "engine/plan.h"
#include "verify/loss_case.h"
#include "verify/repeated_case.h"

namespace elman::check {
namespace {

/// For a small tile, or a GPU with little shared memory.
constexpr Index kNarrowHidden = 45;
constexpr double kSaturatingBias = 7;

bool keeps_weights(Kernel kernel) { return is_persistent(kernel) || kernel == Kernel::resident; }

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
          .batch = kernel == Kernel::multicast               ? 135
                   : family_of(kernel) == Kernel::fused_step ? 70
                                                             : 7,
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
StackCase deep_case(Kernel kernel, Cell cell, Precision precision) {
  StackCase deep = small_case(kernel, cell, precision);
  deep.description.input = deep.description.hidden = 1000;
  deep.batch = 3;
  return deep;
}

/// To be saturated. Fewer rows would leave a norm to the one or two elements that are least so.
StackCase brief_case(Kernel kernel, Cell cell, Precision precision) {
  return {.description = {.cell = cell, .precision = precision, .input = 21, .hidden = 32},
          .options = {.kernel = kernel},
          .steps = 4,
          .batch = 16};
}

/// A forget gate, or what the cell has in its place, holds a memory of a thousand steps.
StackCase long_memory_case(Kernel kernel, Cell cell, Precision precision, const reference::LongMemory& memory) {
  StackCase remembering = brief_case(kernel, cell, precision);
  remembering.steps = 300;
  remembering.batch = 3;
  remembering.saturation = {.gate = memory.curve, .offset = memory.direction * kSaturatingBias, .balanced = true};
  return remembering;
}

/// In one launch, so that it goes at least twice round every ring of buffers, and past a second look-up of resets.
StackCase lengthened(StackCase stack_case, Index steps = 36) {
  stack_case.steps = stack_case.options.chunk_steps = steps;
  return stack_case;
}

/// Rows enough for many teams, in two directions that get in each other's way.
StackCase crowded_case(const Backend& backend, Kernel kernel, Cell cell, Precision precision) {
  StackCase crowded = lengthened(small_case(kernel, cell, precision));
  crowded.description.bidirectional = true;
  crowded.description.hidden = family_of(kernel) == Kernel::block ? kNarrowHidden : 139;
  crowded.batch = 2 * Index{backend.info().multiprocessors} + 5;
  return crowded;
}

/// Saturates each gate and each unit parameter in turn, at both ends.
Report check_saturated(Backend& backend, Stream& stream, StackCase stack_case) {
  Report report;
  for (int gate = 0; gate < std::ssize(reference::equations_of(stack_case.description.cell).curves); ++gate) {
    for (const double offset : {-kSaturatingBias, kSaturatingBias}) {
      stack_case.saturation = {gate, offset};
      const Deviation worst = check_stack(backend, stream, stack_case).worst();
      report.deviations.push_back({fmt::format("with {:+} on gate {}, {}", offset, gate, worst.name), worst.error});
    }
  }
  return report;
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
      add_loss("loss in tiles", LossForm::tiled);
    }
    return std::move(trials_);
  }

 private:
  std::vector<Precision> precisions() const {
    if (scope_.precision) return {*scope_.precision};
    return {kPrecisions.begin(), kPrecisions.end()};
  }

  void add(const std::string& subject, const StackCase& stack_case,
           const std::function<Report(Backend&, Stream&, const StackCase&)>& check = check_stack) {
    if (!is_offered(backend_, stack_case)) return;
    trials_.push_back({subject, std::string(name_of(stack_case.description.cell)), stack_case.description.precision,
                       describe(stack_case),
                       [=](Backend& backend, Stream& stream) { return check(backend, stream, stack_case); }});
  }

  void add_instances(const std::string& subject, const StackOptions& options) {
    for (const Precision precision : precisions()) {
      for (const Cell cell : kCells) {
        StackCase tried = small_case(options.kernel, cell, precision);
        tried.options = options;
        for (const Index narrower : {kNarrowHidden, kNarrowHidden / 2}) {
          if (!is_offered(backend_, tried)) tried.description.hidden = narrower;
        }
        add(subject, tried);
      }
    }
  }

  void add_kernel(Kernel kernel) {
    const std::string name(kernel == Kernel::automatic ? "recurrence" : name_of(kernel));
    const bool has_tiles = kernel != Kernel::automatic && kernel != Kernel::plain_step;
    add_instances(has_tiles ? name + ", small tile" : name, {.kernel = kernel, .variant = 0, .fuses_input = false});
    if (has_tiles)
      add_instances(name + ", large tile",
                    {.kernel = kernel, .variant = 1, .fuses_input = false, .joins_gradients = false});
    if (keeps_weights(kernel)) {
      add_instances(name + ", small tile with U", {.kernel = kernel, .variant = 0, .fuses_input = true});
      add_instances(name + ", large tile with U", {.kernel = kernel, .variant = 1, .fuses_input = true});
    }
    for (const Precision precision : has_tiles ? std::vector<Precision>{} : precisions()) {
      for (const Cell cell : kCells) {
        StackCase projected = small_case(kernel, cell, precision);
        projected.description.projection = 37;
        if (description_of(cell).can_project) add(name + ", projected", projected);
      }
    }
    add_groups(name, kernel);
    add_clipped(name, kernel);
    add_saturated(name, kernel);
    if (has_tiles) add_hand_overs(name, kernel);
    if (scope_.thorough && (kernel == Kernel::automatic || (is_persistent(kernel) && !is_candidate(kernel)))) {
      StackCase folded = lengthened(small_case(kernel, Cell::lstm, main_precision(kernel)), 250);
      folded.batch = 3;
      folded.options.parallel_time = true;
      folded.options.leg_steps = 16;
      add(name + ", parallel time", folded);
    }
  }

  Precision main_precision(Kernel kernel) const {
    return scope_.precision.value_or(multiplies_halves(kernel) ? Precision::tf32 : backend_.info().default_precision);
  }

  /// Groups that share a bundle, with gate inputs; and wider ones, each of which is padded.
  void add_groups(const std::string& name, Kernel kernel) {
    for (const Precision precision : precisions()) {
      for (const Index units : {7, 45}) {
        StackCase grouped = small_case(kernel, units == 7 ? Cell::gru : Cell::lstm, precision);
        grouped.description.groups = 5;
        grouped.description.hidden = 5 * units;
        grouped.description.gate_inputs = units == 7;
        add(name + ", groups", grouped);
      }
    }
  }

  /// Every step's c shows the reference where it was clipped.
  void add_clipped(const std::string& name, Kernel kernel) {
    for (const Cell cell : kCells) {
      StackCase clipped = small_case(kernel, cell, main_precision(kernel));
      clipped.description.cell_clip = 0.25F;
      clipped.description.gives_step_states = true;
      if (description_of(cell).clips) add(name + ", clipped", clipped);
    }
  }

  void add_saturated(const std::string& name, Kernel kernel) {
    for (const Precision precision : scope_.thorough ? precisions() : std::vector{main_precision(kernel)}) {
      for (const Cell cell : kCells) {
        if (reference::equations_of(cell).switches()) continue;
        add(name + ", saturated", brief_case(kernel, cell, precision), check_saturated);
      }
    }
    for (const Precision precision : scope_.thorough ? precisions() : std::vector<Precision>{}) {
      for (const Cell cell : kCells) {
        const auto& memory = reference::equations_of(cell).memory;
        if (memory) add(name + ", long memory", long_memory_case(kernel, cell, precision, *memory));
      }
    }
  }

  /// The cases in which a race between warps or blocks would show. Cells with one gate and with several hand over
  /// differently, so there is one of each.
  void add_hand_overs(const std::string& name, Kernel kernel) {
    const Precision precision = main_precision(kernel);
    const auto add_both = [&](const char* form, const auto& case_of, const auto& check) {
      for (const Cell cell : {Cell::tanh, Cell::lstm}) add(name + form, case_of(cell), check);
    };
    const auto largest = [&](Cell cell) {
      return keeps_weights(kernel) ? widest_case(backend_, kernel, cell, precision)
                                   : deep_case(kernel, cell, precision);
    };
    if (keeps_weights(kernel)) {
      add_both(", long", [&](Cell cell) { return lengthened(small_case(kernel, cell, precision), 70); }, check_stack);
    }
    if (!scope_.thorough) return;
    add_both(keeps_weights(kernel) ? ", widest" : ", deep", largest, check_stack);
    add_both(", wide, repeated", [&](Cell cell) { return lengthened(largest(cell)); }, check_repeatedly);
    add_both(
        ", crowded, repeated", [&](Cell cell) { return crowded_case(backend_, kernel, cell, precision); },
        check_repeatedly);
  }

  void add_loss(const std::string& subject, LossForm form) {
    for (const Precision precision : precisions()) {
      for (const auto& [width, classes] : {std::pair<Index, Index>{45, 13}, {250, 65}, {712, 140}, {75, 1100}}) {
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

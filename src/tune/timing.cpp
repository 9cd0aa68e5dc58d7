#include "tune/timing.h"

#include <algorithm>
#include <chrono>
#include <exception>

#include "base/fail.h"
#include "core/gpu_kernels.h"
#include "engine/plan.h"
#include "tune/workload.h"
#include "verify/stack_case.h"

namespace elman {
namespace {

using Microseconds = std::chrono::duration<double, std::micro>;

/// The best of several runs counts. A slow kernel gets only one, since its check has warmed it up.
constexpr int kMostRuns = 20;
constexpr Microseconds kEnoughTime{50e3};

/// One plan for the workload, with its memory.
class Contender {
 public:
  Contender(Backend& backend, const StackDescription& description, const StackOptions& options,
            TuningWorkload& workload, Stream& stream)
      : workload_(workload),
        stream_(stream),
        stack_(backend, description, options),
        workspace_(backend, stack_.workspace_bytes()),
        saved_(backend, stack_.saved_bytes()),
        replay_(stream.capture([this](Stream& captured) {
          workload_.queue_passes(stack_, workspace_.data(), saved_.data(), captured);
        })) {}

  /// Nothing that another kernel has left in memory can pass for it.
  check::Results answer() const {
    workload_.poison();
    workspace_.poison(stream_);
    saved_.poison(stream_);
    replay_->launch(stream_);
    return workload_.sketch();
  }

  double best_microseconds() const {
    Microseconds best = Microseconds::max(), spent{};
    for (int runs = 0; runs < kMostRuns && spent < kEnoughTime; ++runs) {
      const auto start = std::chrono::steady_clock::now();
      replay_->launch(stream_);
      stream_.synchronize();
      const Microseconds taken = std::chrono::steady_clock::now() - start;
      best = std::min(best, taken);
      spent += taken;
    }
    return best.count();
  }

 private:
  TuningWorkload& workload_;
  Stream& stream_;
  Stack stack_;
  check::Scratch workspace_, saved_;
  std::unique_ptr<Replay> replay_;
};

void require_right_plain_step(Backend& backend, Stream& stream, const StackDescription& description) {
  const check::StackCase small{.description = {.cell = description.cell,
                                               .precision = description.precision,
                                               .input = 21,
                                               .hidden = 45,
                                               .projection = description.projection > 0 ? 19 : 0,
                                               .groups = description.groups > 1 ? 3 : 1,
                                               .gate_inputs = description.gate_inputs},
                               .options = {.kernel = Kernel::plain_step},
                               .steps = 5,
                               .batch = 7};
  if (const check::Deviation worst = check_stack(backend, stream, small).worst(); worst.error > small.tolerance()) {
    fail(Error::Kind::failed,
         "even the plain step is wrong on {}: {} is off by {:.1e}; please report what `elman check` prints",
         backend.info().description, worst.name, worst.error);
  }
}

}  // namespace

KernelTrials time_kernels(Backend& backend, const StackDescription& description, const StackOptions& options) {
  // What no plan would take is refused here in a plan's words, before anything is allocated for it.
  StackPlan::make(backend, description, options);
  const auto stream = backend.create_stream(Priority::normal);
  require_right_plain_step(backend, *stream, description);
  TuningWorkload workload(backend, description, *stream);
  // With checkpoints, so that it fits wherever a candidate does.
  const StackOptions yardstick{.kernel = Kernel::plain_step, .checkpointed = description.training};
  const check::Results wanted = Contender(backend, description, yardstick, workload, *stream).answer();

  KernelTrials trials;
  std::exception_ptr refusal;
  for (const Kernel kernel : kGpuKernels) {
    StackOptions forced = options;
    forced.kernel = kernel;
    try {
      const Contender contender(backend, description, forced, workload, *stream);
      if (const auto wrong = workload.disagreement(contender.answer(), wanted)) {
        trials.faults.push_back(
            fmt::format("{} is wrong: its {} is off by {:.1e}", name_of(kernel), wrong->name, wrong->error));
      } else {
        trials.timings.push_back({kernel, contender.best_microseconds()});
      }
    } catch (const Error& error) {
      if (error.kind() != Error::Kind::unsupported && error.kind() != Error::Kind::out_of_memory) throw;
      refusal = std::current_exception();
    }
  }
  if (trials.timings.empty() && trials.faults.empty()) std::rethrow_exception(refusal);
  if (trials.timings.empty()) {
    fail(Error::Kind::failed, "no kernel that fits gives a right answer ({}); please report what `elman check` prints",
         trials.faults.front());
  }
  std::ranges::stable_sort(trials.timings, {}, &KernelTiming::microseconds);
  return trials;
}

}  // namespace elman

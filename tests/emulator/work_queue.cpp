#include "emulator/work_queue.h"

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "emulator/machine.h"

namespace elman::emulator {

struct Job {
  Work work;
  std::uint64_t number = 0;
  int lane = 0;
  int unfinished_predecessors = 0;
  bool done = false;
  std::vector<JobHandle> successors;
};

namespace {

/// Never destroyed: static objects may wait for their streams at exit.
std::vector<JobHandle>& ready_jobs() {
  static auto& ready = *new std::vector<JobHandle>;
  return ready;
}

/// A missing dependency shows only if one job overtakes another, often from far behind, which a fair draw at every
/// step would seldom allow. So most waits keep to one unfair rule throughout.
class Favour {
 public:
  std::uint64_t of(const Job& job) const {
    if (rule_ == 0) return job.number;
    return Chance(salt_ + (rule_ == 1 ? job.number : static_cast<std::uint64_t>(job.lane)))();
  }

 private:
  std::size_t rule_ = chance().below(4);
  std::uint64_t salt_ = chance()();
};

void run_one(const Favour& favour) {
  std::vector<JobHandle>& ready = ready_jobs();
  const auto chosen = std::ranges::max_element(ready, {}, [&](const JobHandle& job) { return favour.of(*job); });
  const JobHandle job = std::move(*chosen);
  ready.erase(chosen);
  if (job->work) std::exchange(job->work, {})();
  job->done = true;
  for (JobHandle& successor : std::exchange(job->successors, {})) {
    if (--successor->unfinished_predecessors == 0) ready.push_back(std::move(successor));
  }
}

}  // namespace

JobHandle submit(Work work, std::span<const JobHandle> after, int lane) {
  static std::uint64_t submitted = 0;
  auto job = std::make_shared<Job>(Job{.work = std::move(work), .number = submitted++, .lane = lane});
  for (const JobHandle& predecessor : after) {
    if (!predecessor || predecessor->done) continue;
    predecessor->successors.push_back(job);
    ++job->unfinished_predecessors;
  }
  if (job->unfinished_predecessors == 0) ready_jobs().push_back(job);
  return job;
}

void finish(const JobHandle& job) {
  for (const Favour favour; job && !job->done;) run_one(favour);
}

void finish_all() {
  for (const Favour favour; !ready_jobs().empty();) run_one(favour);
}

}  // namespace elman::emulator

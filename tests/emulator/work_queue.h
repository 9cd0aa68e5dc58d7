#pragma once

// All the work that has been queued on any stream. Nothing runs until the host waits, and then in an order that obeys
// only the dependencies that were stated.

#include <functional>
#include <memory>
#include <span>

namespace elman::emulator {

using Work = std::function<void()>;

struct Job;
/// Null stands for a job that is done.
using JobHandle = std::shared_ptr<Job>;

/// `work` may be empty. Jobs of one `lane`, a stream's number, tend to rush ahead or to lag behind together.
JobHandle submit(Work work, std::span<const JobHandle> after, int lane);

void finish(const JobHandle& job);
void finish_all();

}  // namespace elman::emulator

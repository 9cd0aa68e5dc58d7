#include "schedule/executor.h"

namespace elman {

void Executor::prepare(Backend& backend, const Schedule& schedule) {
  while (std::ssize(events_) < schedule.events) events_.push_back(backend.create_event());
  streams_.resize(schedule.streams.normal + schedule.streams.urgent);
  for (const Schedule::Step& step : schedule.steps) {
    if (step.stream != 0 && !streams_[step.stream]) {
      streams_[step.stream] = backend.create_stream(schedule.streams.priority_of(step.stream));
    }
  }
}

void Executor::run(const Schedule& schedule, Stream& caller, const std::function<void(int, Stream&)>& queue_task) {
  for (const Schedule::Step& step : schedule.steps) {
    Stream& stream = step.stream == 0 ? caller : *streams_[step.stream];
    for (const int event : step.waits) stream.wait(*events_[event]);
    if (step.task != Schedule::kNone) queue_task(step.task, stream);
    if (step.signal != Schedule::kNone) stream.record(*events_[step.signal]);
  }
}

}  // namespace elman

#include "engine/step_states.h"

namespace elman {

StagedStepStates::StagedStepStates(TaskBuilder& task, const Layout& layout, Site site, std::string_view name,
                                   int first_state)
    : sublayer_(layout.description().sublayer_index(site.layer, site.direction)) {
  for (int which = first_state; which < description_of(layout.description().cell).state_count(); ++which) {
    handles_.at(which) = task.writes(layout.step_state(site, name, which));
  }
}

Tensor StagedStepStates::rows_of_sublayer(const Frame& frame, const Tensor& callers) const {
  return callers.row_range(sublayer_ * frame.run.x.rows, frame.run.x.rows);
}

StepStates StagedStepStates::room(const Frame& frame, const StackState& callers) const {
  StepStates states;
  for (int which = 0; which < kMostStates; ++which) {
    if (callers.at(which)) states.of[which] = static_cast<float*>(frame[handles_.at(which)].data);
  }
  return states;
}

StepStates StagedStepStates::read(const Frame& frame, const StackState& callers) const {
  for (int which = 0; which < kMostStates; ++which) {
    if (callers.at(which))
      frame.read_steps(frame.of_units({rows_of_sublayer(frame, callers.at(which)), frame[handles_.at(which)]}));
  }
  return room(frame, callers);
}

StepStates StagedStepStates::cleared(const Frame& frame, const StackState& callers) const {
  for (int which = 0; which < kMostStates; ++which) {
    if (callers.at(which)) frame.copies.push_back({.to = frame[handles_.at(which)]});
  }
  return room(frame, callers);
}

void StagedStepStates::write(const Frame& frame, const StackState& callers) const {
  for (int which = 0; which < kMostStates; ++which) {
    if (callers.at(which))
      frame.write_steps(frame.of_units({frame[handles_.at(which)], rows_of_sublayer(frame, callers.at(which))}));
  }
}

}  // namespace elman

add_library(elman_engine STATIC
  checks.cpp describe_plan.cpp fixed_weights.cpp folded_run.cpp folding.cpp group_staging.cpp layout.cpp plan.cpp program.cpp ragged.cpp
  stack.cpp staging.cpp step_states.cpp unroll.cpp unroll_backward.cpp unroll_forward.cpp schedule/describe.cpp
  schedule/executor.cpp schedule/schedule.cpp schedule/task_graph.cpp)
target_link_libraries(elman_engine PUBLIC elman_core)

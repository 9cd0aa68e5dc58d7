target_sources(elman_device_suite PRIVATE
  stack_calls_test.cpp stack_candidates_test.cpp stack_cell_forms_test.cpp stack_extremes_test.cpp stack_groups_test.cpp
  stack_in_place_test.cpp stack_kernels_test.cpp
  stack_lengths_test.cpp stack_options_test.cpp stack_parallel_time_test.cpp stack_partition_test.cpp stack_ragged_test.cpp
  stack_runtime_test.cpp stack_support.cpp stack_teams_test.cpp stack_weights_test.cpp)

elman_host_tests(schedule ordering.cpp schedule_test.cpp LINK elman_engine elman_planner)

add_library(elman_reference STATIC reference/cells.cpp reference/loss.cpp reference/networks.cpp reference/stack.cpp reference/step.cpp)
# It takes only the cells' names from elman_core, so that no mistake is shared with the code under test.
target_link_libraries(elman_reference PUBLIC elman_core)

add_library(elman_verify STATIC
  compare.cpp loss_case.cpp repeated_case.cpp stack_case.cpp stack_runner.cpp survey.cpp test_data.cpp)
target_link_libraries(elman_verify PUBLIC elman_engine elman_reference)

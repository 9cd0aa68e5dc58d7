add_library(elman_schedule STATIC describe.cpp executor.cpp schedule.cpp task_graph.cpp)
target_link_libraries(elman_schedule PUBLIC elman_core)

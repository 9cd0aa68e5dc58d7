add_subdirectory(stack)

add_library(elman_model INTERFACE)
target_link_libraries(elman_model INTERFACE elman_stack)

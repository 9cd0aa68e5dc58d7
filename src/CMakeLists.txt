add_subdirectory(core)
add_subdirectory(gpu_plan)
add_subdirectory(cuda)

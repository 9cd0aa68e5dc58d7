add_library(elman_gpu_plan STATIC gpu_model.cpp)
target_link_libraries(elman_gpu_plan PUBLIC elman_core)

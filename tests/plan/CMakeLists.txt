elman_host_tests(plan elman_gpu_plan elman_stack)
target_sources(elman-plan-tests PRIVATE ordering.cpp)

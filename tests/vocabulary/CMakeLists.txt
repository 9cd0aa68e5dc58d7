# The emulator's own tests build these same sources with the host compiler.
if(ELMAN_HAS_CUDA)
  add_executable(elman-vocabulary-tests probes.cu vocabulary_test.cpp)
  target_include_directories(elman-vocabulary-tests PRIVATE ${PROJECT_SOURCE_DIR}/kernels ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(elman-vocabulary-tests PRIVATE elman_cuda CUDA::cudart CUDA::cublas GTest::gtest_main)
  elman_gpu_test(gpu.vocabulary elman-vocabulary-tests)
  set_tests_properties(gpu.vocabulary PROPERTIES SKIP_REGULAR_EXPRESSION "no GPU can be used")
endif()

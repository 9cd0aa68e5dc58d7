set(vocabulary ${PROJECT_SOURCE_DIR}/tests/vocabulary)
set(sources kernel_bugs_test.cpp planted.cu runtime_test.cpp ${vocabulary}/probes.cu ${vocabulary}/vocabulary_test.cpp)
elman_emulate_kernels(${sources})
add_executable(elman-emulator-self-tests ${sources})
target_link_libraries(elman-emulator-self-tests PRIVATE elman_cuda_emulated GTest::gtest_main)

elman_emulator_test(emulator.self h100 elman-emulator-self-tests)
elman_emulator_test(emulator.self.t4 t4 elman-emulator-self-tests --gtest_filter=Vocabulary.*)

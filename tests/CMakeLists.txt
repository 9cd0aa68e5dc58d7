find_package(GTest REQUIRED)

# Tests take far longer to compile than to run.
add_compile_options($<$<AND:$<CONFIG:Release>,$<COMPILE_LANGUAGE:CXX>>:-Og>)
# Programs get the code of a library too, so that one set of precompiled headers suits both.
add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-fPIC>)

# Makes a program of test files that need no GPU, and registers it as one test.
function(elman_host_tests name)
  cmake_parse_arguments(PARSE_ARGV 1 given "" "" LINK)
  add_executable(elman-${name}-tests ${given_UNPARSED_ARGUMENTS})
  target_include_directories(elman-${name}-tests PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(elman-${name}-tests PRIVATE ${given_LINK} GTest::gtest_main)
  add_test(NAME ${name} COMMAND elman-${name}-tests)
endfunction()

# Registers a program of the nvcc build, with its arguments. It runs behind the launcher, and skips where no GPU is.
function(elman_gpu_test name program)
  separate_arguments(launcher NATIVE_COMMAND "${ELMAN_TEST_LAUNCHER}")
  add_test(NAME ${name} COMMAND ${launcher} $<TARGET_FILE:${program}> ${ARGN})
  set_tests_properties(${name} PROPERTIES LABELS gpu SKIP_RETURN_CODE 77)
endfunction()

# The device suite runs on every backend: the CPU, a GPU and the emulator. Each folder adds its files to it.
add_library(elman_device_suite OBJECT support/device_main.cpp support/program.cpp)
target_include_directories(elman_device_suite PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(elman_device_suite PUBLIC elman_cli elman_planner elman_tune elman_verify GTest::gtest)

add_executable(elman-device-tests)
target_link_libraries(elman-device-tests PRIVATE elman_device_suite elman_cuda)
add_test(NAME cpu COMMAND elman-device-tests --device cpu)
add_test(NAME cpu.full COMMAND elman-device-tests --device cpu --full CONFIGURATIONS full)
if(ELMAN_HAS_CUDA)
  target_sources(elman-device-tests PRIVATE support/gpu_state.cpp)
  target_link_libraries(elman-device-tests PRIVATE CUDA::cudart)
  elman_gpu_test(gpu elman-device-tests --device cuda)
  elman_gpu_test(gpu.full elman-device-tests --device cuda --full CONFIGURATIONS full)
else()
  target_sources(elman-device-tests PRIVATE support/gpu_state_absent.cpp)
endif()

# These run the program's commands in their own process, on the CPU. Several folders add files here too.
set(kept_models ${PROJECT_SOURCE_DIR}/tests/formats/models)
elman_host_tests(program support/program.cpp LINK elman_cli elman_cuda)
target_compile_definitions(elman-program-tests PRIVATE ELMAN_PROGRAM="$<TARGET_FILE:elman>"
                                                       ELMAN_KEPT_MODELS="${kept_models}")
add_dependencies(elman-program-tests elman)

# What only the tests for other GPUs than the build's own need.
add_custom_target(other_cards)

# The emulator comes first, for its functions. The folders after it mirror the sources.
foreach(directory emulator kernels backend engine verify tune model formats inference train api cli bench scripts fuzz)
  add_subdirectory(${directory})
endforeach()

elman_precompile_headers(test HEADERS <gtest/gtest.h> LINK GTest::gtest
  FOR elman_api_suite elman_device_suite elman-emulator-tests elman-formats-tests elman-program-tests
      elman-run-tests elman-schedule-tests elman-verify-tests)

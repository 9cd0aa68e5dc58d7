find_package(GTest REQUIRED)

# Tests take far longer to compile than to run.
add_compile_options($<$<AND:$<CONFIG:Release>,$<COMPILE_LANGUAGE:CXX>>:-Og>)

# Makes a program of the calling directory's *_test.cpp files, which need no GPU, and registers it as one test.
function(elman_host_tests name)
  file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
  add_executable(elman-${name}-tests ${sources})
  target_include_directories(elman-${name}-tests PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(elman-${name}-tests PRIVATE ${ARGN} GTest::gtest_main)
  add_test(NAME ${name} COMMAND elman-${name}-tests)
endfunction()

# Registers a program of the nvcc build, with its arguments. It runs behind the launcher, and skips where no GPU is.
function(elman_gpu_test name program)
  separate_arguments(launcher NATIVE_COMMAND "${ELMAN_TEST_LAUNCHER}")
  add_test(NAME ${name} COMMAND ${launcher} $<TARGET_FILE:${program}> ${ARGN})
  set_tests_properties(${name} PROPERTIES LABELS gpu SKIP_RETURN_CODE 77)
endfunction()

file(GLOB lists CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(list IN LISTS lists)
  cmake_path(GET list PARENT_PATH directory)
  add_subdirectory(${directory})
endforeach()

cmake_minimum_required(VERSION 3.22)
project(elman VERSION 0.1.0 DESCRIPTION "A fast engine for recurrent networks" LANGUAGES CXX)

set(ELMAN_CUDA AUTO CACHE STRING "Build the CUDA backend: ON, OFF, or AUTO for wherever nvcc is found")
set(ELMAN_TEST_LAUNCHER "" CACHE STRING "A command, such as a sanitizer or simulator, to put before the GPU tests")
option(ELMAN_TESTS "Build the tests and the emulator" OFF)
option(ELMAN_WERROR "Treat compiler warnings as errors" OFF)

list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake)
include(Compilers)
include(Cuda)
include(Dependencies)

add_subdirectory(src)
if(ELMAN_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(examples)
endif()

find_package(Boost REQUIRED CONFIG COMPONENTS context)

include(CheckCXXCompilerFlag)
check_cxx_compiler_flag(-ftrivial-auto-var-init=pattern ELMAN_CAN_SPOIL_VARIABLES)

# A misaligned access traps, a variable that is not initialised holds a huge value, and frames must fit the fibers' stacks.
set(kernel_options $<$<CONFIG:Release>:-Og> -fno-strict-aliasing -fsanitize=alignment -fsanitize-undefined-trap-on-error
                   $<$<BOOL:${ELMAN_CAN_SPOIL_VARIABLES}>:-ftrivial-auto-var-init=pattern> -Wframe-larger-than=32768
                   -Wno-psabi)

# Has the host compiler build .cu files.
function(elman_emulate_kernels)
  list(FILTER ARGN INCLUDE REGEX "\\.cu$")
  set_source_files_properties(${ARGN} PROPERTIES LANGUAGE CXX COMPILE_OPTIONS "${kernel_options}")
endfunction()

# Registers a program, with its arguments, to run on one of the emulator's GPUs.
function(elman_emulator_test name gpu)
  add_test(NAME ${name} COMMAND ${ARGN})
  set_tests_properties(${name} PROPERTIES LABELS emulator ENVIRONMENT ELMAN_EMULATOR_GPU=${gpu})
endfunction()

get_property(cuda_sources GLOBAL PROPERTY ELMAN_CUDA_SOURCES)
elman_emulate_kernels(${cuda_sources})
add_library(elman_cuda_emulated STATIC
  ${cuda_sources} blas.cpp boxes.cpp launch.cpp machine.cpp memory.cpp product.cpp ptx_basics.cpp ptx_cluster.cpp ptx_global.cpp
  ptx_matrix.cpp runtime_api.cpp streams.cpp threads.cpp work_queue.cpp)
target_compile_options(elman_cuda_emulated PRIVATE $<$<CONFIG:Release>:-O3>)
# include/ comes first, since its headers take the place of the real ones.
target_include_directories(elman_cuda_emulated PUBLIC include ${PROJECT_SOURCE_DIR}/kernels ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(elman_cuda_emulated PUBLIC elman_core PRIVATE elman_planner Boost::context ${CMAKE_DL_LIBS})
elman_precompile_headers(kernel FOR elman_cuda_emulated OPTIONS ${kernel_options})
get_target_property(host_sources elman_cuda_emulated SOURCES)
list(FILTER host_sources INCLUDE REGEX "\\.cpp$")
set_source_files_properties(${host_sources} PROPERTIES SKIP_PRECOMPILE_HEADERS ON)

add_executable(elman-emulator-tests card_test.cpp loss_counts_test.cpp stack_counts_test.cpp stack_seeds_test.cpp
                                    ../support/gpu_state.cpp)
target_link_libraries(elman-emulator-tests PRIVATE elman_device_suite elman_cuda_emulated)
# Between them these reach every kernel: clusters and wgmma; mma.sync alone in little shared memory; sm_75.
elman_emulator_test(emulator.h100 h100 elman-emulator-tests)
foreach(gpu rtx4090 t4)
  elman_emulator_test(emulator.${gpu} ${gpu} elman-emulator-tests CONFIGURATIONS cards full)
endforeach()
# These two run the same code in other shapes: clusters in little shared memory, and with no memory clock to plan by.
# From sm_100 on, the on-chip loss also loads its labels later.
foreach(gpu rtx5090 thor)
  elman_emulator_test(emulator.${gpu} ${gpu} elman-emulator-tests
                      --gtest_filter=Card.*:StackTeams.*:Chosen/*:All/Loss.TakesEachOption*/on_chip_bf16
                      CONFIGURATIONS cards full)
endforeach()
set_property(TEST emulator.rtx4090 emulator.t4 emulator.rtx5090 emulator.thor APPEND PROPERTY LABELS cards)
set(seed 1)
foreach(gpu h100 small newer a100 rtx4090 t4 rtx5090 thor)
  math(EXPR seed "${seed} + 1")
  elman_emulator_test(emulator.${gpu}.full ${gpu} elman-emulator-tests --full CONFIGURATIONS full)
  set_property(TEST emulator.${gpu}.full APPEND PROPERTY ENVIRONMENT ELMAN_EMULATOR_SEED=${seed})
endforeach()

# A stand-in for NCCL, under its name: the backend then finds it already loaded.
add_library(elman_broken_nccl SHARED broken_nccl.cpp)
set_target_properties(elman_broken_nccl PROPERTIES OUTPUT_NAME nccl SOVERSION 2 CXX_VISIBILITY_PRESET default)
add_executable(elman-link-tests link_test.cpp)
target_link_libraries(elman-link-tests PRIVATE elman_broken_nccl elman_cuda_emulated GTest::gtest_main)
elman_emulator_test(emulator.link h100 elman-link-tests)

add_executable(elman-emulated ${PROJECT_SOURCE_DIR}/src/cli/main.cpp)
target_link_libraries(elman-emulated PRIVATE elman_cli elman_cuda_emulated)

add_subdirectory(self_test)

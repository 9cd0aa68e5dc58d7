find_package(benchmark REQUIRED)
find_package(CLI11 CONFIG REQUIRED)
find_package(nlohmann_json REQUIRED)

# Nothing here is hot, and optimising it fully would double its build time.
add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-Og>)

# The program carries the table that frameworks.py reads.
file(READ workloads.tsv workloads)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS workloads.tsv)
file(CONFIGURE OUTPUT workloads_table.h CONTENT "inline constexpr const char* kWorkloadsTable = R\"(@workloads@)\";\n" @ONLY)

# What refitting needs, which is no device.
add_library(elman_fit STATIC price_fit.cpp stack_shape.cpp)
target_link_libraries(elman_fit PUBLIC elman_planner)
add_executable(elman-refit refit_main.cpp)
target_link_libraries(elman-refit PRIVATE elman_fit nlohmann_json::nlohmann_json)

enable_language(C)
add_executable(elman-step-latency step_latency.c)
target_link_libraries(elman-step-latency PRIVATE elman::elman)

add_library(elman_bench STATIC
  chart.cpp
  device.cpp
  json.cpp
  layer_workload.cpp
  loss_problem.cpp
  loss_workload.cpp
  markdown.cpp
  measure.cpp
  results.cpp
  stack_problem.cpp
  stack_workload.cpp
  step_workload.cpp
  suites.cpp
  table.cpp)
target_link_libraries(elman_bench PUBLIC elman_verify elman_cpu elman_cuda elman_fit elman_formats
                                  PRIVATE elman_train elman_tune benchmark::benchmark nlohmann_json::nlohmann_json)
target_include_directories(elman_bench INTERFACE ${CMAKE_CURRENT_SOURCE_DIR} PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

add_executable(elman-bench arguments.cpp main.cpp)
target_link_libraries(elman-bench PRIVATE elman_bench CLI11::CLI11)
set_source_files_properties(main.cpp PROPERTIES COMPILE_DEFINITIONS ELMAN_VERSION="${PROJECT_VERSION}")

if(NOT ELMAN_HAS_CUDA)
  target_sources(elman_bench PRIVATE cudnn_absent.cpp gpu_absent.cpp)
  return()
endif()
target_sources(elman_bench PRIVATE gpu.cpp unfused_softmax.cu)
target_link_libraries(elman_bench PRIVATE CUDA::cudart CUDA::cublas ${CMAKE_DL_LIBS})

# cuDNN 9 is the first with cudnn_adv.h. CUDNN_ROOT may name a folder with include/ and lib/, such as PyPI's package.
set(hints ${CUDNN_ROOT} $ENV{CUDNN_ROOT})
find_path(ELMAN_CUDNN_INCLUDE cudnn_adv.h HINTS ${hints} ${CUDAToolkit_INCLUDE_DIRS} PATH_SUFFIXES include)
find_library(ELMAN_CUDNN_LIBRARY NAMES cudnn libcudnn.so.9 HINTS ${hints} ${CUDAToolkit_LIBRARY_DIR} PATH_SUFFIXES lib)
if(ELMAN_CUDNN_INCLUDE AND ELMAN_CUDNN_LIBRARY)
  target_sources(elman_bench PRIVATE cudnn_contender.cpp cudnn_layers.cpp)
  target_include_directories(elman_bench SYSTEM PRIVATE ${ELMAN_CUDNN_INCLUDE})
  target_link_libraries(elman_bench PRIVATE ${ELMAN_CUDNN_LIBRARY})
else()
  message(NOTICE "No cuDNN 9 (set CUDNN_ROOT): elman-bench will have no rival on a GPU")
  target_sources(elman_bench PRIVATE cudnn_absent.cpp)
endif()

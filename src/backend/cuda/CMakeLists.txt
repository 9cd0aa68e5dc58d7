# The emulator builds these same sources with the host compiler.
set(sources
    backend.cpp
    bookkeeping.cu
    column_sums.cu
    copy.cu
    decoding.cu
    embedding.cu
    fold.cu
    gemm.cpp
    loss.cpp
    loss_chunked.cu
    loss_on_chip.cu
    loss_tiled.cu
    loss_totals.cu
    nccl.cpp
    norm.cu
    optimizer.cu
    queries.cu
    recurrent/bundles.cu
    recurrent/instances.cpp
    recurrent/layer.cpp
    recurrent/persistent.cpp
    recurrent/projection_kernels.cu
    recurrent/resident.cpp
    recurrent/steps.cu
    recurrent/stretches.cpp
    runtime.cpp)
list(TRANSFORM sources PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
foreach(cell IN LISTS ELMAN_CELLS)
  elman_families_of(${cell} families)
  foreach(family IN LISTS families)
    elman_camel_case(${family} family_type)
    elman_source_for_cell(${cell} recurrent/cell_kernels.cu.in backend/cuda/${cell}_${family}.cu sources)
  endforeach()
endforeach()
set_property(GLOBAL PROPERTY ELMAN_CUDA_SOURCES ${sources})

if(NOT ELMAN_HAS_CUDA)
  add_library(elman_cuda STATIC absent.cpp)
  target_link_libraries(elman_cuda PUBLIC elman_core)
  return()
endif()

add_library(elman_cuda STATIC ${sources} boxes.cpp launch.cpp)
target_include_directories(elman_cuda PRIVATE ${PROJECT_SOURCE_DIR}/kernels)
target_link_libraries(elman_cuda PUBLIC elman_core PRIVATE elman_planner CUDA::cudart CUDA::cublas ${CMAKE_DL_LIBS})
# A spill in a persistent loop would cost more than the step itself, so ptxas reports every one.
set(nvcc_options -Xptxas=--warn-on-spills -Xfatbin=-compress-all $<$<BOOL:${ELMAN_WERROR}>:-Xptxas=--warning-as-error>
                 $<$<BOOL:${ELMAN_WERROR}>:--Werror=all-warnings>)
target_compile_options(elman_cuda PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${nvcc_options}>")

if(NOT ELMAN_CPU)
  add_library(elman_cpu STATIC absent.cpp)
  target_link_libraries(elman_cpu PUBLIC elman_core)
  return()
endif()

# oneDNN's own CMake package asks for OpenCL's headers, which sgemm does not need.
find_path(ELMAN_DNNL_INCLUDE_DIR oneapi/dnnl/dnnl.h REQUIRED)
find_library(ELMAN_DNNL_LIBRARY dnnl REQUIRED)

set(loops)
foreach(cell IN LISTS ELMAN_CELLS)
  elman_source_for_cell(${cell} cell_loops.cpp.in backend/cpu/${cell}_loops.cpp loops)
endforeach()

add_library(elman_cpu STATIC
  ${loops}
  backend.cpp
  copy.cpp
  crowd.cpp
  decoding.cpp
  embedding.cpp
  fold.cpp
  fixed/float_product.cpp
  fixed/integer_product.cpp
  fixed/layout.cpp
  fixed/matrix.cpp
  fixed/stack.cpp
  fixed/time_loop.cpp
  fork.cpp
  governor.cpp
  instruction_sets.cpp
  loss.cpp
  matrix.cpp
  norm.cpp
  optimizer.cpp
  packed.cpp
  product.cpp
  recurrence.cpp
  row_kernels.cpp
  runtime.cpp
  threads.cpp
  unpacked.cpp
)
target_include_directories(elman_cpu SYSTEM PRIVATE ${ELMAN_DNNL_INCLUDE_DIR})
target_link_libraries(elman_cpu PUBLIC elman_core PRIVATE ${ELMAN_DNNL_LIBRARY} hwy::hwy OpenMP::OpenMP_CXX ${CMAKE_DL_LIBS})
# Each instruction set costs build time, and the loops keep vectors in arrays, which rules out the sizeless ones.
target_compile_definitions(elman_cpu PRIVATE "HWY_DISABLED_TARGETS=~(HWY_AVX3|HWY_AVX2|HWY_NEON|HWY_EMU128|HWY_SCALAR)")
# Setting errno or trapping would keep square roots and selections out of vector loops.
target_compile_options(elman_cpu PRIVATE -fno-math-errno -fno-trapping-math)

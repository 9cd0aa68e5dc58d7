# ptxas reports on every kernel as it is built, so the test itself compiles nothing.
if(ELMAN_HAS_CUDA)
  set_property(TARGET elman_cuda PROPERTY CUDA_COMPILER_LAUNCHER ${CMAKE_CURRENT_SOURCE_DIR}/keep_report.sh
                                                                 ${CMAKE_CUDA_COMPILER_LAUNCHER})
  add_test(NAME spills COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/spills_test.sh
                               "$<FILTER:$<TARGET_OBJECTS:elman_cuda>,INCLUDE,\\.cu\\.o$>" COMMAND_EXPAND_LISTS)
  # The kernels that have needed care for sm_120. It makes a call, with a stack frame, of some forms of the bulk copy.
  if(CUDAToolkit_VERSION VERSION_GREATER_EQUAL 12.8)
    get_property(sources GLOBAL PROPERTY ELMAN_CUDA_SOURCES)
    list(FILTER sources INCLUDE REGEX "/(copy|loss_on_chip|loss_totals|lstm_block|(lstm|gru)_fused_step)\\.cu$")
    add_library(elman_sm_120 OBJECT EXCLUDE_FROM_ALL ${sources})
    add_dependencies(other_cards elman_sm_120)
    target_include_directories(elman_sm_120 PRIVATE ${PROJECT_SOURCE_DIR}/kernels)
    target_link_libraries(elman_sm_120 PRIVATE elman_core)
    set_property(TARGET elman_sm_120 PROPERTY CUDA_ARCHITECTURES 120-real)
    get_property(launcher TARGET elman_cuda PROPERTY CUDA_COMPILER_LAUNCHER)
    set_property(TARGET elman_sm_120 PROPERTY CUDA_COMPILER_LAUNCHER ${launcher})
    add_test(NAME spills.sm_120 COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/spills_test.sh $<TARGET_OBJECTS:elman_sm_120>
             CONFIGURATIONS cards full COMMAND_EXPAND_LISTS)
    set_property(TEST spills.sm_120 PROPERTY LABELS cards)
  endif()
endif()

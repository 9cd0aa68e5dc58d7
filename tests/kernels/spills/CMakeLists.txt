# ptxas reports on every kernel as it is built, so the test itself compiles nothing.
if(ELMAN_HAS_CUDA)
  set_property(TARGET elman_cuda PROPERTY CUDA_COMPILER_LAUNCHER ${CMAKE_CURRENT_SOURCE_DIR}/keep_report.sh
                                                                 ${CMAKE_CUDA_COMPILER_LAUNCHER})
  add_test(NAME spills COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/spills_test.sh
                               "$<FILTER:$<TARGET_OBJECTS:elman_cuda>,INCLUDE,\\.cu\\.o$>" COMMAND_EXPAND_LISTS)

  # Also compiles some files for another architecture, and checks those.
  function(elman_check_spills_on architecture files)
    set(target elman_sm_${architecture})
    get_property(sources GLOBAL PROPERTY ELMAN_CUDA_SOURCES)
    list(FILTER sources INCLUDE REGEX "/(${files})\\.cu$")
    if(NOT sources)
      return()
    endif()
    add_library(${target} OBJECT EXCLUDE_FROM_ALL ${sources})
    add_dependencies(other_cards ${target})
    target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/kernels)
    target_link_libraries(${target} PRIVATE elman_core)
    set_property(TARGET ${target} PROPERTY CUDA_ARCHITECTURES ${architecture}-real)
    get_property(launcher TARGET elman_cuda PROPERTY CUDA_COMPILER_LAUNCHER)
    set_property(TARGET ${target} PROPERTY CUDA_COMPILER_LAUNCHER ${launcher})
    add_test(NAME spills.sm_${architecture} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/spills_test.sh $<TARGET_OBJECTS:${target}>
             CONFIGURATIONS cards full COMMAND_EXPAND_LISTS)
    set_property(TEST spills.sm_${architecture} PROPERTY LABELS cards)
  endfunction()

  # These are the kernels that have needed care. sm_120 makes a call, with a stack frame, of some forms of the bulk copy.
  elman_check_spills_on(80 "lstm_block")
  if(CUDAToolkit_VERSION VERSION_GREATER_EQUAL 12.8)
    elman_check_spills_on(100 "lstm_block")
    elman_check_spills_on(120 "copy|loss_on_chip|loss_totals|(norm_)?lstm_block|(lstm|gru)_fused_step")
  endif()
endif()

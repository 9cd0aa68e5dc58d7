elman_host_tests(program elman_cli elman_cuda)
target_sources(elman-program-tests PRIVATE ../support/program.cpp)
target_compile_definitions(elman-program-tests PRIVATE ELMAN_PROGRAM="$<TARGET_FILE:elman>"
                                                       ELMAN_KEPT_MODELS="${CMAKE_CURRENT_SOURCE_DIR}/models")
add_dependencies(elman-program-tests elman)

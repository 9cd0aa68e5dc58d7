add_library(elman_reference STATIC cells.cpp loss.cpp networks.cpp stack.cpp)
# Only the enumeration of the cells comes from outside, so that no mistake is shared with the code under test.
target_include_directories(elman_reference PUBLIC ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)

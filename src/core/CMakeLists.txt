add_library(elman_core STATIC device_array.cpp tensor.cpp types.cpp)
target_include_directories(elman_core PUBLIC ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(elman_core PUBLIC fmt::fmt)

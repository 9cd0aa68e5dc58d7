find_package(nlohmann_json REQUIRED)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)
find_library(XXHASH_LIBRARY xxhash REQUIRED)

add_library(elman_io STATIC atomic_file.cpp chart.cpp html.cpp report.cpp safetensors.cpp)
target_include_directories(elman_io SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
target_link_libraries(elman_io PUBLIC elman_core PRIVATE elman_data nlohmann_json::nlohmann_json ${XXHASH_LIBRARY})

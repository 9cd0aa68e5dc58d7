# A build with tests has some 400 host sources, and each would spend half a second on the standard library's headers.
# The linter reads every source without these, and so finds a missing include.

# elman_precompile_headers(NAME FOR target... [OPTIONS option...] [HEADERS header...] [LINK library...])
# The headers get the calling folder's options and then OPTIONS, which must come to those of the targets' sources.
function(elman_precompile_headers name)
  cmake_parse_arguments(PARSE_ARGV 1 given "" "" "FOR;OPTIONS;HEADERS;LINK")
  set(owner elman_${name}_headers)
  file(CONFIGURE OUTPUT ${ELMAN_GENERATED}/empty.cpp CONTENT "")
  add_library(${owner} OBJECT EXCLUDE_FROM_ALL ${ELMAN_GENERATED}/empty.cpp)
  target_precompile_headers(${owner} PRIVATE <algorithm> <array> <cmath> <filesystem> <functional> <map> <memory> <numeric>
                                             <optional> <span> <string> <vector> ${given_HEADERS})
  target_compile_options(${owner} PRIVATE ${given_OPTIONS})
  target_link_libraries(${owner} PRIVATE ${given_LINK})
  foreach(target IN LISTS given_FOR)
    target_precompile_headers(${target} REUSE_FROM ${owner})
  endforeach()
endfunction()

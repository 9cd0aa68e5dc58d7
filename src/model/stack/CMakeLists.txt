add_library(elman_stack STATIC checks.cpp describe_plan.cpp layout.cpp plan.cpp program.cpp stack.cpp staging.cpp
                               unroll.cpp unroll_backward.cpp unroll_forward.cpp)
target_link_libraries(elman_stack PUBLIC elman_core elman_schedule)

add_library(elman_cpu INTERFACE)

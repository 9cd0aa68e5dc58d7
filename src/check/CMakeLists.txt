add_library(elman_check INTERFACE)

add_library(elman_model INTERFACE)

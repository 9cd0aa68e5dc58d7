add_library(elman_data INTERFACE)

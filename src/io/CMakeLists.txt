add_library(elman_io INTERFACE)

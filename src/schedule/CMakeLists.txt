add_library(elman_schedule INTERFACE)

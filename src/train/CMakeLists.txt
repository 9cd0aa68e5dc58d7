add_library(elman_train INTERFACE)

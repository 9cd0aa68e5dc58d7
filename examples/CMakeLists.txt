# Each program checks its own result, so it is a test too.
foreach(name IN ITEMS
    bidirectional counter_explicit counter_learned encoder_decoder final_output language_model output_recurrence)
  add_executable(example-${name} ${name}.cpp)
  target_link_libraries(example-${name} PRIVATE elman_cpu elman_train)
  add_test(NAME example-${name} COMMAND example-${name})
endforeach()

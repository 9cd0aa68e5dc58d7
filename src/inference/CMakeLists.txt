add_library(elman_inference STATIC
  batch_source.cpp calibration.cpp evaluation.cpp forecasting.cpp generation.cpp length_tiers.cpp metric_text.cpp
  metrics.cpp network_memory.cpp prediction.cpp step_answers.cpp validation.cpp
  streaming/model_stream.cpp streaming/named_stack.cpp streaming/planned_runner.cpp streaming/streamer.cpp)
target_link_libraries(elman_inference PUBLIC elman_formats)

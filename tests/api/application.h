#pragma once

// What an application would bring to the C interface. Each test program has the CUDA runtime that it is linked against.

#include <cstdlib>
#include <string>

#include "support/device.h"

namespace elman::test {

/// The cudaStream_t of a stream of the device under test; null on the CPU.
void* handle_of(Stream& stream);

inline std::string device_name() { return device().info().gpu ? "cuda" : "cpu"; }

/// Away from the source tree, the environment says where these are.
inline std::string kept_model(const std::string& name, int format = 1) {
  const char* folder = std::getenv("ELMAN_KEPT_MODELS");  // NOLINT(concurrency-mt-unsafe): nothing sets it.
  return std::string(folder ? folder : ELMAN_KEPT_MODELS) + "/format-" + std::to_string(format) + "/" + name +
         ".safetensors";
}

}  // namespace elman::test

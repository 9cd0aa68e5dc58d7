#pragma once

// What only the CUDA runtime can tell. Each test program brings the one that it is linked against.

#include <cstddef>

namespace elman::test {

struct GpuState {
  int current = -1;            ///< The calling thread's GPU.
  std::size_t used_bytes = 0;  ///< On that one.
};

GpuState gpu_state();

}  // namespace elman::test

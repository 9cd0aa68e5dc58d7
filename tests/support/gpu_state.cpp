#include "support/gpu_state.h"

#include <cuda_runtime_api.h>

#include <stdexcept>

namespace elman::test {

GpuState gpu_state() {
  int current = -1;
  std::size_t free = 0, total = 0;
  if (cudaGetDevice(&current) != cudaSuccess || cudaMemGetInfo(&free, &total) != cudaSuccess) {
    throw std::runtime_error("CUDA would not describe the current GPU");
  }
  return {current, total - free};
}

}  // namespace elman::test

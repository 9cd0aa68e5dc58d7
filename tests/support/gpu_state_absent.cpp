#include <stdexcept>

#include "support/gpu_state.h"

namespace elman::test {

GpuState gpu_state() { throw std::logic_error("this build has no CUDA"); }

}  // namespace elman::test

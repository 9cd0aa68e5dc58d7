#include "backend/cuda/launch.h"
#include "backend/cuda/operations.h"
#include "norm.cuh"

namespace elman::cuda {

void normalise(const NormOp& op, CudaStream& stream) {
  if (op.products.size() == 0) return;
  const Index threads = op.products.rows * op.groups * kernels::kWarpLanes;
  launch(kernels::normalise_groups,
         {.blocks_x = ceil_div(threads, kernels::kNormThreads), .threads = kernels::kNormThreads}, op, stream);
}

}  // namespace elman::cuda

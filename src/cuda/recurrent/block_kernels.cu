#include "cuda/recurrent/persistent_family.cuh"
#include "recurrent/block_team.cuh"

namespace elman::cuda {

PersistentKernel block_kernel(const Instance& instance) {
  return select_tensor_core_kernel<PersistentFamily<Kernel::block, kernels::BlockTeam>>(instance);
}

}  // namespace elman::cuda

#include "cuda/recurrent/persistent_family.cuh"
#include "recurrent/grid_team.cuh"

namespace elman::cuda {

PersistentKernel grid_kernel(const Instance& instance) {
  return select_tensor_core_kernel<PersistentFamily<Kernel::grid, kernels::GridTeam>>(instance);
}

}  // namespace elman::cuda

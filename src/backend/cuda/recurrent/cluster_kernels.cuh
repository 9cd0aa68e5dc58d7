#pragma once

#include "backend/cuda/recurrent/persistent_family.cuh"
#include "recurrent/direct_cluster.cuh"

namespace elman::cuda {

struct DirectFamily {
  using Pointer = PersistentKernel;
  static constexpr Kernel kKernel = Kernel::direct;

  template <int kVariant, class Type, class Format, Pass kPass>
  static PersistentKernel kernel() {
    if constexpr (!has_variant(kKernel, kVariant, Type::kDescription)) {
      return nullptr;
    } else if constexpr (scatters(Kernel::cluster, Type::kDescription, kPass)) {
      // No warp of a scattering cluster shares its depth in the first place.
      return PersistentFamily<Kernel::cluster, kernels::ClusterTeam>::kernel<kVariant, Type, Format, kPass>();
    } else if constexpr (has_cell_warps(kKernel, Type::kDescription, kPass)) {
      return kernels::forward_with_cell_warps<kernels::PersistentConfig<kKernel, kVariant, Type, Format, kPass>>;
    } else {
      return PersistentFamily<kKernel, kernels::DirectCluster>::kernel<kVariant, Type, Format, kPass>();
    }
  }
};

template <class Type>
PersistentKernel ClusterKernels<Type>::find(const Instance& instance) {
  if (instance.kernel == Kernel::direct) return select_tensor_core_kernel<DirectFamily, Type>(instance);
  return select_persistent_kernel<Kernel::cluster, Kernel::half_cluster, kernels::ClusterTeam, Type>(instance);
}

}  // namespace elman::cuda

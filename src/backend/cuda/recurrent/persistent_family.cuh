#pragma once

#include "backend/cuda/recurrent/select.cuh"
#include "recurrent/persistent.cuh"

namespace elman::cuda {

template <Kernel kWhichKernel, template <class> class Team, bool kWithInput = false>
struct PersistentFamily {
  using Pointer = PersistentKernel;
  static constexpr Kernel kKernel = kWhichKernel;

  template <int kVariant, class Type, class Format, Pass kPass>
  static PersistentKernel kernel() {
    if constexpr (has_variant(kKernel, kVariant, Type::kDescription) &&
                  (!multiplies_halves(kKernel) || Format::kPrecision == Precision::tf32)) {
      using Plain = kernels::PersistentConfig<kKernel, kVariant, Type, Format, kPass>;
      constexpr bool kMultipliesByU = kWithInput && Plain::kForward && Plain::kMayFuseInput;
      using Config = std::conditional_t<kMultipliesByU, typename Plain::WithInput, Plain>;
      return kernels::persistent_pass<Config, Team<Config>>;
    } else {
      return nullptr;
    }
  }
};

/// Selects among a team's kernels, and those of its form `kInHalves`.
template <Kernel kTeam, Kernel kInHalves, template <class> class Team, class Type>
PersistentKernel select_persistent_kernel(const Instance& instance) {
  if (instance.kernel == kInHalves) return select_tensor_core_kernel<PersistentFamily<kInHalves, Team>, Type>(instance);
  return instance.fuses_input ? select_tensor_core_kernel<PersistentFamily<kTeam, Team, true>, Type>(instance)
                              : select_tensor_core_kernel<PersistentFamily<kTeam, Team>, Type>(instance);
}

}  // namespace elman::cuda

#pragma once

#include "cuda/recurrent/select.cuh"
#include "recurrent/persistent.cuh"

namespace elman::cuda {

template <Kernel kTeam, template <class> class Team>
struct PersistentFamily {
  template <int kVariant, class Policy, class Format, Pass kPass>
  static PersistentKernel kernel() {
    using Config = kernels::PersistentConfig<kTeam, kVariant, Policy, Format, kPass>;
    return kernels::persistent_pass<Config, Team<Config>>;
  }
};

}  // namespace elman::cuda

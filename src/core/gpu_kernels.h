#pragma once

#include "core/types.h"

namespace elman {

/// Those that a plan can end up with.
inline constexpr std::array kGpuKernels{Kernel::block, Kernel::cluster, Kernel::grid, Kernel::fused_step,
                                        Kernel::plain_step};

constexpr bool is_persistent(Kernel kernel) {
  return kernel == Kernel::block || kernel == Kernel::cluster || kernel == Kernel::grid;
}

/// Whether `kernel` answers a request.
constexpr bool allows(Kernel request, Kernel kernel) {
  return request == Kernel::automatic || request == kernel || (request == Kernel::step && !is_persistent(kernel));
}

}  // namespace elman

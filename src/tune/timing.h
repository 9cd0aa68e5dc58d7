#pragma once

#include <vector>

#include "model/stack.h"

namespace elman {

struct KernelTiming {
  Kernel kernel = Kernel::automatic;
  double microseconds = 0;
};

/// Runs the stack at its largest size, forward and in training backward, on each kernel that can serve it. The fastest
/// comes first. It allocates what it needs, and waits for the device. Throws what a plan would if none can.
std::vector<KernelTiming> time_kernels(Backend& backend, const StackDescription& description,
                                       const StackOptions& options);

}  // namespace elman

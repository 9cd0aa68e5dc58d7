#pragma once

// The table of recurrent kernels. Each pair of a cell and a family is compiled in a file of its own, and holds:
//
//   block, cluster, grid, fused step   (bf16, fp16, tf32) x 2 passes x 2 tiles
//   block, cluster and grid            also (bf16, fp16, tf32) going forward with U
//   plain step                         4 precisions x 2 passes
//
// A candidate is compiled with its family. `mirrored` is `grid`'s own code. A lean cell has fewer.

#include "recurrent/arguments.h"

namespace elman::cuda {

struct Instance {
  Cell cell = Cell::tanh;
  Precision precision = Precision::fp32;
  Pass pass = Pass::forward;
  int variant = 0;
  bool fuses_input = false;           ///< A persistent kernel multiplies by U itself.
  Kernel kernel = Kernel::automatic;  ///< Tells a family's candidates from it.
};

using PersistentKernel = void (*)(kernels::PersistentArguments);
using FusedStepKernel = void (*)(kernels::FusedStepArguments);
using ResidentKernel = void (*)(kernels::ResidentArguments);
using PointwiseKernel = void (*)(kernels::PointwiseArguments);

/// These throw if the cell or the build lacks the kernel, which the planner has ruled out.
PersistentKernel persistent_kernel(const Instance& instance);
FusedStepKernel fused_step_kernel(const Instance& instance);
ResidentKernel resident_kernel(const Instance& instance);
PointwiseKernel pointwise_kernel(const Instance& instance);
/// The pointwise kernel that follows a projection.
PointwiseKernel projection_kernel(const Instance& instance);

// One cell's kernels of one family. Each `find` is defined in its family's *_kernels.cuh.
template <class Type>
struct BlockKernels {
  static PersistentKernel find(const Instance& instance);
};
template <class Type>
struct ClusterKernels {
  static PersistentKernel find(const Instance& instance);
};
template <class Type>
struct GridKernels {
  static PersistentKernel find(const Instance& instance);
};
template <class Type>
struct FusedStepKernels {
  static FusedStepKernel find(const Instance& instance);
  static ResidentKernel find_resident(const Instance& instance);
};
template <class Type>
struct PlainStepKernels {
  static PointwiseKernel find(const Instance& instance);
};

}  // namespace elman::cuda

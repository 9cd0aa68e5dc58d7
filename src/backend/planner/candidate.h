#pragma once

// What the planner weighs: each kind of kernel's best way to run a layer, and the figures that the estimates share.
// The estimates only ever choose between kernels that give the same answer.

#include <optional>
#include <string>
#include <vector>

#include "backend/planner/gpu_model.h"
#include "backend/planner/prices.h"

namespace elman {

/// The numbers that tell one of a kernel's ways to run a layer from its others. Each kernel says what they are.
using Division = std::vector<int>;

struct Candidate {
  std::optional<LayerPlan> plan;
  Division division;
  /// An estimate for all the recurrences that run side by side, with their input products and both passes.
  double microseconds = 0;
  std::string refusal;  ///< Why there is no plan.
};

/// By default a kernel is asked for its cheapest division at today's prices. Sampling and fitting ask for more.
struct Inquiry {
  const Prices& prices = fitted_prices();
  const Division* only = nullptr;        ///< If set, no other division is weighed.
  std::vector<Division>* all = nullptr;  ///< If set, it gets each division that can launch.
};

/// Asks the right one of the functions after it, unless the GPU, the build or the layer rules the kernel out.
Candidate candidate_of(const GpuModel& gpu, const LayerShape& shape, Kernel kernel, const Inquiry& inquiry = {});

Candidate persistent_candidate(const GpuModel& gpu, const LayerShape& shape, Kernel kernel, const Inquiry& inquiry);
Candidate resident_candidate(const GpuModel& gpu, const LayerShape& shape, const Inquiry& inquiry);
Candidate multicast_candidate(const GpuModel& gpu, const LayerShape& shape, const Inquiry& inquiry);
Candidate fused_step_candidate(const GpuModel& gpu, const LayerShape& shape, const Inquiry& inquiry);
Candidate plain_step_candidate(const GpuModel& gpu, const LayerShape& shape, const Inquiry& inquiry);

/// The gap between two dependent kernels in a CUDA graph.
inline constexpr double kLaunchMicroseconds = 1.3;

inline bool allows_variant(const LayerShape& shape, int variant) {
  return shape.variant < 0 || shape.variant == variant;
}
inline double real(Index count) { return static_cast<double>(count); }
inline int element_bytes(const LayerShape& shape) { return element_bytes(shape.precision); }
/// The width of W as a team holds it.
inline Index bundle_depth(const LayerShape& shape) { return greater<Index>(shape.depth(), kLeastBundleUnits); }
inline double microseconds_of(const GpuModel& gpu, double cycles) { return cycles / (1e3 * gpu.clock_ghz); }

/// What one unit's cell in one row costs a step kernel.
double cell_cycles(const FusedStepPrices& price, const LayerShape& shape, Pass pass);

enum class Instruction { warp_mma, best };
double flops_per_sm_cycle(const GpuModel& gpu, Precision precision, Instruction instruction);

double transfer_microseconds(const GpuModel& gpu, Index bytes);
/// The time of cuBLAS's arithmetic, without its launch or its traffic.
double library_microseconds(const GpuModel& gpu, Precision precision, Index multiplications);

/// What each of so many busy SMs gets from L2.
double l2_bytes_per_sm_cycle(const GpuModel& gpu, double busy);

/// The time that one step's sequences take to pass through memory, U x aside.
double traffic_microseconds(const GpuModel& gpu, const LayerShape& shape, Pass pass);

/// One step's share of computing U x in bulk, writing it and reading it again.
double input_term_microseconds(const GpuModel& gpu, const LayerShape& shape);

/// Decides LayerPlan::joins_gradients, which is the same for every kernel.
bool joining_gradients_pays(const GpuModel& gpu, const LayerShape& shape);

/// A plan with only those fields set that follow from the shape and the kind of kernel.
LayerPlan blank_plan(const LayerShape& shape, Kernel kernel);

}  // namespace elman

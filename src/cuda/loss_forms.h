#pragma once

// The two forms of the loss, as the code that they share sees them.

#include "core/arena.h"
#include "core/loss.h"
#include "cuda/loss_scaling.h"
#include "cuda/runtime.h"
#include "gpu_plan/gpu_model.h"

namespace elman::cuda {

/// What a form leaves for the last launch to add up.
struct LossParts {
  LossScaling* scaling = nullptr;
  double* losses = nullptr;  ///< Weighted.
  Index loss_count = 0;
  /// fp32, lifted, and absent if there are none. A row holds `weight_width` values for each class, then the bias's.
  Tensor gradients;
  Index weight_width = 0;
};

struct LossRun {
  const GpuModel& gpu;
  const LossShape& shape;
  const LossOp& op;
  SurveyParts surveys;
  Arena workspace;
  CudaStream& stream;
};

/// Before and after either form. `by_block` has room for SurveyParts::kMost.
SurveyParts survey_targets(const LossOp& op, RowSurvey* by_block, CudaStream& stream);
void add_parts(const LossOp& op, const LossParts& parts, CudaStream& stream);

Index default_chunk_rows(const LossShape& shape);
void reserve_chunked(const LossShape& shape, Arena& workspace);
LossParts run_chunked(LossRun run);

inline constexpr Index kMostOnChipClasses = 256;
/// Whether the weights, of at most so many classes, fit a block's shared memory beside a tile of rows.
bool fits_on_chip(const GpuModel& gpu, const LossShape& shape);
void reserve_on_chip(const GpuModel& gpu, const LossShape& shape, Arena& workspace);
LossParts run_on_chip(LossRun run);

}  // namespace elman::cuda

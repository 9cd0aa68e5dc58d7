#include "backend/cuda/launch.h"
#include "backend/cuda/recurrent/launchers.h"
#include "recurrent/bundles.cuh"

namespace elman::cuda {

void pack_bundles(const LayerPlan& plan, Pass pass, const LayerWeights& weights, CudaStream& stream) {
  const Tensor& matrix = weights.recurrent;
  const int units = std::any_cast<const PersistentGeometry&>(plan.geometry).team_units;
  const Index rows = pass == Pass::forward ? matrix.rows : plan.shape.hidden;
  launch(kernels::pack_bundles,
         {.blocks_x = matrix.rows / kernels::kBundleSide,
          .blocks_y = units / kernels::kBundleSide,
          .threads = kernels::kBundleThreads,
          .shared_bytes = kernels::kBundleSharedBytes},
         {.matrix = matrix,
          .packed = Tensor::matrix(weights.packed, matrix.type, rows, matrix.rows / rows * units),
          .hidden = static_cast<int>(plan.shape.hidden),
          .bundle_units = units,
          .transposes = pass == Pass::backward},
         stream);
}

}  // namespace elman::cuda

#pragma once

// The copies between the caller's weights and the padded form of core/layer.h.

#include <vector>

#include "model/stack.h"

namespace elman {

/// One direction of one layer's weights, or their gradients.
struct StagedWeights {
  Tensor input, recurrent, projection;
  Tensor bias;  ///< [S, H], in fp32.
};

Index staged_bytes(const LayerShape& shape, DType type);
StagedWeights carve_weights(const LayerShape& shape, DType type, void* memory);

void stage_weights(const StackDescription& description, int layer, const CellTensors& from, const StagedWeights& to,
                   std::vector<CopyOp>& copies);

/// Absent sums give zeros.
void unstage_gradients(const StackDescription& description, int layer, const StagedWeights& from, const CellTensors& to,
                       std::vector<CopyOp>& copies);

}  // namespace elman

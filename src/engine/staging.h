#pragma once

// The copies between the caller's weights and the padded form of core/layer.h.

#include <vector>

#include "engine/stack.h"

namespace elman {

/// One sublayer's weights, or their gradients.
struct StagedWeights {
  Tensor input, recurrent, projection;
  Tensor bias;  ///< [A, H], in fp32: a row for each pre-activation.
};

/// There are no matrices if the plan reads the caller's.
Index staged_bytes(const LayerPlan& plan, DType type);
StagedWeights carve_weights(const LayerPlan& plan, DType type, void* memory);

/// A row of the inputs of the joint product, which gives all of a sublayer's gradients at once: x, then `fed`, and
/// then ones if it is to sum the biases too. The product's result has the same columns, and a row for each
/// pre-activation's unit.
class JointColumns {
 public:
  JointColumns(const LayerShape& shape, bool has_biases);

  Tensor input(const Tensor& rows) const { return rows.column_range(0, shape_.input); }
  Tensor fed(const Tensor& rows) const { return rows.column_range(shape_.input, shape_.output); }
  /// Only the first column of ones is needed. The rest make the rows whole pieces for cuBLAS.
  Tensor ones(const Tensor& rows) const { return rows.column_range(shape_.input + shape_.output, ones_); }
  /// The columns that the `wanted` gradients need, in two runs of which either may have no width.
  std::array<Tensor, 2> needed(const Tensor& rows, const SublayerWeights& wanted) const;
  Tensor sums(void* memory) const;

  /// From one row of the inputs to the next, which is whole sectors of 32 bytes.
  Index stride() const { return shape_.input + shape_.output + 2 * ones_; }

 private:
  const LayerShape& shape_;
  Index ones_;
};

/// Whether there are biases or unit parameters, whose gradients are found together.
inline bool has_vectors(const SublayerWeights& weights) {
  return weights.bias_ih || weights.bias_hh || weights.unit_parameters;
}

/// Which pre-activations each part of those vectors belongs to. A vector may be absent, and a run empty.
std::array<std::pair<Tensor, GateRun>, 4> vector_runs(const CellDescription& cell, const SublayerWeights& weights);

/// Whether a recurrence that takes the caller's tensors can take this vector or state. An absent one passes.
bool lies_in_pairs(const Tensor& callers, Index width, DType storage);

/// Whether work can use one of the caller's sequences or matrices in place of dense rows of that width.
bool lies_as(const Tensor& callers, Index width);

/// Whether the same ones of both would be read in place: only their addresses differ, and those are aligned alike.
bool are_laid_out_alike(SublayerWeights a, const SublayerWeights& b);

/// `staged`, with each matrix replaced by the caller's if that needs no padding and is of one of the two types, or
/// if `staged` has none. The rows of groups are in another order, so those stay.
StagedWeights in_place_where_possible(const LayerShape& shape, StagedWeights staged, const SublayerWeights& callers,
                                      DType type, DType other_type);

/// These add the copies that make the staged weights. No function here copies a matrix that is the caller's own.
void stage_matrices(const StackDescription& description, const LayerShape& shape, int layer,
                    const SublayerWeights& from, const StagedWeights& to, std::vector<CopyOp>& copies);
void stage_biases(const StackDescription& description, const LayerShape& shape, const SublayerWeights& from,
                  const StagedWeights& to, std::vector<CopyOp>& copies);

/// Adds the copies that give the caller its gradients. If `from` is absent, they write zeros. Any of `to` may be
/// absent.
void unstage_gradients(const StackDescription& description, const LayerShape& shape, int layer,
                       const StagedWeights& from, const SublayerWeights& to, std::vector<CopyOp>& copies);

/// As unstage_gradients, from the joint product's result. Without ones it leaves the vectors alone.
void unstage_joint_gradients(const StackDescription& description, int layer, const JointColumns& columns,
                             const Tensor& sums, const SublayerWeights& to, std::vector<CopyOp>& copies);

}  // namespace elman

#pragma once

// The copies between the caller's tensors, which go by group and then by gate, and the form of core/layer.h, which goes
// by gate and pads each group.

#include <vector>

#include "engine/staging.h"

namespace elman {

/// A copy of h, or of anything else that has a column for each unit, made to treat each group on its own. A view has
/// the caller's width or the padded one.
CopyOp in_groups(const StackDescription& description, const LayerShape& shape, CopyOp op);

/// The copies between one direction's gate inputs, or their gradients, and the first G H of some padded columns.
/// `callers` is the side of the copies on which the caller's are.
std::vector<CopyOp> gate_copies(const StackDescription& description, const LayerShape& shape, const Tensor& given,
                                const Tensor& padded, CopySide callers);

/// The functions of staging.h, for a layer that has groups.
class GroupStaging {
 public:
  GroupStaging(const StackDescription& description, const LayerShape& shape, std::vector<CopyOp>& copies)
      : description_(description), shape_(shape), cell_(description_of(description.cell)), copies_(copies) {}

  void stage_matrices(int layer, const SublayerWeights& from, const StagedWeights& to) const;
  void stage_biases(const SublayerWeights& from, const StagedWeights& to) const;
  void unstage_gradients(int layer, const StagedWeights& from, const SublayerWeights& to) const;

 private:
  /// What a matrix's columns stand for.
  enum class Reads : std::uint8_t { x, all_groups, own_h };

  /// Calls `visit(caller's, staged, what it reads)` for each gate of U and W, with a step for each
  /// group.
  template <class Visit>
  void pair_matrices(int layer, const SublayerWeights& callers, const StagedWeights& staged, Visit visit) const;
  /// So many of the parts that each group has in one of the caller's vectors, as [parts, groups, units].
  Tensor parts_of(const Tensor& vector, int first, int count) const;
  /// Likewise, so many rows of the staged biases.
  Tensor parts_of(const StagedWeights& staged, int first, int count) const;

  const StackDescription& description_;
  const LayerShape& shape_;
  const CellDescription& cell_;
  std::vector<CopyOp>& copies_;
};

}  // namespace elman

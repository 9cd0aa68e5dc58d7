#pragma once

// A recurrent stack whose cell and sizes are worked out from tensors with PyTorch's names.

#include <memory>
#include <optional>
#include <string>

#include "engine/stack.h"
#include "formats/safetensors.h"

namespace elman {

/// A stack's weights in host memory.
struct NamedStack {
  StackDescription description;          ///< Of the network alone: it has no precision, steps or batch yet.
  std::vector<SublayerWeights> weights;  ///< They view the TensorFile that they were found in, or `joined`.
  std::vector<std::shared_ptr<std::vector<float>>> joined;  ///< Unit parameters that came in parts.
};

/// Whether a name is `prefix` and then one that torch.nn's recurrent layers or cells give a weight, as "weight_ih_l0"
/// or "bias_hh"; or that elman.torch gives a part of a layer norm, as "gain_c_l0". The prefix may leave out its last
/// dot.
bool names_a_weight(std::string_view name, std::string_view prefix);

/// What the caller says of the weights. Each is needed where neither the shapes nor the metadata can tell it.
struct StackHints {
  std::optional<Cell> cell;  ///< One that users can name. Without it, four gates in one head are an LSTM's.
  std::optional<Index> heads;
  float cell_clip = 0;
};

/// Only the tensors that are so named need values.
/// Throws an Error that names the first tensor which is missing, misshapen or not finite.
NamedStack find_stack(const TensorFile& file, std::string_view prefix, const StackHints& hints);

}  // namespace elman

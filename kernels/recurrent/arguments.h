#pragma once

// What the recurrent kernels are launched with. Shapes and meanings are those of core/layer.h.

#include <cstddef>
#include <cstdint>
#include <limits>

#include "core/layer.h"
#include "recurrent/persistent_geometry.h"
#include "recurrent/warpgroup_geometry.h"
#include "tensor_map.h"

namespace elman::kernels {

/// Evenly spaced rows: of one step, or of all steps one after another. It is absent if `data` is null.
struct Sequence {
  std::byte* data = nullptr;
  int row_bytes = 0;
};

/// Stands for no step. It is past the end of every row, with room to add one.
inline constexpr int kNoStep = std::numeric_limits<int>::max() - 1;

struct LayerArguments {
  Timeline timeline;
  int hidden = 0;
  const float* bias = nullptr;
  const float* keep = nullptr;
  LayerState state;  ///< Going backward, the state's gradient.
  Sequence input;    ///< U x or x going forward, and dy going backward.
  Sequence y;        ///< Only forward has this.
  /// Forward writes `fed`. If the cell recalls h, backward writes it instead, and takes the first from `first_h`.
  Sequence fed;
  float* first_h = nullptr;
  Sequence saved;             ///< See SavedValues. It is absent in inference.
  Sequence d_preactivations;  ///< Only backward has this.
  /// These have all steps, in a step kernel too. Going backward, `step_states` are their gradients.
  StepStates reset_states, d_reset_states, step_states;
  bool exchanges_states = false;  ///< Any of those is present.
  float cell_clip = 0;
  int group_units = 0, real_units = 0;  ///< A group's, with and without padding.
  float unit_share = 0;                 ///< One over the second.
};

/// A matrix or a vector that may be the caller's own, and so in fp32 or in the storage type. If absent, it reads as
/// zero.
struct Floats {
  std::byte* data = nullptr;
  Index row_stride = 0;  ///< In elements.
  bool in_fp32 = true;
};

/// The vectors that make up the pre-activations' biases: see CellDescription.
struct Biases {
  Floats of_input;   ///< For every gate.
  Floats of_joined;  ///< What W's side adds to that, for the joined gates.
  Floats of_split, unit_parameters;
};

/// Bytes that a forward pass copies for the backward pass, in pieces of 16.
struct CopiedBytes {
  const std::byte* from = nullptr;
  std::byte* to = nullptr;
  int pieces = 0;
};

struct PersistentArguments {
  /// `initial` and `final` replace `layer.state`, and going forward `biases` replaces `layer.bias`.
  LayerArguments layer;
  Floats initial[kMostStates], final[kMostStates];
  Biases biases;
  CopiedBytes copied[2];
  int direction = 1;                        ///< What each iteration adds to the step: 1 or -1.
  int iteration_rows = 0;                   ///< What it adds to a row's position in a Sequence.
  bool writes_tape = false;                 ///< Forward writes the tape, or backward writes `fed`.
  const std::byte* matrix = nullptr;        ///< W going forward, and its transpose going backward.
  const std::byte* input_matrix = nullptr;  ///< U, if the layer's input is x.
  float* partial_sums = nullptr;            ///< Going backward in `block`: a row for each tile's sums of its gradients.
  BlockLayout block;
  int team_blocks = 0, block_bands = 0, tile_rows = 0;
  int team_units = 0;
  int bundle_rows = 1;  ///< So many rows of the launch's blocks have the same bundle. Only in `grid` are there several.
  std::byte* counters = nullptr;  ///< In `grid`, kCounterBytes for each team.
  std::byte* exchange = nullptr;  ///< In `grid`, kGridBuffers operand buffers for each team and copy.
  int copies = 1;                 ///< See PersistentGeometry.
};

/// A launch of a step kernel runs the cell at `step`, and the product's neighbouring step is `other`: forward feeds
/// it, and backward adds up what flows back from it. Either may be kNoStep. Its sequences have only one step: `fed`
/// is at `other`, and the rest at `step`.
struct StepArguments : LayerArguments {
  int step = kNoStep, other = kNoStep;
};

struct PointwiseArguments {
  StepArguments step;
  const float* products = nullptr;  ///< [rows, G H] going forward, and [rows, H] going backward; or null for zeros.
};

/// A stretch of a product's depth: `a` has a row for each of the batch's, and `b` one for each sum.
struct StretchOperands {
  ptx::TensorMap a_boxes, b_boxes;  ///< How the bulk copy engine sees a and b, from sm_90 on.
  const std::byte* a = nullptr;
  const std::byte* b = nullptr;
  Index a_row_bytes = 0, b_row_bytes = 0;
  int depth_bytes = 0;
  int stages = 0;  ///< The stages that each split multiplies. The last may reach past the depth, where all is zero.
};

struct FusedStepArguments {
  StretchOperands first, second;  ///< Going forward, x with U and then the fed state with W. The second may be empty.
  StepArguments step;
  int slots = 0, split_bits = 0;  ///< See StepPass.
  bool prefetches = false;
  int row_blocks = 1, unit_blocks = 1;  ///< The shape of a cluster of the multicast step.
};

/// The maps of `a` have a plane for each step, or two that alternate for a `fed` that is not kept. Going forward the
/// first stretch may be empty, and `layer.input` is then U x.
struct ResidentArguments {
  StretchOperands first, second;
  LayerArguments layer;
  ResidentPass pass;
  bool ascending = true;  ///< The pass takes the steps in their own order.
  bool keeps_fed = false;
  std::byte* counters = nullptr;  ///< kCounterBytes of zeros for each tile of rows.
};

}  // namespace elman::kernels

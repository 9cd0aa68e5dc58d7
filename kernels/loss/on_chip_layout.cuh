#pragma once

// How the on-chip loss divides its work and its shared memory. The host decides, and the kernel reads.

#include "loss/fragments.cuh"
#include "loss/rows.cuh"

namespace elman::kernels {

inline constexpr int kHeadWarps = 8;
inline constexpr int kHeadThreads = kHeadWarps * kWarpLanes;
/// The side of an accumulator tile. An octet is half as many classes.
inline constexpr int kTile = 16;
inline constexpr int kOctet = 8;
/// What a warp has registers for: tiles of the weights' gradient, and octets of 16 rows' logits.
inline constexpr int kGradientTiles = 16;
inline constexpr int kMostOctets = 8;
inline constexpr int kHeadWidthMultiple = 32;

struct HeadLayout {
  int rows = 0;     ///< That a block takes at a time: 16, 32 or 64.
  int classes = 0;  ///< Padded to whole tiles.
  int width = 0;    ///< Padded to kHeadWidthMultiple.
  int groups = 0;   ///< So many warps share the logits of 16 rows,
  int octets = 0;   ///< and each takes so many octets. The last may reach past `classes`.

  // In bytes. The weights, [classes, width], come first.
  int pitch = 0;           ///< Of the weights and the hidden values.
  int gradient_pitch = 0;  ///< Of the logits' gradients.
  int hidden_at = 0;       ///< [2, rows, width]
  int gradients_at = 0;    ///< [rows, classes]
  int bias_at = 0;         ///< [groups, octets, kOctet] floats
  int summaries_at = 0;    ///< [groups, rows] LogitSummary
  int bytes = 0;

  /// The classes and the width must each fit a block's shared memory.
  static HeadLayout of(Index tile_rows, Index real_classes, Index real_width, Index element_bytes) {
    HeadLayout layout{.rows = static_cast<int>(tile_rows),
                      .classes = static_cast<int>(round_up(real_classes, kTile)),
                      .width = static_cast<int>(round_up(real_width, kHeadWidthMultiple))};
    layout.groups = kHeadWarps * kTile / layout.rows;
    layout.octets = ceil_div(layout.classes / kOctet, layout.groups);
    layout.pitch = layout.width * static_cast<int>(element_bytes) + kRowPaddingBytes;
    layout.gradient_pitch = layout.classes * static_cast<int>(element_bytes) + kRowPaddingBytes;
    layout.hidden_at = layout.classes * layout.pitch;
    layout.gradients_at = layout.hidden_at + 2 * layout.rows * layout.pitch;
    layout.bias_at = layout.gradients_at + layout.rows * layout.gradient_pitch;
    layout.summaries_at = layout.bias_at + layout.groups * layout.octets * kOctet * int{sizeof(float)};
    layout.bytes = layout.summaries_at + layout.groups * layout.rows * int{sizeof(LogitSummary)};
    return layout;
  }
};

struct Head {
  LossOp op;
  HeadLayout layout;
  /// Whether every row starts at a multiple of 16 bytes.
  bool hidden_aligned = false, weight_aligned = false, d_hidden_aligned = false;
  SurveyParts surveys;
  LossScaling* scaling = nullptr;
  double* losses = nullptr;  ///< [grid_y]
  Tensor partial_gradients;  ///< [grid_y, op.weight.rows * layout.width + layout.classes]
};

}  // namespace elman::kernels

#pragma once

// Lays out the W of a layer with groups as the persistent kernels read it. Going forward that is [G H, bundle], and
// going backward its transpose within each bundle, [H, G bundle]. Zeros lie between the groups of a bundle.

#include "pieces.cuh"
#include "recurrent/persistent_geometry.h"

namespace elman::kernels {

inline constexpr int kBundleThreads = 128, kBundleSide = kLeastBundleUnits, kBundlePitch = kBundleSide + 1;
inline constexpr int kBundleSharedBytes = kBundleSide * kBundlePitch * 4;

struct BundleArguments {
  Tensor matrix;  ///< W, [G H, a group's units].
  Tensor packed;
  int hidden = 0, bundle_units = 0;
  bool transposes = false;
};

/// Work: a block has one square of the forward form, down along x and across along y.
ELMAN_KERNEL(kBundleThreads, 4) pack_bundles(ELMAN_PARAMETER BundleArguments arguments) {
  const int first_row = ptx::block_x() * kBundleSide, first_column = ptx::block_y() * kBundleSide;
  const int units = static_cast<int>(arguments.matrix.width), bundle = arguments.bundle_units, lane = thread_lane();
  auto* const square = reinterpret_cast<float*>(ptx::shared_memory());
  ELMAN_NO_UNROLL
  for (int line = thread_warp(); line < kBundleSide; line += kBundleThreads / kWarpLanes) {
    const int row = first_row + line, column = first_column + lane - row % bundle / units * units;
    square[line * kBundlePitch + lane] =
        column >= 0 && column < units ? load_element(arguments.matrix, row, column) : 0;
  }
  ptx::sync_block();
  const int gate = first_row / arguments.hidden, unit = first_row % arguments.hidden, in_bundle = unit % bundle;
  ELMAN_NO_UNROLL
  for (int line = thread_warp(); line < kBundleSide; line += kBundleThreads / kWarpLanes) {
    if (arguments.transposes) {
      store_element(arguments.packed, unit - in_bundle + first_column + line, gate * bundle + in_bundle + lane,
                    square[lane * kBundlePitch + line]);
    } else {
      store_element(arguments.packed, first_row + line, first_column + lane, square[line * kBundlePitch + lane]);
    }
  }
}

}  // namespace elman::kernels

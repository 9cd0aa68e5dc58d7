#pragma once

#include "core/arithmetic.h"

namespace elman::cuda {

struct LaunchShape {
  Index blocks_x = 1;
  Index blocks_y = 1;
  int threads = 0;
  Index shared_bytes = 0;
  int cluster_blocks = 0;    ///< Along x. Zero launches no cluster.
  bool cooperative = false;  ///< The launch fails unless all its blocks can be resident at once.
};

}  // namespace elman::cuda

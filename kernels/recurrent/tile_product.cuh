#pragma once

// One block's tile of a product a b', through a cp.async pipeline: on wgmma in the sm_90a build, else on mma.sync.

#include "formats.cuh"
#include "gpu_plan/step_geometry.h"
#include "recurrent/arguments.h"

namespace elman::kernels {

/// For launch bounds, which cannot ask ptx::has_warpgroup_mma. mma.sync needs registers for its fragments too, and the
/// GPUs that use it have shared memory for a block fewer.
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
inline constexpr bool kCompiledForWarpgroups = true;
#else
inline constexpr bool kCompiledForWarpgroups = false;
#endif

template <int kVariant, Cell kCell, Pass kPass>
struct StepShape {
  static constexpr StepTile kTile = step_tile(kVariant, kCell, kPass);
  static constexpr int kRows = kTile.rows, kUnits = kTile.units, kGates = kTile.gates, kStages = kTile.stages;
  static constexpr int kThreads = kTile.threads();
  static constexpr int kBlocksPerSm = kTile.blocks_per_sm - (kCompiledForWarpgroups ? 0 : 1);
  static constexpr int kStageBytes = kTile.stage_bytes();
};

/// A tile's corner, and how much of it lies inside the layer.
struct StepCorner {
  Index first_row = 0;
  int first_unit = 0;
  int rows = 0, units = 0;
};

/// Copies one stage after another. A stage is the tile's rows of a and then of b, gate after gate, 128 bytes each, with
/// piece p of row r at p ^ (r % 8). What lies outside the matrices is zero.
template <class Shape>
class StageLoader {
  static constexpr int kRowsAtOnce = Shape::kThreads / 8;
  static constexpr int kPassesOfA = Shape::kRows / kRowsAtOnce;
  static constexpr int kPassesOfB = Shape::kUnits * Shape::kGates / kRowsAtOnce;
  static_assert(Shape::kGates == 1 || Shape::kUnits == kRowsAtOnce, "a pass is a gate");

 public:
  ELMAN_DEVICE StageLoader(const FusedStepArguments& arguments, const StepCorner& corner)
      : arguments_(arguments), corner_(corner), row_(ptx::thread_index() >> 3), piece_(ptx::thread_index() & 7) {
    start(arguments.first);
  }

  /// Always closes a group of copies, which is empty once the depth is used up.
  ELMAN_DEVICE void load_next(std::byte* stage) {
    if (remaining_bytes_ <= 0 && !on_second_) {
      start(arguments_.second);
      on_second_ = true;
    }
    if (remaining_bytes_ > 0) {
      const bool inside = 16 * piece_ < remaining_bytes_;
      std::byte* to = stage + row_ * kStageDepthBytes + 16 * (piece_ ^ (row_ & 7));
      ELMAN_UNROLL
      for (int pass = 0; pass < kPassesOfA; ++pass, to += kRowsAtOnce * kStageDepthBytes) {
        ptx::copy_async<16>(to, a_ + pass * a_pass_bytes_, inside && row_ + pass * kRowsAtOnce < corner_.rows);
      }
      ELMAN_UNROLL
      for (int pass = 0; pass < kPassesOfB; ++pass, to += kRowsAtOnce * kStageDepthBytes) {
        ptx::copy_async<16>(to, b_ + pass * b_pass_bytes_,
                            inside && (Shape::kGates > 1 || pass * kRowsAtOnce < corner_.units));
      }
      a_ += kStageDepthBytes;
      b_ += kStageDepthBytes;
      remaining_bytes_ -= kStageDepthBytes;
    }
    ptx::commit_copies();
  }

 private:
  ELMAN_DEVICE void start(const Factors& factors) {
    remaining_bytes_ = factors.depth_bytes;
    if (remaining_bytes_ == 0) return;
    a_ = factors.a + (corner_.first_row + row_) * factors.a_row_bytes + 16 * piece_;
    b_ = factors.b + (corner_.first_unit + row_) * factors.b_row_bytes + 16 * piece_;
    a_pass_bytes_ = kRowsAtOnce * factors.a_row_bytes;
    b_pass_bytes_ = (Shape::kGates > 1 ? arguments_.step.layer.hidden : kRowsAtOnce) * factors.b_row_bytes;
  }

  const FusedStepArguments& arguments_;
  const StepCorner corner_;
  const int row_, piece_;
  const std::byte* a_ = nullptr;
  const std::byte* b_ = nullptr;
  Index a_pass_bytes_ = 0, b_pass_bytes_ = 0;
  int remaining_bytes_ = 0;
  bool on_second_ = false;
};

/// The sums, in accumulators of 16 rows by 8 units, gate after gate. With wgmma a warp has 16 rows and every unit;
/// with mma.sync, which must load its own fragments, it has 32 rows and half the units.
template <class Shape, class Format>
class TileProduct {
 public:
  static constexpr int kPerGate = Shape::kUnits / 8;

  ELMAN_DEVICE TileProduct(const FusedStepArguments& arguments, const StepCorner& corner, std::byte* stages)
      : loader_(arguments, corner), stages_(stages), warpgroup_(ptx::shuffle(warp() >> 2, 0)) {
    ELMAN_NO_UNROLL
    for (int stage = 0; stage < Shape::kStages - 1; ++stage) loader_.load_next(stages + stage * Shape::kStageBytes);
  }

  /// Adds the next stretch of depth, which must not be empty. One barrier a stage says both that it has landed and that
  /// the last is free.
  ELMAN_DEVICE void add(const Factors& factors) {
    int done = 0;
    ELMAN_NO_UNROLL
    do {
      const std::byte* stage = stages_ + current_ * Shape::kStageBytes;
      std::byte* spent = stages_ + (current_ == 0 ? Shape::kStages - 1 : current_ - 1) * Shape::kStageBytes;
      ptx::await_copies<Shape::kStages - 2>();
      if (ptx::has_warpgroup_mma()) {
        ptx::fence_for_warpgroup_reads();
        ptx::sync_block();
        start_warpgroup_products(stage);
        loader_.load_next(spent);
        ptx::await_warpgroup_products<0>(sums);
      } else {
        ptx::sync_block();
        loader_.load_next(spent);
        multiply_in_warps(stage);
      }
      current_ = current_ == Shape::kStages - 1 ? 0 : current_ + 1;
      done += kStageDepthBytes;
    } while (done < factors.depth_bytes);
  }

  /// The tile's row and unit of a lane's first value in an accumulator. Its second is the next unit, and the other two
  /// are 8 rows further down.
  static ELMAN_DEVICE int row_of(int accumulator) {
    const int first = ptx::has_warpgroup_mma() ? 16 * warp() : 32 * (warp() >> 1) + 16 * (accumulator % 2);
    return first + (lane() >> 2);
  }
  static ELMAN_DEVICE int unit_of(int accumulator) {
    const int in_gate = accumulator % kPerGate;
    const int first = ptx::has_warpgroup_mma() ? 8 * in_gate : (warp() & 1) * Shape::kUnits / 2 + 8 * (in_gate / 2);
    return first + 2 * (lane() & 3);
  }

  float sums[Shape::kGates * kPerGate][4] = {};

 private:
  static constexpr int kOffsetOfB = Shape::kRows * kStageDepthBytes;

  static ELMAN_DEVICE int warp() { return ptx::thread_index() >> 5; }
  static ELMAN_DEVICE int lane() { return ptx::thread_index() & 31; }

  ELMAN_DEVICE void start_warpgroup_products(const std::byte* stage) {
    const std::byte* a = stage + warpgroup_ * 64 * kStageDepthBytes;
    ptx::begin_warpgroup_products();
    ELMAN_UNROLL
    for (int depth = 0; depth < kStageDepthBytes; depth += 32) {
      ptx::warpgroup_mma<Format::kOperand>(sums, a + depth, stage + kOffsetOfB + depth);
    }
    ptx::commit_warpgroup_products();
  }

  ELMAN_DEVICE void multiply_in_warps(const std::byte* stage) {
    const int swizzle = lane() & 7;
    const std::byte* a_row = stage + (32 * (warp() >> 1) + (lane() & 15)) * kStageDepthBytes;
    const std::byte* b_row = stage + kOffsetOfB + ((warp() & 1) * Shape::kUnits / 2 + swizzle) * kStageDepthBytes;
    ELMAN_UNROLL
    for (int piece = 0; piece < 8; piece += 4) {
      Words<4> a[2][2];
      ELMAN_UNROLL
      for (int i = 0; i < 4; ++i) {
        const int half = i / 2, band = i % 2;
        a[half][band] = ptx::load_matrices(a_row + 16 * band * kStageDepthBytes +
                                           16 * ((piece + 2 * half + (lane() >> 4)) ^ swizzle));
      }
      ELMAN_UNROLL
      for (int first = 0; first < Shape::kGates * kPerGate; first += 2) {
        const int row = first / kPerGate * Shape::kUnits + first % kPerGate / 2 * 8;
        const Words<4> b =
            ptx::load_matrices(b_row + row * kStageDepthBytes + 16 * ((piece + (lane() >> 3)) ^ swizzle));
        ELMAN_UNROLL
        for (int i = 0; i < 4; ++i) {
          const int half = i / 2, band = i % 2;
          ptx::mma<Format::kOperand>(sums[first + band], a[half][band], b.at[2 * half], b.at[2 * half + 1]);
        }
      }
    }
  }

  StageLoader<Shape> loader_;
  std::byte* const stages_;
  const int warpgroup_;  ///< Through a shuffle, so that its descriptors are worked out once for the warp.
  int current_ = 0;
};

}  // namespace elman::kernels

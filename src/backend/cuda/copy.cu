#include <limits>

#include "backend/cuda/launch.h"
#include "backend/cuda/operations.h"
#include "backend/cuda/pieces.h"
#include "copy.cuh"

namespace elman::cuda {
namespace {

bool rearranges(const CopyOp& op) { return op.order || op.step_starts || op.groups.count > 1; }

/// Gathers copies into as few launches as hold them.
class CopyQueue {
 public:
  explicit CopyQueue(CudaStream& stream) : stream_(stream) {}

  void add(const CopyOp& op) {
    if (op.to.size() == 0) return;
    // A view of one row has no stride to be aligned, unless that row may lie elsewhere.
    const auto reach = [&](Tensor view) {
      if (rearranges(op)) view.rows = greater(view.rows, Index{2});
      return view;
    };
    int piece = largest_piece({reach(op.from), reach(op.addend), reach(op.to)});
    if (const int pitches = op.groups.from_pitch | op.groups.to_pitch; pitches % piece != 0)
      piece = pitches % 4 == 0 ? 4 : 1;
    const Tensor walked = op.to.column_range(0, op.groups.count * op.to.width);
    const Index stride = Index{kernels::kCopyThreads} * piece;
    const Index blocks = op.transposes
                             ? ceil_div(op.to.rows, kernels::kSquareSide) * ceil_div(op.to.width, kernels::kSquareSide)
                             : ceil_div(walked.size(), stride * kernels::kCopyPiecesPerThread);
    if (jobs_ == kernels::CopyBatch::kMostJobs || blocks_ + blocks > kMostBlocks) flush();
    blocks_ += blocks;
    rearranges_ |= rearranges(op);
    if (op.transposes) shared_bytes_ = kernels::kSquareBytes;
    batch_.end_blocks[jobs_] = static_cast<int>(blocks_);
    batch_.pieces[jobs_] = piece;
    batch_.jobs[jobs_++] = {op, kernels::Walk(walked, stride)};
  }

  void flush() {
    if (jobs_ > 0)
      launch(rearranges_ ? kernels::rearrange_tensors : kernels::copy_tensors,
             {.blocks_x = blocks_, .threads = kernels::kCopyThreads, .shared_bytes = shared_bytes_}, batch_, stream_);
    jobs_ = 0;
    rearranges_ = false;
    blocks_ = shared_bytes_ = 0;
  }

 private:
  static constexpr Index kMostBlocks = std::numeric_limits<int>::max();
  CudaStream& stream_;
  kernels::CopyBatch batch_;
  int jobs_ = 0;
  bool rearranges_ = false;
  Index blocks_ = 0, shared_bytes_ = 0;
};

/// Whether the copy treats all elements alike, and they follow each other without gaps.
bool is_one_run(const CopyOp& op) {
  const auto dense = [&to = op.to](const Tensor& view) {
    return !view || (view.steps == to.steps && view.rows == to.rows && view.width == to.width &&
                     (view.rows == 1 || view.row_stride == view.width) &&
                     (view.steps == 1 || view.step_stride == view.rows * view.width));
  };
  return !op.transposes && !rearranges(op) && !op.lengths && op.dropout.probability == 0 && dense(op.to) &&
         dense(op.from) && dense(op.addend);
}

CopyOp part_of_run(CopyOp op, Index first, Index count) {
  for (Tensor* view : {&op.from, &op.addend, &op.to}) {
    *view = Tensor::vector(view->data, view->type, view->size()).column_range(first, count);
  }
  return op;
}

}  // namespace

void copy(std::span<const CopyOp> ops, CudaStream& stream) {
  // Shorter runs gain less from wide accesses than they would lose by taking two jobs.
  constexpr Index kLongRun = 4096;
  CopyQueue queue(stream);
  for (CopyOp op : ops) {
    if (!op.from) op.from = {};
    if (const Index size = op.to.size(); size >= kLongRun && is_one_run(op)) {
      // As one row, even an odd width moves in whole pieces.
      queue.add(part_of_run(op, 0, size - size % 8));
      queue.add(part_of_run(op, size - size % 8, size % 8));
    } else {
      queue.add(op);
    }
  }
  queue.flush();
}

}  // namespace elman::cuda

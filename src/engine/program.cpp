#include "engine/program.h"

#include <fmt/core.h>

#include "engine/group_staging.h"

namespace elman {
namespace {

/// A task's share of a sequence as a rearranging copy takes it.
Tensor rearranged_share(const Frame& frame, Tensor sequence) {
  if (frame.ragged.step_starts) sequence.step_stride = 0;
  return frame.share_of(sequence);
}

/// Narrows a frame of the whole run to a site, and says whether the run has anything there.
bool narrow(Frame& frame, Site site) {
  const Partition& partition = frame.layout.partition();
  if (partition.is_compact()) {
    const std::vector<Chunk>& chunks = frame.ragged.chunks;
    if (site.chunk >= std::ssize(chunks)) return false;
    const Chunk& chunk = chunks[site.chunk];
    frame.first_step = chunk.first_step;
    frame.steps = chunk.steps;
    frame.rows = chunk.rows;
    frame.first_position = chunk.first_position;
    frame.is_last_chunk = &chunk == &chunks.back();
    return true;
  }
  frame.first_step = site.chunk * partition.chunk_steps;
  frame.is_last_chunk = frame.first_step + partition.chunk_steps >= frame.steps;
  frame.steps = lesser(partition.chunk_steps, frame.steps - frame.first_step);
  frame.first_row = site.shard * partition.shard_rows;
  frame.rows = lesser(partition.shard_rows, frame.rows - frame.first_row);
  return frame.steps > 0 && frame.rows > 0;
}

}  // namespace

Tensor Frame::operator[](const Handle& handle) const {
  if (handle.width_ == 0) return {};
  const Index skipped = handle.end_to_end_ ? first_position * handle.row_width_ * size_of(handle.type_) : 0;
  void* data =
      static_cast<std::byte*>(handle.region_ == Region::saved ? run.saved : run.workspace) + handle.offset_ + skipped;
  if (!handle.sequence_) return Tensor::vector(data, handle.type_, handle.width_);
  return Tensor::dense(data, handle.type_, steps, rows, handle.row_width_)
      .column_range(handle.first_column_, handle.width_);
}

Tensor Frame::in_place(const Tensor& sequence, Index row_width) const {
  const bool fits = !ragged.rearranges() && sequence.type == storage_type(layout.description().precision) &&
                    sequence.rows == rows && lies_as(sequence, row_width);
  return fits ? Tensor::dense(share_of(sequence).data, sequence.type, steps, rows, row_width) : Tensor{};
}

CopyOp Frame::of_units(const CopyOp& op) const {
  return in_groups(layout.description(), layout.layers().front().shape, op);
}

void Frame::copy_steps(CopyOp op) const {
  op.lengths = lengths();
  op.first_step = first_step;
  op.first_row = first_row;
  op.order = ragged.order;
  if (op.rearranged != CopySide::neither && ragged.step_starts) op.step_starts = ragged.step_starts + first_step;
  copies.push_back(op);
}

void Frame::read_steps(CopyOp op) const {
  op.from = rearranged_share(*this, op.from);
  op.rearranged = CopySide::from;
  copy_steps(op);
}

void Frame::write_steps(CopyOp op) const {
  Frame covered = *this;
  if (layout.partition().is_compact() && !ragged.step_starts) {
    covered.rows = run.x.rows;
    if (is_last_chunk) covered.steps = run.x.steps - first_step;
  }
  op.to = rearranged_share(covered, op.to);
  op.addend = rearranged_share(covered, op.addend);
  op.rearranged = CopySide::to;
  copy_steps(op);
}

void Frame::queue_copies() const {
  if (!copies.empty()) backend.copy(copies, stream);
  copies.clear();
}

void Frame::multiply(GemmOp op) const {
  op.precision = layout.description().precision;
  for (Tensor* matrix : {&op.a, &op.b, &op.c}) *matrix = matrix->flat();
  backend.gemm(op, stream);
}

bool Program::queue(int task, const Call& call, const Layout& layout, Stream& stream) const {
  std::vector<CopyOp> copies;
  const Frame whole{call, layout, stream, copies, 0, call.run.x.steps, 0, call.run.x.rows};
  bool acted = false;
  for (const auto& [site, action] : work[task].parts) {
    Frame frame = whole;
    if (site && !narrow(frame, *site)) continue;
    action(frame);
    acted = true;
  }
  whole.queue_copies();
  return acted;
}

TaskBuilder::TaskBuilder(Program& program, RegionMap& saved, const Partition& partition, Task task,
                         std::optional<Site> site)
    : program_(program), saved_(saved), partition_(partition), task_(std::move(task)), site_(site) {
  if (site_) task_.name += ' ' + name_of(*site_);
}

Access TaskBuilder::access_to(const Slab& slab, int part) {
  const int chunk = site_ && (slab.sequence || slab.slots > 1) ? site_->chunk : 0;
  const char* region = slab.region == Region::saved ? "saved " : "";
  return {program_.graph.buffer(fmt::format("{}{} [{}.{}]", region, slab.name, chunk % slab.slots, part)), chunk};
}

bool TaskBuilder::finds_written(const Slab& slab, int part) {
  const Access access = access_to(slab, part);
  return program_.graph.content_of(access.buffer) == access.content;
}

Handle TaskBuilder::use(const Slab& slab, int part, std::vector<Access>* accesses) {
  if (slab.width == 0) return {};
  for (int each = 0; each < slab.parts; ++each) {
    if (part == kAllParts || part == each) accesses->push_back(access_to(slab, each));
  }
  const bool end_to_end = slab.sequence && partition_.is_compact() && slab.slots == partition_.chunks;
  const int slots = end_to_end ? 1 : slab.slots;
  const Index rows = end_to_end ? partition_.positions : slab.sequence ? partition_.slot_positions() : 1;
  const Index slot_bytes = round_up(rows * slab.width * size_of(slab.type), Arena::kAlignment);
  RegionMap& region = slab.region == Region::saved ? saved_ : program_.workspace;
  const auto [entry, is_new] = region.offsets.try_emplace(slab.name);
  if (is_new) entry->second = region.arena.reserve(slots * slot_bytes);

  const bool whole_rows = part == kAllParts || !slab.sequence;
  Handle handle;
  handle.region_ = slab.region;
  handle.type_ = slab.type;
  handle.sequence_ = slab.sequence;
  handle.offset_ = entry->second + accesses->back().content % slots * slot_bytes;
  handle.end_to_end_ = end_to_end;
  handle.row_width_ = slab.width;
  handle.width_ = whole_rows ? slab.width : slab.width / slab.parts;
  handle.first_column_ = whole_rows ? 0 : part * handle.width_;
  return handle;
}

void TaskBuilder::does(Action action) {
  program_.graph.add(std::move(task_));
  program_.work.push_back({{{site_, std::move(action)}}});
}

void TaskBuilder::copies(Action action) {
  const bool may_merge = partition_.is_whole() && !program_.work.empty() && program_.work.back().only_copies;
  if (may_merge && program_.graph.merge_into_last(task_)) {
    program_.work.back().parts.push_back({site_, std::move(action)});
  } else {
    does(std::move(action));
    program_.work.back().only_copies = true;
  }
}

}  // namespace elman

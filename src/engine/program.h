#pragma once

// One pass of a stack: a task graph, and what each task does. A task reaches the stack's memory only through the
// handles that it got by declaring its reads and writes, so the graph's edges cannot miss a use.

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/arena.h"
#include "engine/layout.h"
#include "engine/ragged.h"
#include "engine/schedule/schedule.h"

namespace elman {

/// A slot of a slab, or one part of it. The default one is absent.
class Handle {
  friend class TaskBuilder;
  friend struct Frame;

  Region region_ = Region::workspace;
  DType type_ = DType::f32;
  bool sequence_ = false;
  bool end_to_end_ = false;  ///< The chunk's place is not in `offset_`, since it depends on the run's earlier chunks.
  Index offset_ = 0, row_width_ = 0, first_column_ = 0, width_ = 0;
};

/// One call of forward or backward.
struct Call {
  Backend& backend;
  const StackRun& run;
  const RaggedBatch& ragged;
  const StackForward* forward = nullptr;
  const StackBackward* backward = nullptr;

  /// Backward has them only if the description says so.
  std::span<const SublayerWeights> weights() const { return forward ? forward->weights : backward->weights; }
  bool weights_unchanged() const { return forward && forward->weights_unchanged; }
};

/// What a task sees as it is queued: the call, and the steps and rows of it that are the task's.
struct Frame : Call {
  const Layout& layout;
  Stream& stream;
  /// Copies that are independent of each other. They are queued together when the task ends.
  std::vector<CopyOp>& copies;
  Index first_step = 0, steps = 0, first_row = 0, rows = 0;
  Index first_position = 0;   ///< See Chunk.
  bool is_last_chunk = true;  ///< Of those that this run has.

  Tensor operator[](const Handle& handle) const;
  /// The task's share of one of the caller's sequences.
  Tensor share_of(const Tensor& sequence) const {
    return sequence.step_range(first_step, steps).row_range(first_row, rows);
  }
  /// That share if it is laid out as a slab of `row_width` is, so that work can use it where it lies; else absent. All
  /// tasks of a shard get the same answer.
  Tensor in_place(const Tensor& sequence, Index row_width) const;
  const std::int32_t* lengths() const { return run.lengths ? run.lengths + first_row : nullptr; }
  /// For a copy that has a column for each unit: see in_groups.
  CopyOp of_units(const CopyOp& op) const;
  /// Adds a copy within the task's steps and rows, with zeros in padding.
  void copy_steps(CopyOp op) const;
  /// As `copy_steps`, where `from` is the whole of one of the caller's sequences.
  void read_steps(CopyOp op) const;
  /// The same for `to`, and for `addend`. Together, a pass's tasks write all the padding that the sequence has.
  void write_steps(CopyOp op) const;
  /// Queues the copies so far, for what must follow them within the task.
  void queue_copies() const;
  void multiply(GemmOp op) const;
};

using Action = std::function<void(const Frame&)>;

/// Where the slabs of a region lie.
struct RegionMap {
  Arena arena;
  std::map<std::string, Index> offsets;
};

struct Program {
  struct Part {
    std::optional<Site> site;  ///< If a run leaves its shard or chunk empty, the part is skipped.
    Action action;
  };
  struct Work {
    std::vector<Part> parts;
    bool only_copies = false;
  };

  TaskGraph graph;
  std::vector<Work> work;  ///< For each task.
  RegionMap workspace;
  Schedule schedule;

  /// Returns false if the run leaves all of the task's parts empty.
  bool queue(int task, const Call& call, const Layout& layout, Stream& stream) const;
};

/// Declares one task, and adds it to the program at `does`.
class TaskBuilder {
 public:
  static constexpr int kAllParts = -1;

  TaskBuilder(Program& program, RegionMap& saved, const Partition& partition, Task task, std::optional<Site> site);

  Handle reads(const Slab& slab, int part = kAllParts) { return use(slab, part, &task_.reads); }
  Handle writes(const Slab& slab, int part = kAllParts) { return use(slab, part, &task_.writes); }
  Handle updates(const Slab& slab, int part = kAllParts) {
    reads(slab, part);
    return writes(slab, part);
  }
  /// Whether an earlier task of this pass has put this task's chunk there.
  bool finds_written(const Slab& slab, int part = 0);
  /// Orders the task after all earlier ones that named the same thing.
  void takes_turn_on(const std::string& name) { task_.writes.push_back({program_.graph.buffer(name)}); }

  void does(Action action);
  /// As `does`, for an action that leaves its work in Frame::copies. Where a run is not cut up, there is no pipeline
  /// for copies to run ahead in, so independent ones that follow each other become one task and one launch. What the
  /// action queues itself runs before the copies of that whole task.
  void copies(Action action);

 private:
  Access access_to(const Slab& slab, int part);
  Handle use(const Slab& slab, int part, std::vector<Access>* accesses);

  Program& program_;
  RegionMap& saved_;
  const Partition& partition_;
  Task task_;
  std::optional<Site> site_;
};

}  // namespace elman

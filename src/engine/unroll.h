#pragma once

// Unrolls the time loop of a stack into tasks, in an order that would be right on a single stream.

#include <functional>
#include <string>

#include "engine/folded_run.h"
#include "engine/program.h"
#include "engine/staging.h"
#include "engine/step_states.h"

namespace elman {

class Unroller {
 public:
  /// Both passes must be unrolled with the same `saved`, forward first.
  Unroller(const Layout& layout, const DeviceInfo& device, RegionMap& saved)
      : layout_(layout), description_(layout.description()), device_(device), saved_(saved) {}

  Program forward() &&;
  Program backward() &&;

 private:
  /// A chunk runs forward for its output or, again in a checkpointed backward pass, only for its tape.
  enum class Purpose : std::uint8_t { output, tape };

  /// The handles behind LayerWeights and `keep`.
  struct SublayerHandles {
    Handle weights, packed, keep, scratch;
  };
  struct FoldHandles {
    Handle workspace, saved;
  };
  struct TapeHandles {
    Handle y, fed, unprojected, saved, first_h;
  };

  TaskBuilder copy_task(std::string name, std::optional<Site> site, Index width);
  /// A copy from or to one of the caller's sequences, which a run of one shard can usually do without.
  TaskBuilder staging_task(std::string name, Site site, Index width);
  TaskBuilder product_task(std::string name, Site site, Index width, Index depth);
  TaskBuilder recurrence_task(std::string name, Site site);

  /// Every sublayer, for the first `shards` shards.
  std::vector<Site> sublayers(int shards) const;
  /// Visits the chunks in the order of a pass, with the layers that can work on each: those between two turns, as a
  /// wavefront. The visitor gets the lowest of them and their number.
  void sweep(Pass pass, const std::function<void(Site, int)>& visit) const;

  void draw_keep_factors();
  /// Adds the copies that stage what the pass needs of a sublayer's weights.
  static void stage_weights(const Frame& frame, Site site, const Handle& weights);
  void pack_weights(Pass pass);
  /// These copy between the caller's tensors and the shards' states, or their gradients.
  void import_states(Pass pass);
  void export_states(Pass pass);
  SublayerHandles use_sublayer(TaskBuilder& task, Site site, Pass pass) const;

  void begin_forward();
  void advance(Site site, Purpose purpose);
  void import_input(Site site);
  void import_gates(Site site);
  void multiply_input(Site site);
  void recur_forward(Site site, Purpose purpose);
  void copy_upward(Site site);
  void export_output(Site site);

  /// For a recurrence's task: the caller's states to reset to, or with `gradient` room for their gradients.
  StagedStepStates stage_reset_states(TaskBuilder& task, Site site, bool gradient = false) const;
  StagedStepStates stage_step_states(TaskBuilder& task, Site site) const;

  void stage_weights_again();
  void retreat(Site site);
  void import_output_gradient(Site site);
  void drop_output_gradient(Site site);
  void recur_backward(Site site);
  void export_gate_gradients(Site site);
  void undo_input_norm(Site site);
  /// Where the gradient of U x starts each row.
  Slab d_input_term(Site site) const;
  void propagate_downward(Site site);
  void propagate_to_x(Site site);
  void gather_joint_inputs(Site site);
  void sum_joint_gradients(Site site);
  void sum_weight_gradients(Site site);
  void sum_bias_gradients(Site site);
  void export_weight_gradients(int layer);

  /// Where the caller wants a sublayer's weights' gradients. Those that it does not want are absent.
  static SublayerWeights wanted_gradients(const Frame& frame, Site site);
  /// Whether any gradient that the caller wants depends on going backward through this layer.
  static bool needs_backward(const Frame& frame, int layer);
  /// Whether the forward recurrence reads the caller's initial states and writes its final ones, with no copy.
  static bool states_in_place(const Frame& frame, Site site);
  /// Whether the forward recurrence reads a sublayer's weights and biases where the caller has them. If they are
  /// to be saved, it then copies them itself.
  static bool weights_in_place(const Frame& frame, Site site);
  /// The caller's x if the first layer can read it in place, else absent.
  static Tensor x_in_place(const Frame& frame);
  /// A direction's columns of the caller's gate inputs or their gradient.
  static Tensor gates_of(const Frame& frame, Site site, const Tensor& sequence);
  /// Those of x, if the recurrence can read them in place; else absent.
  static Tensor gates_in_place(const Frame& frame, Site site);
  /// The norm of U x, with all but its outputs.
  static NormOp input_norm(const Frame& frame, Site site, const Handle& weights, const Handle& product);
  static Tensor input_of(const Frame& frame, Site site, const Handle& input);
  /// A direction's columns of the caller's y or dy, if the top layer can use them in place; else absent.
  static Tensor output_in_place(const Frame& frame, Site site, const Tensor& sequence);
  static Tensor y_in_place(const Frame& frame, Site site);
  static Timeline timeline_of(const Frame& frame, Site site);
  static StagedWeights staged_weights_of(const Frame& frame, Site site, const Handle& weights);
  static LayerWeights weights_of(const Frame& frame, Site site, const SublayerHandles& handles);
  static const float* keep_of(const Frame& frame, const SublayerHandles& handles);
  static LayerState state_of(const Frame& frame, const Handle& state);
  static LayerTape tape_of(const Frame& frame, const TapeHandles& handles);
  /// Nothing, unless the layer runs in parallel time.
  static std::optional<FoldedRun> folded_run_of(const Frame& frame, Site site, const FoldHandles& handles);
  static Dropout output_dropout(const Frame& frame, Site site, const Handle& random);

  const Layout& layout_;
  const StackDescription& description_;
  const DeviceInfo& device_;
  RegionMap& saved_;
  Program program_;
};

}  // namespace elman

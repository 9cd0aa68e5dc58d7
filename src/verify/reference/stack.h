#pragma once

// The recurrent stack and back-propagation through time in float64, one sequence at a time.
//
// T steps, B rows, L layers, D directions, G gates; widths I, H and, for the outputs, R.

#include <cstdint>
#include <memory>
#include <vector>

#include "verify/reference/step.h"

namespace elman::reference {

/// h is [L D, B, R], and the cell's other states are [L D, B, H]. An absent input counts as zero.
using State = std::array<Array, std::tuple_size_v<UnitState>>;

/// The weights' shapes give the widths and the number of layers.
struct StackInput {
  Cell cell = Cell::tanh;
  int directions = 1;
  std::vector<SublayerWeights> weights;  ///< At layer * D + direction.
  Array x;                               ///< [T, B, I]. Padding is never read.
  State initial;
  std::vector<std::int32_t> lengths;  ///< [B], or empty for T.
  /// [T, B], or empty. Where not zero a segment starts, and no state crosses into or out of it in either direction.
  /// A mark at step 0 also replaces the forward direction's initial state.
  std::vector<std::uint8_t> resets;
  /// [T, L D B, width]: the state with which a direction enters a segment at that step.
  State reset_states;
  std::vector<bool> reversed;  ///< [L], or empty: the layers whose one direction runs from the last step to the first.
  /// Dropout's factors on the outputs of each layer but the last, [T, B, D R]; or empty.
  std::vector<Array> output_masks;
  Array recurrent_masks;  ///< [L D, B, R], optional: factors on the state where it meets W.
  /// So many recurrences side by side, each with an equal run of every weight's rows and of the states' columns.
  Index groups = 1;
  double cell_clip = 0;  ///< Zero is no limit.
};

struct StackGradients {
  Array x;  ///< Zero in padding.
  State initial, reset_states;
  std::vector<SublayerWeights> weights;
};

/// Making one runs the forward pass.
class Stack {
 public:
  explicit Stack(StackInput input);

  /// [T, B, D R], zero in padding.
  const Array& y() const { return outputs_.back(); }
  /// The same for each layer, before dropout.
  const std::vector<Array>& outputs() const { return outputs_; }
  const State& final() const { return final_; }
  /// The states other than h after every step: [T, L D B, H], zero in padding.
  const State& step_states() const { return step_states_; }

  /// Absent gradients count as zero. ReLU units near zero flip under rounding, so `outputs_under_test`, if given, takes
  /// the place of outputs() in deciding which of them were on. Likewise `c_under_test` stands for every step's c, in
  /// deciding where that was clipped.
  StackGradients backward(const Array& d_y, const State& d_final, const std::vector<Array>& outputs_under_test = {},
                          const State& d_step_states = {}, const Array& c_under_test = {}) const;

 private:
  /// One group of one direction of one layer, on one row.
  struct Track {
    Index layer = 0, direction = 0, row = 0, group = 0;
    Index sublayer = 0;      ///< layer * D + direction
    Index stepwise_row = 0;  ///< sublayer * B + row
  };

  /// What one step of a track saw.
  struct Step {
    Index time = 0;
    bool starts_segment = false;
    std::shared_ptr<const GroupStep> taken;
  };

  /// Calls `visit(track)` for each of a layer's.
  template <class Visit>
  void each_track(Index layer, const Visit& visit) const;
  /// The track's own part of a row that has all the groups.
  template <class Values>
  Values of_group(const Track& track, Values values) const;
  /// Its part of a row of the layer's outputs, and of its input, or of their gradients.
  template <class Values>
  Values of_output(const Track& track, Values values) const;
  template <class Values>
  Values of_input(const Track& track, Values values) const;
  States states_of(const Track& track, State& state) const;
  void add_step(const Track& track, const State& stepwise, Index time, const States& states) const;
  Vector dropped(const Track& track, Vector h) const;
  std::vector<Step> plan_steps(const Track& track) const;
  Vector layer_input(const Track& track, Index time) const;
  void forward_track(const Track& track);
  struct Backward;
  void backward_track(const Track& track, Backward& pass) const;

  StackInput input_;
  const Equations* equations_;
  Index layers_, width_, hidden_;
  std::vector<SublayerWeights> group_weights_;  ///< At sublayer * N + group.
  std::vector<Array> outputs_;
  State final_, step_states_;
  std::vector<std::vector<Step>> steps_;  ///< At stepwise_row * N + group, in the order in which they ran.
};

}  // namespace elman::reference

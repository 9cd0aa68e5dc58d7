#pragma once

// One direction of one recurrent layer, over a range of steps and rows: the only sequential operation of a backend.
//
// The stack stages all that the plan does not take from the caller as it is, so a backend sees one layout. H, R and I
// below are the hidden, output and input widths, padded to the device's `width_multiple`; R is H unless an LSTM
// projects. A padded unit runs like any other, and has no effect because its columns of the weights are zero. G is the
// number of the cell's gates, and A that of its pre-activations (see core/cell.h). Both lie side by side in a row, H
// columns each. Rows start on multiples of 32 bytes, and a tensor's steps follow each other without a gap. Tensors have
// the precision's storage type unless they are said to be fp32.
//
// With groups, each gate's H units are the groups' side by side, and a unit's row of W has only its own group's
// columns. A group is padded to the device's multiple or, if that is less and the cell does not normalise, to a power
// of two. Whole groups then pad H.

#include <any>
#include <array>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "core/cell.h"
#include "core/tensor.h"

namespace elman {

struct LayerShape {
  Cell cell = Cell::tanh;
  Precision precision = Precision::fp32;
  Index input = 0, hidden = 0, output = 0;      ///< I, H and R.
  Index input_padding = 0, output_padding = 0;  ///< So many of the last columns of I and of R are padding.
  bool projected = false;
  Index rows = 0;   ///< The most rows that one operation has.
  Index steps = 0;  ///< The most steps that one operation has.
  bool training = true;
  Kernel kernel = Kernel::automatic;
  int variant = -1;                     ///< Forces one of the kernel's two tile sizes, 0 or 1.
  std::optional<bool> fuses_input;      ///< Forces whether a persistent kernel multiplies by U itself.
  std::optional<bool> joins_gradients;  ///< Forces LayerPlan::joins_gradients.
  int side_by_side = 1;  ///< How many such recurrences could run at once, and so should share the device.
  /// If set, the most scratch to take beyond the least, which does not depend on the number of a CPU's threads.
  std::optional<Index> spare_scratch_bytes;
  bool offers_callers_matrices = false;  ///< The plan may set `reads_callers_matrices`.
  Index groups = 1;          ///< Those that pad H included. If there are several, R has no padding to leave out.
  Index group_padding = 0;   ///< So many of the last units of each group are padding.
  bool takes_gates = false;  ///< It has no U, and I is zero: the caller gives U x.
  float cell_clip = std::numeric_limits<float>::infinity();

  Index usual_rows = 0;  ///< If not zero, the batch is ragged, and its steps have so many rows on average.

  Index group_units() const { return hidden / groups; }
  /// The width of W.
  Index depth() const { return output / groups; }
  /// If not, the plan must not set `fuses_input`.
  bool may_fuse_input() const { return !takes_gates && !description_of(cell).normalises; }
  /// If not, it must not set `joins_gradients` or `reads_callers_matrices`.
  bool has_plain_products() const { return may_fuse_input() && groups == 1 && !projected; }
};

/// How a backend will run a layer. Plain data: making one needs no device.
struct LayerPlan {
  LayerShape shape;
  Kernel kernel = Kernel::automatic;  ///< What was chosen; `automatic` on the CPU.
  std::string summary;
  std::vector<std::string> reasons;  ///< A line for each candidate: its estimated cost, or why it cannot run.

  bool fuses_input = false;      ///< Forward takes x and multiplies by U itself.
  bool backward_reads_y = true;  ///< If not, the tape that backward gets has no y, so forward may write it anywhere.
  bool packs_forward = true;     ///< If not, only backward needs packed weights.
  bool recalls_fed = false;      ///< The tape has `first_h` and no `fed`, which backward makes again.
  /// One product of [x, fed, 1] gives the gradients of U, W and the biases, and so reads d_preactivations only once.
  bool joins_gradients = false;
  Index partial_sum_rows = 0;          ///< If not zero, backward can give `partial_sums`, of so many rows.
  bool sums_norm_gradients = false;    ///< Backward must be given `norm_sums`.
  bool takes_callers_tensors = false;  ///< Forward can take `callers_states` and `biases`.
  /// Both passes get the caller's own U and W: in fp32, without padding, and aligned to no more than an element.
  bool reads_callers_matrices = false;
  Index most_copied_bytes = 0;  ///< Up to so many of U and W, forward copies more cheaply than a launch.
  Index packed_bytes = 0;       ///< The backend's own copy of the weights, for one pass.
  Index saved_row_bytes = 0;    ///< What forward keeps for backward, per step and row. A multiple of 32.
  Index scratch_bytes = 0;      ///< Private to one operation while it runs.

  int multiprocessors = 0;        ///< The SMs or threads that one operation holds.
  bool cooperative = false;       ///< Its blocks wait for each other, so all must be resident together.
  double start_microseconds = 0;  ///< An estimate for loading the weights.
  double step_microseconds = 1;   ///< An estimate for one forward step, to order tasks by.
  std::any geometry;              ///< How the backend divides the work, in a type of its own.
};

struct LayerWeights {
  Tensor input;                 ///< U, [G H, I].
  Tensor recurrent;             ///< W, [G H, R / groups].
  Tensor projection;            ///< P, [R, H], if the layer projects.
  const float* bias = nullptr;  ///< [A H]: each pre-activation's biases summed, or its unit parameter.
  void* packed = nullptr;       ///< Filled through Backend::pack_layer for the pass at hand.
};

/// Which steps and rows an operation covers, and which of them count.
struct Timeline {
  Index first_step = 0;  ///< Step 0 of the operation's tensors is this step of the sequence.
  Index steps = 0;
  Index rows = 0;
  Index sequence_steps = 0;               ///< T.
  bool reverse = false;                   ///< The state flows from later steps to earlier ones.
  const std::int32_t* lengths = nullptr;  ///< [rows], or null for T.
  const std::uint8_t* resets = nullptr;   ///< [T, rows] at `reset_stride`, or null. Not zero: a new segment starts.
  Index reset_stride = 0;
  /// Optional: if the device finds a zero here, the operation does nothing. Of a GPU's kernels, only the persistent
  /// ones that are no candidates take it.
  const std::int32_t* wanted = nullptr;

  ELMAN_HOST_DEVICE bool is_skipped() const { return wanted && *wanted == 0; }

  /// Steps from here on are padding: the state passes through them unchanged.
  ELMAN_HOST_DEVICE Index length(Index row) const {
    return lengths ? greater(lesser(Index{lengths[row]}, sequence_steps), Index{0}) : sequence_steps;
  }

  /// Whether the state is zeroed on entering `step` of the sequence, which must be within the row's length. Both
  /// directions are cut at the same place: between a marked step and the one before it.
  ELMAN_HOST_DEVICE bool resets_before(Index step, Index row, Index row_length) const {
    if (!resets) return false;
    const Index marked = reverse ? step + 1 : step;
    return marked < row_length && resets[marked * reset_stride + row] != 0;
  }
};

/// The cell's states, or their gradients, in fp32. An operation reads them on entry and leaves them ready for the next
/// chunk. h is [rows, R], and the others are [rows, H]. Those that the cell does not have are null.
struct LayerState {
  float* of[kMostStates] = {};
};

/// A value of each of the cell's states, or of its gradient, for every step: [steps, rows, width] in fp32, dense, with
/// the widths of LayerState. Any may be null.
using StepStates = LayerState;

/// What forward writes and backward reads, all [steps, rows, ...]. In inference there is only `y`.
struct LayerTape {
  Tensor y;  ///< [.., R]: the outputs, zero in padding. Its rows may be wider than R; the others are dense.
  /// [.., R]: what each step multiplied W by: the state on entry after any reset, times `keep`; zero in padding.
  Tensor fed;
  Tensor unprojected;        ///< [.., H]: what each step multiplied P by, zero in padding; if the layer projects.
  void* saved = nullptr;     ///< saved_row_bytes for each step and row, in the backend's own format.
  float* first_h = nullptr;  ///< [rows, R]: h as the operation found it, if the plan recalls `fed`.
};

/// The caller's own states, [rows, width]. An absent initial one is zero, and an absent final one is not written. A
/// final one may be the same view as its initial one.
struct CallersStates {
  std::array<Tensor, kMostStates> initial, final;
};

/// The caller's own vectors, any of which may be absent.
struct LayerBiases {
  Tensor input, recurrent, unit_parameters;
};

struct LayerForwardOp {
  Timeline timeline;
  LayerWeights weights;
  /// [rows, R], or null: the factors of recurrent dropout, which apply only in the product with W.
  const float* keep = nullptr;
  Tensor input;  ///< U x without bias, [.., G H], normalised if the cell says so; or x, [.., I], if the plan fuses the
                 ///< input.
  LayerState state;
  LayerTape tape;
  void* scratch = nullptr;
  StepStates reset_states;  ///< What a row enters a step with where Timeline::resets_before holds. Null is zero.
  StepStates step_states;   ///< Gets each step's new states other than h. Padding is left as it is.

  // If the plan allows, these spare the launches that would stage them. Their tensors are in fp32 or the storage type,
  // need no padding, and have rows that start on a pair of elements.
  std::optional<CallersStates> callers_states;  ///< Instead of `state`.
  std::optional<LayerBiases> biases;            ///< Instead of `weights.bias`.
  LayerWeights weight_copies;                   ///< If present, its `input` and `recurrent` get copies of U and W.
};

/// Leaves the tape as it found it. The stack turns `d_preactivations` into the weights' and the input's gradients.
struct LayerBackwardOp {
  Timeline timeline;
  LayerWeights weights;
  const float* keep = nullptr;
  LayerTape tape;
  Tensor d_y;  ///< [.., R], with the same strides as `tape.y`. Padding is ignored.
  LayerState d_state;
  /// Dense, with H columns for each of CellDescription::gradients, and zero in padding. Those of the gains of U x may
  /// get anything.
  Tensor d_preactivations;
  Tensor d_projected;  ///< [.., R], dense: the whole gradient of each output, zero in padding; if the layer projects.
  /// If the plan recalls it, and this is present, it gets what the tape would have had. Its rows may be strided.
  Tensor fed;
  void* scratch = nullptr;
  StepStates reset_states;    ///< As forward had them.
  StepStates d_reset_states;  ///< Gets their gradients where they were used. The rest is left as it is.
  StepStates d_step_states;   ///< The gradients of forward's `step_states`. Padding is ignored.
  /// Optional, if the plan has rows for it: a dense fp32 matrix that gets the same column sums as `d_preactivations`.
  float* partial_sums = nullptr;
  /// If the plan says so: [the plan's rows, H for each of CellDescription::norm_parameters] in fp32, to which every
  /// step adds their gradients. Their columns of `d_preactivations` may then get anything. A sequence of more than
  /// kNormSumSteps needs a second such matrix after it, into which the first is emptied that often, to keep its digits.
  float* norm_sums = nullptr;
  static constexpr Index kNormSumSteps = 128;
};

}  // namespace elman

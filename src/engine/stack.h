#pragma once

// The recurrent stack: planned once for a description and a device, then run on the caller's memory and stream.

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "core/backend.h"
#include "core/time_record.h"

namespace elman {

struct StackDescription {
  Cell cell = Cell::tanh;
  Precision precision = Precision::fp32;
  Index input = 0;       ///< I
  Index hidden = 0;      ///< H
  Index projection = 0;  ///< The output width if the layers project, else zero.
  int layers = 1;        ///< L
  bool bidirectional = false;
  bool bias = true;
  float dropout = 0;            ///< On the outputs of every layer but the last.
  float recurrent_dropout = 0;  ///< On the state where it meets W: one mask per layer, direction and sequence.
  Index max_steps = 0;
  Index max_batch = 0;
  bool training = true;  ///< Forward saves what backward needs. Whether dropout acts is up to each run.
  /// For each layer of a stack with one direction, whether that runs from each row's last step to its first; or empty.
  std::vector<bool> reversed;
  bool takes_reset_states = false;  ///< A run may have `reset_states`.
  bool gives_step_states = false;   ///< A run may ask for `step_states`.
  /// Backward is given the weights again, so the saved state holds none.
  bool backward_takes_weights = false;
  /// Every weight and gradient of one is fp32, in rows that do not overlap. A CPU's plan for few rows then reads and
  /// writes them in place, whatever their widths, and has no room for copies.
  bool fp32_weights = false;
  /// If not zero, every run has `host_lengths`, which add up to at most this. Where it pays, memory and products then
  /// follow the real steps, and not the padded batch.
  Index max_real_steps = 0;
  /// N, which divides H. A unit's row of W reaches only the H / N units of its own group. The rows of the weights, and
  /// the values of the biases and unit parameters, go by group and then by gate.
  Index groups = 1;
  /// The first layer has no weight_ih and no bias_ih. x is U x + b, with G H columns for each direction.
  bool gate_inputs = false;
  float cell_clip = 0;  ///< For a cell that clips; zero is no limit.

  Index group_units() const { return hidden / groups; }
  bool takes_gates(int layer) const { return gate_inputs && layer == 0; }

  bool saves_weights() const { return training && !backward_takes_weights; }
  int directions() const { return bidirectional ? 2 : 1; }               ///< D
  Index output() const { return projection > 0 ? projection : hidden; }  ///< R
  /// A sublayer is one direction of one layer. Each has weights and states of its own, in the order of this index.
  int sublayer_index(int layer, int direction) const { return layer * directions() + direction; }
  bool is_reverse(int layer, int direction) const { return reversed.empty() ? direction == 1 : reversed[layer]; }
  /// Whether a layer needs all the outputs of the one below before it can start, since they do not run the same way.
  bool turns_before(int layer) const {
    return layer > 0 && layer < layers && (bidirectional || is_reverse(layer, 0) != is_reverse(layer - 1, 0));
  }
  int sublayers() const { return layers * directions(); }
  Index layer_input(int layer) const { return layer == 0 ? input : directions() * output(); }
  /// The width of one of the cell's states, or zero if it has fewer.
  Index state_width(int which) const {
    return which >= description_of(cell).state_count() ? 0 : which == kH ? output() : hidden;
  }
};

/// How the work is cut up and placed. Zero leaves a number to the plan.
///
/// Results have the same bits for the same kernels, shards and chunks, on any number of streams, checkpointed or not.
struct StackOptions {
  Kernel kernel = Kernel::automatic;
  /// Stands in for the planner's estimates on a GPU, if no kernel is forced.
  Kernel (*choose_kernel)(Backend&, const StackDescription&, const StackOptions&) = nullptr;
  /// See LayerShape. These let a check reach every instance of a kernel, and both ways to the weights' gradients.
  int variant = -1;
  std::optional<bool> fuses_input, joins_gradients;
  int shards = 0;
  Index chunk_steps = 0;
  int streams = 0;  ///< The most streams to use, the caller's included.
  /// Save only the states at chunk borders, and run each chunk forward again during the backward pass.
  bool checkpointed = false;
  /// The most that workspace and saved state may take together. The plan checkpoints if it must, and throws an
  /// `out_of_memory` Error that gives its least need if even that is too much.
  Index memory_budget = 0;
  std::optional<bool> compact;  ///< Forces whether a stack with `max_real_steps` leaves finished rows out.
  /// Where it pays, run a long sequence as chunks side by side. See docs/parallel-time.md.
  bool parallel_time = false;
  /// If not zero, these force that, with legs of so many steps and chunks of about so many legs.
  Index leg_steps = 0, chunk_legs = 1;
};

/// The parameters of one sublayer, or their gradients, in PyTorch's shapes and any floating type.
struct SublayerWeights {
  Tensor weight_ih;  ///< [G H, the layer's input width]
  Tensor weight_hh;  ///< [G H, R / N]
  Tensor bias_ih;    ///< [G H], if the stack has biases.
  Tensor bias_hh;
  Tensor weight_hr;        ///< [R, H], if it projects.
  Tensor unit_parameters;  ///< [K H], if each of the cell's units has K of them.

  bool operator==(const SublayerWeights&) const = default;
};

/// One member of SublayerWeights, and the shape that it has in some layer.
struct WeightShape {
  std::string_view name;
  Tensor SublayerWeights::* member;
  Index rows, width;  ///< One of them is zero if the layer has no such weight.
  bool is_matrix;

  bool exists() const { return rows * width > 0; }
};

/// Every member, in the order in which PyTorch and elman.h list them.
std::array<WeightShape, 6> weight_shapes(const StackDescription& description, int layer);

/// The cell's states in all sublayers, or their gradients: h is [L D, B, R], and any others, such as the LSTM's c, are
/// [L D, B, H]. An absent input counts as zero; an absent output is not written.
///
/// States that have a value at every step are [T, L D B, width] instead, with each sublayer's B rows together.
using StackState = std::array<Tensor, kMostStates>;

/// What forward and backward both take. Give backward the same values, with the same content.
///
/// Tensors may have any floating type and any step and row strides, so batch-major data is only another view. Dense
/// tensors of the storage type, at widths that need no padding, are used in place, so no output may overlap an input.
struct StackRun {
  Tensor x;                               ///< [T, B, I]. It gives T and B, which may be zero. Padding is never used.
  const std::int32_t* lengths = nullptr;  ///< [B] in device memory, in any order, or null for T.
  const std::int64_t* wide_lengths = nullptr;  ///< Instead of `lengths`.
  const std::uint8_t* resets = nullptr;        ///< [T, B], or null. Where not zero, a new segment starts.
  /// For every step: the state with which a direction enters a segment there. Other steps' values are never used.
  StackState reset_states;
  /// Dropout acts if this is given. Forward advances it, and saves what it drew for backward.
  RandomState* random = nullptr;
  std::uint32_t* status = nullptr;  ///< Optional; gets kBadLength.
  void* workspace = nullptr;        ///< workspace_bytes(), aligned to 256; free for other uses between calls.
  void* saved = nullptr;            ///< saved_bytes(), aligned to 256; backward only reads what forward left there.
  /// [B] in host memory, instead of `lengths`, if the description has `max_real_steps`. Not with resets.
  const std::int32_t* host_lengths = nullptr;
  /// x, y and their gradients hold no padding: the real rows of each step follow those of the step before, so their
  /// step strides are ignored. It needs `host_lengths` that do not rise.
  bool packed = false;
  /// For parallel time: [L D, 2] in device memory, for each sublayer's forward and backward pass; or null.
  TimeRecord* time_records = nullptr;
};

struct StackForward {
  std::span<const SublayerWeights> weights;  ///< One for each sublayer.
  StackState initial;
  Tensor y;          ///< [T, B, D R], zero in padding; optional.
  StackState final;  ///< At each row's own length. May be the same views as `initial`.
  /// The last forward call had these weights, workspace and saved state, and none has been written since. Skips
  /// staging the weights, which otherwise costs more than a single step does. It is ignored if there has been no such
  /// call, or if that had other memory.
  bool weights_unchanged = false;
  /// As `y`, for each layer but the last, before dropout; or empty. Backward takes no gradient for them.
  std::span<const Tensor> inner_y;
  StackState step_states;  ///< For every step: its new states other than h, and zero in padding.
};

/// Every output is overwritten.
struct StackBackward {
  Tensor d_y;  ///< [T, B, D R]; absent counts as zero. Padding is never used.
  StackState d_final;
  Tensor d_x;  ///< [T, B, I], zero in padding; optional.
  StackState d_initial;
  std::span<const SublayerWeights> d_weights;  ///< As `weights`, with those absent that are not wanted; or empty.
  /// Optional. Is called once for each layer, with a stream whose work so far completes that layer's `d_weights`, and
  /// comes after every recurrence of that layer and of those above it.
  std::function<void(int layer, Stream&)> on_weight_gradients;
  StackState d_step_states;                  ///< An input. Padding is never used.
  StackState d_reset_states;                 ///< Zero at the steps whose values were not used.
  std::span<const SublayerWeights> weights;  ///< As forward had them, if the description says so. Otherwise ignored.
};

/// The `site` of the stack's masks. Their step, row and column are those of the sequence, the batch and the unit
/// within its group; recurrent dropout's step is zero. Other users of the same RandomState draw their own offset.
constexpr std::uint32_t output_dropout_site(int layer, int direction) { return 4 * layer + direction; }
constexpr std::uint32_t recurrent_dropout_site(int layer, int direction) { return 4 * layer + 2 + direction; }

/// For a caller that has the lengths on the host: throws an Error that names the first impossible one.
void check_host_lengths(std::span<const std::int32_t> lengths, Index steps, Index rows);

/// Lets `options.choose_kernel` force a kernel, as a Stack does.
StackOptions with_chosen_kernel(Backend& backend, const StackDescription& description, StackOptions options);

class StackPlan;
class Executor;

/// Serves one run at a time. A run forks from the caller's stream and joins it again, allocates no device memory,
/// never waits, and can be captured. Arguments are checked before anything is queued.
class Stack {
 public:
  /// Stacks that are given one `executor` share its side streams, and together serve one run at a time.
  Stack(Backend& backend, const StackDescription& description, const StackOptions& options = {},
        std::shared_ptr<Executor> executor = nullptr);
  Stack(const Stack&) = delete;
  Stack& operator=(const Stack&) = delete;
  ~Stack();

  Index workspace_bytes() const;
  /// Zero unless the description says `training`.
  Index saved_bytes() const;
  const StackDescription& description() const;
  /// What each layer runs on.
  const std::vector<LayerPlan>& layers() const;
  /// Whether any of them runs in parallel time.
  bool folds() const;
  const StackPlan& plan() const { return *plan_; }

  void forward(const StackRun& run, const StackForward& arguments, Stream& stream);
  void backward(const StackRun& run, const StackBackward& arguments, Stream& stream);

 private:
  Backend& backend_;
  std::unique_ptr<StackPlan> plan_;
  std::shared_ptr<Executor> executor_;
  /// The workspace and saved state in which the last forward call left the weights.
  std::optional<std::pair<void*, void*>> staged_in_;
  /// The views that it was given. They decide which weights were staged, and which were read in place.
  std::vector<SublayerWeights> staged_from_;
};

}  // namespace elman

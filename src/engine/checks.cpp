#include "engine/checks.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdint>
#include <numeric>

#include "base/fail.h"

namespace elman {
namespace {

// Far above any real network, and low enough that no size can overflow.
constexpr Index kWidestLayer = Index{1} << 20, kMostLayers = 4096, kMostStreams = 64, kMostGroups = Index{1} << 15;
constexpr Index kLongestSide = (Index{1} << 31) - 1, kMostPositions = Index{1} << 36;

std::string_view dot_before(std::string_view member) { return member.empty() ? "" : "."; }

class CallChecker {
 public:
  CallChecker(const StackPlan& plan, const Call& call)
      : plan_(plan), description_(plan.layout().description()), backend_(call.backend), run_(call.run) {}

  void check_run() const {
    const Tensor& x = run_.x;
    require(x.steps >= 0 && x.steps <= description_.max_steps, "x has {} steps, and the plan is for at most {}",
            x.steps, description_.max_steps);
    require(x.rows >= 0 && x.rows <= description_.max_batch, "x has a batch of {}, and the plan is for at most {}",
            x.rows, description_.max_batch);
    require(x.width == description_.input, "x has width {}, and the stack's input width is {}", x.width,
            description_.input);
    require(x || x.size() == 0, "x is a null pointer");
    check_pointer("x", x.data);
    check_pointer("lengths", run_.lengths);
    check_pointer("wide_lengths", run_.wide_lengths);
    require(!run_.lengths || !run_.wide_lengths, "both lengths and wide_lengths were given; give one of them");
    check_ragged();
    check_pointer("resets", run_.resets);
    check_step_states("reset_states", run_.reset_states, Stepwise::reset);
    check_pointer("random", run_.random);
    check_pointer("status", run_.status);
    check_pointer("time_records", run_.time_records);
    check_memory("workspace", run_.workspace, plan_.workspace_bytes());
    check_memory("saved", run_.saved, plan_.saved_bytes());
  }

  void check_forward(const StackForward& arguments) const {
    check_weights("weights", arguments.weights, true);
    check_step_states("step_states", arguments.step_states, Stepwise::left);
    check_state("initial", arguments.initial);
    check_state("final", arguments.final);
    check_output_sequence("y", arguments.y);
    require(arguments.inner_y.empty() || std::ssize(arguments.inner_y) == description_.layers - 1,
            "inner_y has {} entries, and must have {}: one for each layer but the last", arguments.inner_y.size(),
            description_.layers - 1);
    for (const Tensor& y : arguments.inner_y) check_output_sequence("inner_y", y);
  }

  void check_backward(const StackBackward& arguments) const {
    require(description_.training, "backward needs a stack that was planned for training");
    if (description_.backward_takes_weights) check_weights("weights", arguments.weights, true);
    check_output_sequence("d_y", arguments.d_y);
    check_tensor("d_x", "", arguments.d_x, run_.x.steps, run_.x.rows, description_.input);
    check_state("d_final", arguments.d_final);
    check_state("d_initial", arguments.d_initial);
    if (!arguments.d_weights.empty()) check_weights("d_weights", arguments.d_weights, false);
    check_step_states("d_step_states", arguments.d_step_states, Stepwise::left);
    check_step_states("d_reset_states", arguments.d_reset_states, Stepwise::reset);
  }

 private:
  /// The states that a step may be reset to, and those that it leaves.
  enum class Stepwise : std::uint8_t { reset, left };

  void check_ragged() const {
    if (description_.max_real_steps == 0) {
      require(!run_.host_lengths && !run_.packed, "{} needs a description with max_real_steps",
              run_.packed ? "packed" : "host_lengths");
      return;
    }
    require(run_.host_lengths || run_.x.rows == 0,
            "host_lengths is a null pointer, and the description has max_real_steps");
    require(!run_.lengths && !run_.wide_lengths, "both lengths and host_lengths were given; give one of them");
    require(!run_.resets, "resets cannot go with host_lengths; plan without max_real_steps, and give lengths");
    const std::span lengths(run_.host_lengths, run_.x.rows);
    check_host_lengths(lengths, run_.x.steps, run_.x.rows);
    const Index real_steps = std::accumulate(lengths.begin(), lengths.end(), Index{0});
    require(real_steps <= description_.max_real_steps, "host_lengths add up to {}, and the plan is for at most {}",
            real_steps, description_.max_real_steps);
    if (!run_.packed) return;
    require(std::ranges::is_sorted(lengths, std::greater()), "a packed batch must have its longest rows first");
    require(real_steps <= kLongestSide, "a packed batch may have at most {} real steps", kLongestSide);
  }

  void check_pointer(std::string_view name, const void* pointer, std::string_view member = "") const {
    require(!pointer || backend_.can_address(pointer), "{}{}{} is not in the memory of {}; copy it there first", name,
            dot_before(member), member, backend_.info().description);
  }

  void check_memory(std::string_view name, const void* memory, Index bytes) const {
    if (bytes == 0) return;
    require(memory != nullptr, "{} is a null pointer, and the plan needs {} bytes there", name, bytes);
    require(reinterpret_cast<std::uintptr_t>(memory) % Arena::kAlignment == 0, "{} must be aligned to {} bytes", name,
            Arena::kAlignment);
    check_pointer(name, memory);
  }

  /// An absent tensor passes.
  void check_tensor(std::string_view name, std::string_view member, const Tensor& tensor, Index steps, Index rows,
                    Index width) const {
    if (!tensor) return;
    require(tensor.steps == steps && tensor.rows == rows && tensor.width == width,
            "{}{}{} is [{}, {}, {}], and must be [{}, {}, {}]", name, dot_before(member), member, tensor.steps,
            tensor.rows, tensor.width, steps, rows, width);
    check_pointer(name, tensor.data, member);
  }

  void check_output_sequence(std::string_view name, const Tensor& tensor) const {
    check_tensor(name, "", tensor, run_.x.steps, run_.x.rows, description_.directions() * description_.output());
  }

  void check_state(std::string_view name, const StackState& state) const {
    check_states(name, state, description_.sublayers(), run_.x.rows);
  }

  void check_step_states(std::string_view name, const StackState& state, Stepwise kind) const {
    if (std::ranges::none_of(state, [](const Tensor& each) { return each.data; })) return;
    const bool reset = kind == Stepwise::reset;
    require(reset ? description_.takes_reset_states : description_.gives_step_states,
            "{} was given, but the description does not say {}", name,
            reset ? "takes_reset_states" : "gives_step_states");
    require(!run_.packed, "{} cannot go with a packed batch; give the padded one", name);
    require(reset || !state[kH], "{} has a tensor for h, which it does not hold; y has the last layer's", name);
    check_states(name, state, run_.x.steps, description_.sublayers() * run_.x.rows);
  }

  void check_states(std::string_view name, const StackState& state, Index steps, Index rows) const {
    const CellDescription& cell = description_of(description_.cell);
    for (int which = 0; which < kMostStates; ++which) {
      if (!state[which]) continue;
      require(which < cell.state_count(), "{} has a tensor for state {}, but a {} cell has only {}", name, which + 1,
              cell.users_name(), fmt::join(cell.states, " and "));
      check_tensor(name, cell.states.substr(which, 1), state[which], steps, rows, description_.state_width(which));
    }
  }

  void check_weights(std::string_view name, std::span<const SublayerWeights> weights, bool needs_all) const {
    require(std::ssize(weights) == description_.sublayers(),
            "{} has {} entries, and must have {}: one for each layer and direction", name, weights.size(),
            description_.sublayers());
    for (int index = 0; index < description_.sublayers(); ++index) {
      const std::string entry = fmt::format("{}[{}]", name, index);
      for (const WeightShape& shape : weight_shapes(description_, index / description_.directions())) {
        const Tensor& tensor = weights[index].*shape.member;
        require(tensor ? shape.exists() : !(needs_all && shape.exists()), "{}.{} is {}", entry, shape.name,
                shape.exists() ? "missing" : "given, but the stack has no such weight");
        check_tensor(entry, shape.name, tensor, 1, shape.rows, shape.width);
        const bool is_fp32 = tensor.type == DType::f32 && (tensor.rows == 1 || tensor.row_stride >= tensor.width);
        require(!tensor || is_fp32 || !description_.fp32_weights,
                "{}.{} must be fp32, in rows that do not overlap, since the description says fp32_weights", entry,
                shape.name);
      }
    }
  }

  const StackPlan& plan_;
  const StackDescription& description_;
  const Backend& backend_;
  const StackRun& run_;
};

void check_range(std::string_view name, Index value, Index least, Index most) {
  require(value >= least && value <= most, "{} is {}, and must be from {} to {}", name, value, least, most);
}

}  // namespace

void check_description(const StackDescription& description, const StackOptions& options) {
  const CellDescription& cell = description_of(description.cell);
  if (!description.gate_inputs) check_range("the input width", description.input, 1, kWidestLayer);
  check_range("the hidden width", description.hidden, 1, kWidestLayer);
  const Index gate_columns = description.directions() * cell.gates * description.hidden;
  require(!description.gate_inputs || description.input == gate_columns,
          "the input width is {}, and must be {} for gate inputs: {} gates of {} units in each direction",
          description.input, gate_columns, cell.gates, description.hidden);
  check_range("the number of groups", description.groups, 1, kMostGroups);
  require(description.hidden % description.groups == 0, "{} groups do not divide the hidden width of {}",
          description.groups, description.hidden);
  require(description.groups == 1 || description.projection == 0, "layers with groups cannot project");
  require(description.cell_clip >= 0, "the cell's clip is {}, and cannot be negative", description.cell_clip);
  require(description.cell_clip == 0 || cell.clips, "a {} cell does not clip", cell.name);
  check_range("the projection's width", description.projection, 0, kWidestLayer);
  require(description.projection == 0 || cell.can_project, "a {} cell cannot project", cell.users_name());
  check_range("the number of layers", description.layers, 1, kMostLayers);
  require(description.reversed.empty() || !description.bidirectional,
          "a stack with two directions cannot reverse its layers");
  require(description.reversed.empty() || std::ssize(description.reversed) == description.layers,
          "there are {} directions for {} layers", description.reversed.size(), description.layers);
  check_range("the number of steps", description.max_steps, 0, kLongestSide);
  check_range("the batch", description.max_batch, 0, kLongestSide);
  check_range("steps times batch", description.max_steps * description.max_batch, 0,
              kMostPositions / description.layers);
  check_range("max_real_steps", description.max_real_steps, 0, kMostPositions);
  for (const float probability : {description.dropout, description.recurrent_dropout}) {
    require(probability >= 0 && probability <= 1, "a dropout probability is {}, and must be from 0 to 1", probability);
  }
  check_range("the number of shards", options.shards, 0, kLongestSide);
  check_range("the length of a chunk", options.chunk_steps, 0, kLongestSide);
  check_range("the number of streams", options.streams, 0, kMostStreams);
  require(options.memory_budget >= 0, "the memory budget is {}, and cannot be negative", options.memory_budget);
}

void check_call(const StackPlan& plan, const Call& call) {
  const CallChecker checker(plan, call);
  checker.check_run();
  if (call.forward) checker.check_forward(*call.forward);
  if (call.backward) checker.check_backward(*call.backward);
}

void check_host_lengths(std::span<const std::int32_t> lengths, Index steps, Index rows) {
  require(std::ssize(lengths) == rows, "there are {} lengths for a batch of {}", lengths.size(), rows);
  for (Index row = 0; row < rows; ++row) {
    require(lengths[row] >= 0 && lengths[row] <= steps, "lengths[{}] is {}, and must be from 0 to {}", row,
            lengths[row], steps);
  }
}

}  // namespace elman

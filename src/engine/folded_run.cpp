#include "engine/folded_run.h"

#include "core/arena.h"
#include "core/sweeper.h"

namespace elman {
namespace {

constexpr Index kFloatBytes = sizeof(float);

float error_limit(Precision precision) {
  return precision == Precision::fp32 ? 1e-5F : precision == Precision::bf16 ? 2e-2F : 2e-3F;
}

Index padded_width(const LayerShape& shape, int which) { return which == kH ? shape.output : shape.hidden; }

/// The most legs times rows that any run's fold has.
Index most_marks(const LayerPlan& layer, const Folding& folding) {
  return ceil_div(layer.shape.steps, folding.leg.shape.steps) * layer.shape.rows + folding.leg.shape.rows;
}

struct Saved {
  Saved(const LayerPlan& layer, const Folding& folding, void* memory)
      : arena(memory),
        succeeded(arena.take<std::int32_t>(1)),
        first_h(layer.recalls_fed ? arena.take<float>(most_marks(layer, folding) * layer.shape.output) : nullptr) {}

  Arena arena;
  std::int32_t* succeeded;
  float* first_h;  ///< See BorderOp.
};

/// One attempt at a pass: its workspace, and the launches that surround each leg's.
class Attempt {
 public:
  /// With null `memory` it only measures.
  Attempt(const StackDescription& description, const LayerPlan& layer, const Folding& folding, Pass pass, void* memory)
      : folding_(folding), shape_(folding.leg.shape), arena_(memory) {
    border.pass = pass;
    border.error_limit = error_limit(shape_.precision);
    border.states = description_of(shape_.cell).state_count();
    for (int which = 0; which < border.states; ++which) {
      const Index width = border.widths[which] = padded_width(shape_, which);
      border.real_widths[which] = description.state_width(which);
      border.folded_state.of[which] = arena_.take<float>(shape_.rows * width);
      border.marks.of[which] = arena_.take<float>(most_marks(layer, folding) * width);
    }
    border.progress = arena_.take<ChunkProgress>(shape_.rows);
    border.lengths = arena_.take<std::int32_t>(shape_.rows);
    border.resets = arena_.take<std::uint8_t>((shape_.steps + 1) * shape_.rows);
    border.verdicts = arena_.take<FoldVerdicts>(1);
    border.wanted = arena_.take<std::int32_t>(ceil_div(layer.shape.steps + folding.reach_steps, shape_.steps) + 2);
    keep_ = arena_.take<float>(description.recurrent_dropout > 0 ? shape_.rows * shape_.output : 0);
    scratch = arena_.take<std::byte>(folding.leg.scratch_bytes);
    sequences_ = arena_.take<std::byte>(shape_.steps * shape_.rows * position_bytes(description, pass));
  }

  Index bytes() const { return arena_.bytes(); }

  /// Comes before all that follows.
  void cut(Backend& backend, const Fold& fold) {
    border.fold = inward_.fold = outward_.fold = fold;
    auto* const sweeper = dynamic_cast<Sweeper*>(&backend);
    if (sweeper && sweeper->sweeps_in_place(folding_.leg, fold)) sweeper_ = sweeper;
  }

  enum Way : std::uint8_t { kIn = 1, kOut = 2, kBothWays = kIn | kOut };

  /// Each of these gives a leg's own memory for one of the operation's sequences, and has it moved so. A backend
  /// that sweeps in place gets the sequence itself.
  void* folded(void* whole, Index stride, Index row_bytes, Way way) {
    if (!whole || row_bytes == 0) return nullptr;
    if (sweeper_) return whole;
    const FoldOp::Sequence sequence{static_cast<std::byte*>(whole), sequences_, stride, row_bytes};
    if ((way & kIn) != 0) inward_.sequences[inward_.count++] = sequence;
    if ((way & kOut) != 0) outward_.sequences[outward_.count++] = sequence;
    sequences_ += shape_.steps * border.fold.rows() * row_bytes;
    return sequence.folded;
  }
  Tensor folded(const Tensor& whole, Way way) {
    if (sweeper_) return whole;
    const Index size = size_of(whole.type);
    void* data = folded(whole.data, whole.row_stride * size, whole.width * size, way);
    return data ? Tensor::dense(data, whole.type, shape_.steps, border.fold.rows(), whole.width) : Tensor{};
  }
  StepStates folded(StepStates states, Way way) {
    for (int which = 0; which < border.states; ++which) {
      const Index row_bytes = border.widths[which] * kFloatBytes;
      states.of[which] = static_cast<float*>(folded(states.of[which], row_bytes, row_bytes, way));
    }
    return states;
  }

  /// Gives every chunk its row's factors of recurrent dropout.
  const float* spread_keep(const FoldedRun& run, const float* keep) const {
    if (!keep) return nullptr;
    const Index rows = border.fold.timeline.rows, chunks = border.fold.chunks, width = shape_.output;
    // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): it is only read.
    const Tensor repeated{const_cast<float*>(keep), DType::f32, rows, chunks, width, width, 0};
    run.backend.copy_one({.from = repeated, .to = Tensor::dense(keep_, DType::f32, rows, chunks, width)}, run.stream);
    return keep_;
  }

  /// Queues all the sweeps, and gives the flag that says whether the operation must run after all. `run_leg(which)`
  /// must queue `leg`, whose timeline is set here.
  template <class Op, class RunLeg>
  const std::int32_t* sweep(const FoldedRun& run, Op& leg, const RunLeg& run_leg) {
    using Stage = BorderOp::Stage;
    const Fold& fold = border.fold;
    const Index sweeps = 1 + folding_.sweeps(fold);
    border.launches = sweeps * fold.legs;
    inward_.progress = outward_.progress = border.progress;
    outward_.unfolds = true;
    leg.timeline = {.steps = fold.leg_steps,
                    .rows = fold.rows(),
                    .sequence_steps = fold.leg_steps + 1,
                    .reverse = fold.timeline.reverse,
                    .lengths = border.lengths,
                    .resets = fold.timeline.resets ? border.resets : nullptr,
                    .reset_stride = fold.rows()};
    const auto settle = [&](Stage stage, Index next_iteration) {
      border.stage = stage;
      border.move_on_to(next_iteration);
      run.backend.settle_borders(border, run.stream);
    };

    settle(Stage::decide, fold.legs);
    for (Index done = 0; done < sweeps; ++done) {
      const Stage after_leg = done == 0 ? Stage::mark : Stage::compare;
      settle(done == 0 ? Stage::guess : Stage::hand_over, 0);
      if (sweeper_) {
        border.stage = after_leg;
        sweeper_->sweep(folding_.leg, leg, border);
        border.next_launch += fold.legs;
        continue;
      }
      for (Index iteration = 0; iteration < fold.legs; ++iteration) {
        inward_.leg = outward_.leg = border.next_leg;
        leg.timeline.wanted = border.wanted + border.next_launch++;
        run.backend.move_leg(inward_, run.stream);
        run_leg(border.next_leg);
        run.backend.move_leg(outward_, run.stream);
        settle(after_leg, iteration + 1);
      }
    }
    settle(Stage::hand_over, fold.legs);
    settle(Stage::finish, fold.legs);
    return &border.verdicts->sequential;
  }

  BorderOp border;
  void* scratch = nullptr;

 private:
  /// Of all the sequences that the pass may fold, for one step and row.
  Index position_bytes(const StackDescription& description, Pass pass) const {
    const CellDescription& cell = description_of(shape_.cell);
    const bool forward = pass == Pass::forward;
    const Index input = folding_.leg.fuses_input ? shape_.input : cell.gates * shape_.hidden;
    const Index projected = shape_.projected ? (forward ? shape_.hidden : shape_.output) : 0;
    const Index stored = forward ? input + 2 * shape_.output : cell.gradients() * shape_.hidden + 3 * shape_.output;
    const Index others = (cell.state_count() - 1) * shape_.hidden;
    const Index states = (description.takes_reset_states ? (forward ? 1 : 2) * (shape_.output + others) : 0) +
                         (description.gives_step_states ? others : 0);
    return (stored + projected) * size_of(storage_type(shape_.precision)) + folding_.leg.saved_row_bytes +
           states * kFloatBytes;
  }

  const Folding& folding_;
  const LayerShape& shape_;
  Arena arena_;
  FoldOp inward_, outward_;
  Sweeper* sweeper_ = nullptr;  ///< If set, nothing is moved.
  float* keep_ = nullptr;
  std::byte* sequences_ = nullptr;  ///< What is left of the room for them.
};

}  // namespace

Index folded_workspace_bytes(const StackDescription& description, const LayerPlan& layer, const Folding& folding,
                             Pass pass) {
  return Attempt(description, layer, folding, pass, nullptr).bytes();
}

Index folded_saved_bytes(const LayerPlan& layer, const Folding& folding) {
  return Saved(layer, folding, nullptr).arena.bytes();
}

void FoldedRun::forward(LayerForwardOp op, bool again) const {
  if (const std::optional<Fold> fold = folding.fold(op.timeline)) {
    Attempt attempt(description, layer, folding, Pass::forward, workspace);
    attempt.cut(backend, *fold);
    attempt.border.whole_state = op.state;
    const Saved kept(layer, folding, saved);
    if (again) {
      attempt.border.permit = kept.succeeded;
    } else {
      attempt.border.succeeded = kept.succeeded;
      attempt.border.first_h = kept.first_h;
      attempt.border.record = record;
    }
    // Backward may yet run in sequence.
    if (op.tape.first_h) {
      stream.copy_bytes(op.tape.first_h, op.state.of[kH], op.timeline.rows * layer.shape.output * kFloatBytes);
    }
    LayerForwardOp leg{
        .weights = op.weights,
        .keep = attempt.spread_keep(*this, op.keep),
        .input = attempt.folded(op.input, Attempt::kIn),
        .state = attempt.border.folded_state,
        .tape = {attempt.folded(op.tape.y, Attempt::kOut), attempt.folded(op.tape.fed, Attempt::kOut),
                 attempt.folded(op.tape.unprojected, Attempt::kOut),
                 attempt.folded(op.tape.saved, layer.saved_row_bytes, layer.saved_row_bytes, Attempt::kOut)},
        .scratch = attempt.scratch,
        .reset_states = attempt.folded(op.reset_states, Attempt::kIn),
        .step_states = attempt.folded(op.step_states, Attempt::kOut)};
    op.timeline.wanted =
        attempt.sweep(*this, leg, [&](Index /*which*/) { backend.layer_forward(folding.leg, leg, stream); });
  }
  backend.layer_forward(layer, op, stream);
}

void FoldedRun::backward(LayerBackwardOp op) const {
  if (const std::optional<Fold> fold = folding.fold(op.timeline)) {
    Attempt attempt(description, layer, folding, Pass::backward, workspace);
    attempt.cut(backend, *fold);
    const Saved kept(layer, folding, saved);
    attempt.border.whole_state = op.d_state;
    // Only forward's guesses show that differences die out, and cannot add up from border to border.
    attempt.border.permit = kept.succeeded;
    attempt.border.record = record;
    LayerBackwardOp leg{
        .weights = op.weights,
        .keep = attempt.spread_keep(*this, op.keep),
        .tape = {.y = attempt.folded(op.tape.y, Attempt::kIn),
                 .saved = attempt.folded(op.tape.saved, layer.saved_row_bytes, layer.saved_row_bytes, Attempt::kIn)},
        .d_y = attempt.folded(op.d_y, Attempt::kIn),
        .d_state = attempt.border.folded_state,
        .d_preactivations = attempt.folded(op.d_preactivations, Attempt::kOut),
        .d_projected = attempt.folded(op.d_projected, Attempt::kOut),
        .fed = attempt.folded(op.fed, Attempt::kOut),
        .scratch = attempt.scratch,
        .reset_states = attempt.folded(op.reset_states, Attempt::kIn),
        // They are written only at the resets, and must keep their zeros elsewhere.
        .d_reset_states = attempt.folded(op.d_reset_states, Attempt::kBothWays),
        .d_step_states = attempt.folded(op.d_step_states, Attempt::kIn)};
    op.timeline.wanted = attempt.sweep(*this, leg, [&](Index which) {
      if (kept.first_h) leg.tape.first_h = kept.first_h + which * fold->rows() * layer.shape.output;
      backend.layer_backward(folding.leg, leg, stream);
    });
  }
  backend.layer_backward(layer, op, stream);
}

}  // namespace elman

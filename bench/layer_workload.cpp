#include "layer_workload.h"

#include <cmath>
#include <deque>

#include "base/random.h"
#include "core/arena.h"
#include "gpu.h"
#include "price_fit.h"

namespace elman::bench {
namespace {

/// Of each kernel: its cheapest, and others drawn at random.
constexpr std::size_t kWaysSampled = 8, kWaysRehearsed = 2;

/// The inputs and outputs that all the ways share.
class LayerProblem {
 public:
  LayerProblem(Device& on, const LayerShape& layer) : device(on), shape(layer) {
    const Index gate_rows = gate_count(shape.cell) * shape.hidden;
    const Index preactivations = description_of(shape.cell).preactivations() * shape.hidden;
    const DType type = storage_type(shape.precision);
    const auto random = [&](Index steps, Index rows, Index width, double bound = 1) {
      return keep(device.converted(keep(device.random(steps, rows, width, bound)), type));
    };
    x = random(shape.steps, shape.rows, shape.input);
    weights = {.input = random(1, gate_rows, shape.input, 2 / std::sqrt(shape.input)),
               .recurrent = random(1, gate_rows, shape.hidden, 1 / std::sqrt(shape.hidden)),
               .bias = keep(device.random(1, 1, preactivations, 0.25)).at<float>(0, 0)};
    probe_ = random(shape.steps, shape.rows, Device::kProbeWidth);
    y = keep(device.zeros(type, shape.steps, shape.rows, shape.hidden));
    states_ = keep(device.zeros(DType::f32, 2 * kMostStates, shape.rows, shape.hidden));
    if (!shape.training) return;
    d_y = random(shape.steps, shape.rows, shape.hidden);
    d_preactivations = keep(device.zeros(type, shape.steps, shape.rows, preactivations));
  }

  /// Forward's state, or backward's gradient of it. A run starts from what the last one left, which stays bounded.
  LayerState state(Pass pass) const {
    LayerState states;
    for (int which = 0; which < description_of(shape.cell).state_count(); ++which) {
      states.of[which] = states_.at<float>((pass == Pass::forward ? 0 : kMostStates) + which, 0);
    }
    return states;
  }

  void clear_answer() const {
    for (const Tensor& output : {y, d_preactivations, states_}) {
      if (output) device.clear(output);
    }
  }

  check::Results answer() const {
    check::Results results{{"y", device.sketch(y.flat(), probe_.flat())}};
    if (d_preactivations) results["d_preactivations"] = device.sketch(d_preactivations.flat(), probe_.flat());
    return results;
  }

  Device& device;
  LayerShape shape;
  Tensor x, y, d_y, d_preactivations;
  LayerWeights weights;

 private:
  Tensor keep(DeviceTensor tensor) { return memory_.emplace_back(std::move(tensor)).view(); }

  std::deque<DeviceTensor> memory_;
  Tensor probe_, states_;
};

class LayerContender final : public Contender {
 public:
  LayerContender(const LayerProblem& problem, LayerPlan plan) : problem_(problem), plan_(std::move(plan)) {
    Backend& backend = problem.device.backend();
    for (const Pass pass : {Pass::forward, Pass::backward}) {
      if (pass == Pass::forward ? !plan_.packs_forward : !plan_.shape.training) continue;
      packed_.at(static_cast<std::size_t>(pass)) = backend.allocate(plan_.packed_bytes);
      std::vector<CopyOp> copies;
      backend.pack_layer(plan_, pass, weights(pass), copies, problem.device.stream());
      backend.copy(copies, problem.device.stream());
    }
    problem.device.stream().synchronize();
  }

  Index scratch_bytes() const override { return carve(nullptr).bytes; }

  void queue(void* scratch, Stream& stream) override {
    Backend& backend = problem_.device.backend();
    const LayerShape& shape = plan_.shape;
    const Pieces pieces = carve(scratch);
    const Timeline timeline{.steps = shape.steps, .rows = shape.rows, .sequence_steps = shape.steps};
    if (!plan_.fuses_input) {
      backend.gemm({.precision = shape.precision,
                    .a = problem_.x.flat(),
                    .b = problem_.weights.input,
                    .transpose_b = true,
                    .c = pieces.input_terms.flat()},
                   stream);
    }
    backend.layer_forward(plan_,
                          {.timeline = timeline,
                           .weights = weights(Pass::forward),
                           .input = plan_.fuses_input ? problem_.x : pieces.input_terms,
                           .state = problem_.state(Pass::forward),
                           .tape = pieces.tape,
                           .scratch = pieces.scratch},
                          stream);
    if (!shape.training) return;
    backend.layer_backward(plan_,
                           {.timeline = timeline,
                            .weights = weights(Pass::backward),
                            .tape = pieces.tape,
                            .d_y = problem_.d_y,
                            .d_state = problem_.state(Pass::backward),
                            .d_preactivations = problem_.d_preactivations,
                            .fed = pieces.recalled_fed,
                            .scratch = pieces.scratch},
                           stream);
  }

  check::Results answer() override { return problem_.answer(); }
  std::string choice() const override { return word_for(plan_.kernel); }

 private:
  struct Pieces {
    Tensor input_terms, recalled_fed;
    LayerTape tape;
    void* scratch = nullptr;
    Index bytes = 0;
  };

  Pieces carve(void* base) const {
    const LayerShape& shape = plan_.shape;
    const DType type = storage_type(shape.precision);
    Arena arena(base);
    Pieces pieces{.tape = {.y = problem_.y}, .scratch = arena.take<std::byte>(plan_.scratch_bytes)};
    if (!plan_.fuses_input) {
      pieces.input_terms = arena.tensor(type, shape.steps, shape.rows, gate_count(shape.cell) * shape.hidden);
    }
    if (shape.training) {
      (plan_.recalls_fed ? pieces.recalled_fed : pieces.tape.fed) =
          arena.tensor(type, shape.steps, shape.rows, shape.output);
      if (plan_.recalls_fed) pieces.tape.first_h = arena.take<float>(shape.rows * shape.output);
      pieces.tape.saved = arena.take<std::byte>(shape.steps * shape.rows * plan_.saved_row_bytes);
    }
    pieces.bytes = arena.bytes();
    return pieces;
  }

  LayerWeights weights(Pass pass) const {
    LayerWeights result = problem_.weights;
    result.packed = packed_.at(static_cast<std::size_t>(pass)).get();
    return result;
  }

  const LayerProblem& problem_;
  LayerPlan plan_;
  std::array<Memory, 2> packed_;
};

class LayerWorkload final : public Workload {
 public:
  LayerWorkload(Device& device, const LayerShape& shape, std::size_t ways_of_kernel)
      : gpu_(gpu_model(device.stream())), ways_(ways_to_run(gpu_, shape)), problem_(device, shape) {
    SeededRandom random(4, shape.hidden + shape.rows);
    for (std::vector<Way>& ways : ways_) {
      random.shuffle(std::span(ways).subspan(1));
      ways.resize(lesser(ways.size(), ways_of_kernel));
    }
  }

  std::vector<Entry> entries() override {
    std::vector<Entry> entries;
    for (const std::vector<Way>& ways : ways_) {
      for (const Way& way : ways) {
        entries.push_back({entries.empty() ? Role::ours : Role::rival, "elman", way_name(way), problem_.shape.precision,
                           [this, way] { return contender(way); }});
      }
    }
    return entries;
  }

  /// The plain step in the same type. The stacks' suites hold that to fp32.
  std::unique_ptr<Contender> yardstick() override { return contender({Kernel::plain_step}); }
  void clear_answer(Precision /*precision*/) override { problem_.clear_answer(); }

 private:
  std::unique_ptr<Contender> contender(const Way& way) const {
    return std::make_unique<LayerContender>(problem_, weigh(gpu_, problem_.shape, way).plan.value());
  }

  GpuModel gpu_;
  std::vector<std::vector<Way>> ways_;
  LayerProblem problem_;
};

}  // namespace

Job layer_job(const std::string& suite, const StackShape& shape, Precision precision, bool training,
              const Settings& settings) {
  const std::size_t ways = settings.rehearsal ? kWaysRehearsed : kWaysSampled;
  // The weights' and the input's gradients are no part of it.
  const StackShape recurrence{shape.cell, shape.hidden, shape.batch, shape.steps};
  const double flops = shape.flops(false) + (training ? recurrence.flops(false) / 2 : 0);
  return {suite, shape.name(), training ? "train" : "infer", flops, [=](Device& device) {
            return std::make_unique<LayerWorkload>(device, shape.layer(precision, training), ways);
          }};
}

}  // namespace elman::bench

#include "stack_workload.h"

#include <fmt/core.h>

#include <cmath>
#include <numeric>

#include "base/fail.h"
#include "core/arena.h"
#include "cudnn_contender.h"
#include "verify/reference/stack.h"
#include "verify/stack_case.h"

namespace elman::bench {
namespace {

/// The float64 reference does about this much in a second.
constexpr double kReferenceFlops = 2e9;

/// A ragged batch's lengths are given on the host, as cuDNN's are. That does not go with resets, and the
/// yardstick stays simple.
StackDescription planned(const StackProblem& problem, Precision precision, const StackOptions& options) {
  StackDescription description = problem.shape().description(precision, problem.training());
  const bool is_yardstick = options.kernel == kYardstickOptions.kernel && options.streams == kYardstickOptions.streams;
  if (problem.shape().ragged && !problem.shape().resets && !is_yardstick) {
    description.max_real_steps = std::accumulate(problem.lengths().begin(), problem.lengths().end(), Index{0});
  }
  return description;
}

class ElmanContender final : public Contender {
 public:
  ElmanContender(StackProblem& problem, Precision precision, const StackOptions& options, bool resets = true)
      : problem_(problem),
        stack_(problem.device().backend(), planned(problem, precision, options), options),
        tensors_(problem.tensors(storage_type(precision))),
        resets_(resets ? problem.device_resets() : nullptr) {}

  Index scratch_bytes() const override { return saved_offset() + stack_.saved_bytes(); }

  void queue(void* scratch, Stream& stream) override {
    const bool on_host = stack_.description().max_real_steps > 0;
    const StackRun run{.x = tensors_.x,
                       .lengths = problem_.shape().ragged && !on_host ? problem_.device_lengths() : nullptr,
                       .resets = resets_,
                       .workspace = scratch,
                       .saved = static_cast<std::byte*>(scratch) + saved_offset(),
                       .host_lengths = on_host ? problem_.lengths().data() : nullptr};
    stack_.forward(run,
                   {.weights = tensors_.weights, .initial = tensors_.initial, .y = tensors_.y, .final = tensors_.final},
                   stream);
    if (!problem_.training()) return;
    stack_.backward(
        run,
        {.d_y = tensors_.d_y, .d_x = tensors_.d_x, .d_initial = tensors_.d_initial, .d_weights = tensors_.d_weights},
        stream);
  }

  check::Results answer() override { return problem_.answer(tensors_); }

  std::string choice() const override {
    return problem_.device().gpu() ? word_for(stack_.layers().front().kernel) : "";
  }

 private:
  Index saved_offset() const { return round_up(stack_.workspace_bytes(), Arena::kAlignment); }

  StackProblem& problem_;
  Stack stack_;
  const StackTensors& tensors_;
  const std::uint8_t* resets_;
};

/// The float64 reference, on some or all rows of the batch.
class ReferenceContender final : public Contender {
 public:
  ReferenceContender(StackProblem& problem, Index rows)
      : problem_(problem), tensors_(problem.tensors(DType::f32)), rows_(rows), d_y_(download(tensors_.d_y)) {
    input_.cell = problem.shape().cell;
    input_.directions = problem.shape().bidirectional ? 2 : 1;
    input_.groups = problem.shape().groups;
    input_.cell_clip = problem.shape().description(Precision::fp32, false).cell_clip;
    input_.x = download(tensors_.x);
    for (int which = 0; which < kMostStates; ++which) input_.initial.at(which) = download(tensors_.initial.at(which));
    for (Index row = 0; row < rows; ++row) input_.lengths.push_back(problem.lengths()[row * problem.row_spacing(rows)]);
    const std::vector<std::uint8_t> marks = problem.shape().reset_marks();
    for (Index first = 0; first < std::ssize(marks); first += problem.shape().batch) {
      for (Index row = 0; row < rows; ++row) input_.resets.push_back(marks[first + row * problem.row_spacing(rows)]);
    }
    for (const SublayerWeights& sublayer : tensors_.weights) {
      reference::SublayerWeights& weights = input_.weights.emplace_back();
      for (const check::WeightMember& member : check::kWeightMembers) {
        weights.*member.array = problem.device().download(sublayer.*member.tensor);
      }
    }
  }

  Index scratch_bytes() const override { return 0; }

  void queue(void* /*scratch*/, Stream& /*stream*/) override {
    const reference::Stack stack(input_);
    y_ = stack.y();
    final_ = stack.final();
    if (problem_.training()) gradients_ = stack.backward(d_y_, {});
  }

  check::Results answer() override {
    upload(y_, tensors_.y);
    upload(gradients_.x, tensors_.d_x);
    for (int which = 0; which < kMostStates; ++which) {
      upload(final_.at(which), tensors_.final.at(which));
      upload(gradients_.initial.at(which), tensors_.d_initial.at(which));
    }
    for (std::size_t sublayer = 0; sublayer < tensors_.d_weights.size(); ++sublayer) {
      for (const check::WeightMember& member : check::kWeightMembers) {
        problem_.device().upload(gradients_.weights[sublayer].*member.array,
                                 tensors_.d_weights[sublayer].*member.tensor);
      }
    }
    return problem_.answer(tensors_);
  }

 private:
  reference::Array download(const Tensor& tensor) const {
    return problem_.device().download(problem_.spread_rows(tensor, rows_));
  }
  void upload(const reference::Array& array, const Tensor& to) const {
    problem_.device().upload(array, problem_.spread_rows(to, rows_));
  }

  StackProblem& problem_;
  const StackTensors& tensors_;
  Index rows_;
  reference::StackInput input_;
  reference::Array d_y_, y_;
  reference::State final_;
  reference::StackGradients gradients_;
};

/// cuDNN refuses a cell by itself, but would take these for other layers.
void require_cudnn_form(const StackShape& shape) {
  if (shape.groups > 1) fail(Error::Kind::unsupported, "cuDNN has no groups");
  if (shape.alone) fail(Error::Kind::unsupported, "cuDNN is timed only with the input's products");
}

class StackWorkload final : public Workload {
 public:
  StackWorkload(Device& device, const StackRequest& request, const Settings& settings)
      : request_(request),
        settings_(settings),
        flops_(request.shape.flops(request.training)),
        problem_(device, request.shape, request.training,
                 device.gpu() || is_tiny() ? request.shape.batch : lesser(request.shape.batch, Index{2})) {}

  std::vector<Entry> entries() override {
    if (request_.varies_streams) return stream_entries();
    std::vector<Entry> entries = kernel_entries();
    if (problem_.device().gpu()) {
      for (const Precision precision : request_.precisions) add_cudnn_entries(precision, entries);
    } else {
      entries.push_back({Role::rival, "reference", "float64", Precision::fp32, [this] {
                           if (flops_ > kReferenceFlops) fail(Error::Kind::unsupported, "too slow at this size");
                           return std::make_unique<ReferenceContender>(problem_, problem_.shape().batch);
                         }});
    }
    return entries;
  }

  /// The float64 reference; or, where a GPU would have to wait for that, its simplest kernels in true fp32.
  std::unique_ptr<Contender> yardstick() override {
    if (problem_.device().gpu() && !is_tiny()) {
      return std::make_unique<ElmanContender>(problem_, Precision::fp32, kYardstickOptions);
    }
    return std::make_unique<ReferenceContender>(problem_, problem_.checked_rows());
  }

  void clear_answer(Precision precision) override { problem_.clear_answer(storage_type(precision)); }

  /// An error of e switches about a share e of ReLU units, which moves gradients by the root of e.
  double limit(const std::string& result, double usual) const override {
    return reference::equations_of(request_.shape.cell).switches() && result.starts_with("d_") ? std::sqrt(usual)
                                                                                               : usual;
  }

  void checks_are_over() override { problem_.use_all_rows(); }

 private:
  bool is_tiny() const { return flops_ < kReferenceFlops / 50; }

  Entry elman_entry(Role role, const std::string& variant, Precision precision, const StackOptions& options) {
    return {role, "elman", variant, precision,
            [this, precision, options] { return std::make_unique<ElmanContender>(problem_, precision, options); }};
  }

  std::vector<Entry> kernel_entries() {
    const Precision first = request_.precisions.front();
    const std::vector<Kernel> kernels = problem_.device().gpu() ? settings_.kernels : std::vector{Kernel::automatic};
    std::vector<Entry> entries;
    const auto add = [&](Kernel kernel, Precision precision) {
      entries.push_back(elman_entry(entries.empty() ? Role::ours : Role::variant, word_for(kernel), precision,
                                    {.kernel = kernel, .parallel_time = request_.parallel_time}));
    };
    for (const Precision precision : request_.precisions) add(kernels.front(), precision);
    for (const Kernel kernel : std::span(kernels).subspan(1)) add(kernel, first);
    if (request_.parallel_time) entries.push_back(elman_entry(Role::variant, "sequential", first, {}));
    return entries;
  }

  std::vector<Entry> stream_entries() {
    const Precision precision = request_.precisions.front();
    std::vector<Entry> entries{elman_entry(Role::ours, "auto", precision, {})};
    for (const int streams : {1, 2, 4, 8}) {
      entries.push_back(elman_entry(streams == 1 ? Role::rival : Role::variant, fmt::format("streams={}", streams),
                                    precision, {.streams = streams}));
    }
    return entries;
  }

  void add_cudnn_entries(Precision precision, std::vector<Entry>& entries) {
    const StackShape& shape = request_.shape;
    const auto add = [&](const CudnnForm& form) {
      const char* layout = form.padding == Padding::packed ? "+packed" : form.padding == Padding::run ? "+padded" : "";
      Entry entry{Role::rival, "cudnn", form.algorithm + layout + (form.by_layer ? "+by_layer" : ""), precision,
                  [this, form] {
                    require_cudnn_form(request_.shape);
                    return make_cudnn_contender(problem_, form);
                  }};
      if (form.padding == Padding::run) entry.excused = {"h_n", "c_n"};
      // cuDNN cannot reset a state, so it is timed without: no way round that could cost its user less.
      if (shape.resets) {
        entry.easier_yardstick = [this] {
          return std::make_unique<ElmanContender>(problem_, Precision::fp32, kYardstickOptions, false);
        };
      }
      entries.push_back(std::move(entry));
    };
    for (const std::string& algorithm : settings_.algorithms) {
      add({algorithm, precision});
      if (shape.ragged && algorithm == "standard") add({algorithm, precision, Padding::packed});
      if (shape.layers > 1) add({algorithm, precision, shape.ragged ? Padding::packed : Padding::skipped, true});
      if (!shape.ragged || shape.bidirectional) continue;
      add({algorithm, precision, Padding::run});
      if (shape.layers > 1) add({algorithm, precision, Padding::run, true});
    }
  }

  StackRequest request_;
  const Settings& settings_;
  double flops_;
  StackProblem problem_;
};

}  // namespace

Job stack_job(const std::string& suite, const StackRequest& request, const Settings& settings) {
  const std::string prefix = request.name.empty() ? "" : request.name + ": ";
  return {suite, prefix + request.shape.name(), request.training ? "train" : "infer",
          request.shape.flops(request.training),
          [request, &settings](Device& device) { return std::make_unique<StackWorkload>(device, request, settings); }};
}

}  // namespace elman::bench

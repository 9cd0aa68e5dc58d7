#include "tune/workload.h"

#include <cmath>

#include "verify/stack_case.h"

namespace elman {
namespace {

constexpr Index kProjections = 8;
constexpr double kSmallestNormalFp16 = 0x1p-14;

}  // namespace

double weight_bound(const StackDescription& description, const WeightShape& shape) {
  // A norm makes W h as large as its gains, whatever W is.
  constexpr double kLargestGain = 0.125;
  const bool has_gains =
      shape.member == &SublayerWeights::unit_parameters && description_of(description.cell).gains > 0;
  return has_gains ? kLargestGain : check::random_weight_bound(shape);
}

TuningWorkload::TuningWorkload(Backend& backend, const StackDescription& description, Stream& stream)
    : backend_(backend), description_(description), stream_(stream) {
  SeededRandom random(1);
  const DType type = storage_type(description.precision);
  const Index output = description.directions() * description.output();
  x_ = random_sequence(random, description.input);
  y_ = {backend, type, description.max_steps, description.max_batch, output};
  if (description.training) {
    d_y_ = random_sequence(random, output);
    d_x_ = {backend, type, description.max_steps, description.max_batch, description.input};
  }
  for (int sublayer = 0; sublayer < description.sublayers(); ++sublayer) {
    weights_.emplace_back();
    if (description.training) d_weights_.emplace_back();
    for (const WeightShape& shape : weight_shapes(description, sublayer / description.directions())) {
      if (shape.exists()) add_parameter(random, shape);
    }
  }
}

DeviceTensor TuningWorkload::random_tensor(SeededRandom& random, DType type, Index rows, Index width,
                                           double bound) const {
  std::vector<float> values(rows * width);
  for (float& value : values) value = static_cast<float>(bound * (2 * random.uniform() - 1));
  DeviceTensor tensor(backend_, type, 1, rows, width);
  tensor.upload(values, stream_);
  return tensor;
}

/// Each row is a window on one short run of random numbers, so all differ, and the host never holds the sequence.
DeviceTensor TuningWorkload::random_sequence(SeededRandom& random, Index width) const {
  const Index steps = description_.max_steps, rows = description_.max_batch;
  const DeviceTensor run = random_tensor(random, DType::f32, 1, steps * rows + width, 1);
  DeviceTensor sequence(backend_, storage_type(description_.precision), steps, rows, width);
  backend_.copy_one({.from = {run.view().data, DType::f32, steps, rows, width, rows, 1}, .to = sequence.view()},
                    stream_);
  stream_.synchronize();
  return sequence;
}

void TuningWorkload::add_parameter(SeededRandom& random, const WeightShape& shape) {
  parameters_.push_back(random_tensor(random, DType::f32, shape.rows, shape.width, weight_bound(description_, shape)));
  weights_.back().*shape.member = parameters_.back().view();
  if (!description_.training) return;
  d_weights_.back().*shape.member = gradients_.emplace_back(backend_, DType::f32, 1, shape.rows, shape.width).view();
}

void TuningWorkload::queue_passes(Stack& stack, void* workspace, void* saved, Stream& stream) const {
  const StackRun run{.x = x_.view(), .workspace = workspace, .saved = saved};
  stack.forward(run, {.weights = weights_, .y = y_.view()}, stream);
  if (!description_.training) return;
  stack.backward(run, {.d_y = d_y_.view(), .d_x = d_x_.view(), .d_weights = d_weights_, .weights = weights_}, stream);
}

void TuningWorkload::poison() {
  y_.poison(stream_);
  if (description_.training) d_x_.poison(stream_);
  for (DeviceTensor& gradient : gradients_) gradient.poison(stream_);
}

void TuningWorkload::append_sketch(const DeviceTensor& tensor, reference::Vector& values) const {
  const Tensor matrix = tensor.view().flat();
  SeededRandom random(2);
  // Scaled so that a projection is about as large as an element.
  const DeviceTensor probes = random_tensor(random, matrix.type, matrix.width, kProjections,
                                            std::sqrt(3.0 / static_cast<double>(matrix.width)));
  const DeviceTensor projections(backend_, DType::f32, 1, matrix.rows, kProjections);
  backend_.gemm(
      {.precision = check::precision_of(matrix.type), .a = matrix, .b = probes.view(), .c = projections.view()},
      stream_);
  const std::vector<float> found = projections.download(stream_);
  values.insert(values.end(), found.begin(), found.end());
}

check::Results TuningWorkload::sketch() const {
  check::Results results;
  append_sketch(y_, results["y"].values);
  if (!description_.training) return results;
  append_sketch(d_x_, results["d_x"].values);
  for (const DeviceTensor& gradient : gradients_) append_sketch(gradient, results["d_weights"].values);
  return results;
}

std::optional<check::Deviation> TuningWorkload::disagreement(check::Results got, check::Results wanted) const {
  if (description_.precision == Precision::fp16 && description_.training) {
    // Down a deep stack the gradient fades to where fp16 keeps few of its bits. One more element, the same on both
    // sides, makes the error there count against the smallest size that keeps them all.
    for (check::Results* side : {&got, &wanted}) {
      reference::Vector& d_x = side->at("d_x").values;
      d_x.push_back(kSmallestNormalFp16 * std::sqrt(d_x.size()));
    }
  }
  // Either side may be off by the limit. A ReLU or a clip that rounding switches changes its gradient by far more.
  const double limit = 2 * check::tolerance(description_.precision);
  const bool has_switches = reference::equations_of(description_.cell).switches() || description_.cell_clip > 0;
  for (const check::Deviation& deviation : check::compare(got, wanted).deviations) {
    const bool switches = has_switches && deviation.name != "y";
    if (deviation.error > (switches ? std::sqrt(limit) : limit)) return deviation;
  }
  return {};
}

}  // namespace elman

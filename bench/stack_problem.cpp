#include "stack_problem.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "tune/workload.h"
#include "verify/stack_case.h"

namespace elman::bench {

StackProblem::StackProblem(Device& device, const StackShape& shape, bool training, Index checked_rows)
    : device_(device),
      shape_(shape),
      training_(training),
      checked_rows_(checked_rows),
      lengths_(shape.lengths()),
      device_lengths_(device.backend(), lengths_, device.stream()),
      device_full_lengths_(device.backend(), std::vector(shape.batch, static_cast<std::int32_t>(shape.steps)),
                           device.stream()) {
  if (shape.resets) device_resets_ = {device.backend(), shape.reset_marks(), device.stream()};
  make_inputs(tensors_[DType::f32]);
  make_outputs(tensors_[DType::f32], DType::f32);
}

Tensor StackProblem::spread_rows(Tensor tensor, Index count) const {
  if (!tensor) return {};
  tensor.rows = count;
  tensor.row_stride *= row_spacing(count);
  return tensor;
}

Tensor StackProblem::random_in_checked_rows(Index steps, Index width, const std::int32_t* lengths) {
  Tensor tensor = keep(device_.random(steps, checked_rows_, width));
  if (checked_rows_ < shape_.batch) {
    const Tensor whole = keep(device_.zeros(DType::f32, steps, shape_.batch, width));
    device_.copy(tensor, spread_rows(whole, checked_rows_));
    tensor = whole;
  }
  if (lengths) device_.backend().copy_one({.from = tensor, .to = tensor, .lengths = lengths}, device_.stream());
  return tensor;
}

void StackProblem::make_inputs(StackTensors& tensors) {
  const StackDescription stack = shape_.description(Precision::fp32, training_);
  const Index sublayers = stack.sublayers(), gate_rows = gate_count(stack.cell) * stack.hidden;
  const std::int32_t* lengths = shape_.ragged ? device_lengths() : nullptr;
  tensors.x = keep(device_.random(shape_.steps, shape_.batch, stack.input));
  if (training_) tensors.d_y = random_in_checked_rows(shape_.steps, stack.directions() * stack.hidden, lengths);
  for (int which = 0; which < description_of(stack.cell).state_count(); ++which) {
    tensors.initial.at(which) = keep(device_.random(sublayers, shape_.batch, stack.hidden));
  }
  if (const std::optional<int> positive = reference::equations_of(stack.cell).positive_state)
    device_.backend().copy_one({.to = tensors.initial.at(*positive), .fill = 1}, device_.stream());
  for (int sublayer = 0; sublayer < sublayers; ++sublayer) {
    SublayerWeights& weights = tensors.weights.emplace_back();
    for (const WeightShape& shape : weight_shapes(stack, sublayer / stack.directions())) {
      if (!shape.exists()) continue;
      weights.*shape.member = keep(device_.random(1, shape.rows, shape.width, weight_bound(stack, shape)));
    }
  }
  tensors.row_probe = random_in_checked_rows(sublayers, Device::kProbeWidth, nullptr);
  tensors.step_probe = random_in_checked_rows(shape_.steps, Device::kProbeWidth, lengths);
  tensors.weight_probe = keep(device_.random(1, gate_rows, Device::kProbeWidth));
}

void StackProblem::convert_inputs(StackTensors& tensors, DType type) {
  const auto convert = [&](Tensor& tensor) { tensor = tensor ? keep(device_.converted(tensor, type)) : Tensor{}; };
  for (Tensor* tensor : {&tensors.x, &tensors.d_y, &tensors.row_probe, &tensors.step_probe, &tensors.weight_probe}) {
    convert(*tensor);
  }
  std::ranges::for_each(tensors.initial, convert);
  for (SublayerWeights& sublayer : tensors.weights) {
    for (const check::WeightMember& member : check::kWeightMembers) convert(sublayer.*member.tensor);
  }
}

void StackProblem::make_outputs(StackTensors& tensors, DType type) {
  const auto like = [&](const Tensor& tensor) {
    return tensor ? keep({device_.backend(), type, tensor.steps, tensor.rows, tensor.width}) : Tensor{};
  };
  tensors.y =
      keep({device_.backend(), type, shape_.steps, shape_.batch, (shape_.bidirectional ? 2 : 1) * shape_.hidden});
  std::ranges::transform(tensors.initial, tensors.final.begin(), like);
  if (!training_) return;
  tensors.d_x = like(tensors.x);
  std::ranges::transform(tensors.initial, tensors.d_initial.begin(), like);
  tensors.d_weights = tensors.weights;
  for (SublayerWeights& sublayer : tensors.d_weights) {
    for (const check::WeightMember& member : check::kWeightMembers)
      sublayer.*member.tensor = like(sublayer.*member.tensor);
  }
}

const StackTensors& StackProblem::tensors(DType type) {
  if (!tensors_.contains(type)) {
    StackTensors tensors = tensors_.at(DType::f32);
    convert_inputs(tensors, type);
    make_outputs(tensors, type);
    tensors_[type] = tensors;
  }
  return tensors_.at(type);
}

Tensor StackProblem::packed(const Tensor& sequence) {
  if (!sequence) return {};
  const Index positions = std::accumulate(lengths_.begin(), lengths_.end(), Index{0});
  const Tensor matrix = keep({device_.backend(), sequence.type, 1, positions, sequence.width});
  std::vector<CopyOp> copies;
  for (Index step = 0, first = 0; step < sequence.steps; ++step) {
    const Index rows = std::ranges::count_if(lengths_, [step](Index length) { return length > step; });
    copies.push_back({.from = sequence.step(step).row_range(0, rows), .to = matrix.row_range(first, rows)});
    first += rows;
  }
  device_.backend().copy(copies, device_.stream());
  return matrix;
}

const StackTensors& StackProblem::packed_tensors(DType type) {
  if (!packed_tensors_.contains(type)) {
    StackTensors result = tensors(type);
    for (Tensor* input : {&result.x, &result.d_y, &result.step_probe}) *input = packed(*input);
    for (Tensor* output : {&result.y, &result.d_x}) {
      if (*output) *output = output->flat().row_range(0, result.x.rows);
    }
    packed_tensors_[type] = result;
  }
  return packed_tensors_.at(type);
}

void StackProblem::clear_answer(DType type) {
  const StackTensors& all = tensors(type);
  std::vector<Tensor> outputs{all.y, all.d_x};
  for (const StackState& state : {all.final, all.d_initial}) outputs.insert(outputs.end(), state.begin(), state.end());
  for (const SublayerWeights& sublayer : all.d_weights) {
    for (const check::WeightMember& member : check::kWeightMembers) outputs.push_back(sublayer.*member.tensor);
  }
  for (const Tensor& output : outputs) {
    if (output) device_.clear(output);
  }
}

check::Results StackProblem::answer(const StackTensors& tensors) const {
  check::Results results;
  const auto add = [&](const std::string& name, const Tensor& tensor, const Tensor& probe) {
    if (tensor) results[name] = device_.sketch(tensor.flat(), probe.flat());
  };
  add("y", tensors.y, tensors.step_probe);
  add("d_x", tensors.d_x, tensors.step_probe);
  for (int which = 0; which < description_of(shape_.cell).state_count(); ++which) {
    add(check::final_state_name(shape_.cell, which), tensors.final.at(which), tensors.row_probe);
    add(check::initial_gradient_name(shape_.cell, which), tensors.d_initial.at(which), tensors.row_probe);
  }
  const StackDescription stack = shape_.description(Precision::fp32, training_);
  for (int sublayer = 0; sublayer < std::ssize(tensors.d_weights); ++sublayer) {
    for (const check::WeightMember& member : check::kWeightMembers) {
      add(check::name_in_sublayer(stack, member.gradient_name, sublayer), tensors.d_weights[sublayer].*member.tensor,
          tensors.weight_probe);
    }
  }
  return results;
}

void StackProblem::use_all_rows() {
  if (!training_ || checked_rows_ == shape_.batch) return;
  const Tensor& like = tensors_.at(DType::f32).d_y;
  const Tensor d_y = keep(device_.random(like.steps, like.rows, like.width));
  for (const auto& entry : tensors_) device_.copy(d_y, entry.second.d_y);
}

}  // namespace elman::bench

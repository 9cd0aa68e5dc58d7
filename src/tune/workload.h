#pragma once

// Random arguments for a stack at its largest size, and a way to compare what two kernels make of them.

#include <vector>

#include "base/random.h"
#include "core/device_array.h"
#include "engine/stack.h"
#include "verify/compare.h"

namespace elman {

/// Random weights within this bound keep rounding errors from growing over any number of steps.
double weight_bound(const StackDescription& description, const WeightShape& shape);

class TuningWorkload {
 public:
  TuningWorkload(Backend& backend, const StackDescription& description, Stream& stream);

  /// Queues forward and, in training, backward.
  void queue_passes(Stack& stack, void* workspace, void* saved, Stream& stream) const;

  /// Fills every result with NaN.
  void poison();
  /// A few random projections of each row of the results, which stand for them at a fraction of their size.
  check::Results sketch() const;
  /// A result in which two sketches are further apart than two right answers can be, if there is one.
  std::optional<check::Deviation> disagreement(check::Results got, check::Results wanted) const;

 private:
  DeviceTensor random_tensor(SeededRandom& random, DType type, Index rows, Index width, double bound) const;
  DeviceTensor random_sequence(SeededRandom& random, Index width) const;
  void add_parameter(SeededRandom& random, const WeightShape& shape);
  void append_sketch(const DeviceTensor& tensor, reference::Vector& values) const;

  Backend& backend_;
  StackDescription description_;
  Stream& stream_;
  DeviceTensor x_, y_, d_y_, d_x_;
  std::vector<DeviceTensor> parameters_, gradients_;
  std::vector<SublayerWeights> weights_, d_weights_;
};

}  // namespace elman

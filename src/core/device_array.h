#pragma once

// Device memory that the host fills and reads back. Every transfer here waits, so none belongs in a training step.

#include <span>
#include <vector>

#include "core/backend.h"

namespace elman {

/// Rounds to nearest even. `to` holds values.size() elements of `type`.
void narrow_floats(std::span<const float> values, DType type, void* to);
void widen_floats(const void* from, DType type, std::span<float> values);
/// The nearest value that a matrix product of this precision can read.
float rounded_to(Precision precision, float value);

template <class Element>
class DeviceArray {
 public:
  DeviceArray() = default;
  /// The content starts undefined.
  DeviceArray(Backend& backend, Index count) : memory_(backend.allocate(count * kElementBytes)), count_(count) {}
  DeviceArray(Backend& backend, std::span<const Element> values, Stream& stream)
      : DeviceArray(backend, std::ssize(values)) {
    upload(values, stream);
  }

  /// Null if the array is empty.
  Element* data() const { return static_cast<Element*>(memory_.get()); }
  Index size() const { return count_; }
  Index bytes() const { return count_ * kElementBytes; }

  /// Fills the first values.size() elements.
  void upload(std::span<const Element> values, Stream& stream) {
    stream.copy_bytes(data(), values.data(), std::ssize(values) * kElementBytes);
    stream.synchronize();
  }

  std::vector<Element> download(Stream& stream) const {
    std::vector<Element> values(count_);
    stream.copy_bytes(values.data(), data(), bytes());
    stream.synchronize();
    return values;
  }

 private:
  static constexpr Index kElementBytes = sizeof(Element);
  Memory memory_;
  Index count_ = 0;
};

/// A dense tensor of any type that the host sees as floats.
class DeviceTensor {
 public:
  DeviceTensor() = default;
  /// The content starts undefined. The view is present even if it has no elements.
  DeviceTensor(Backend& backend, DType type, Index steps, Index rows, Index width);

  const Tensor& view() const { return view_; }
  /// Takes exactly view().size() values.
  void upload(std::span<const float> values, Stream& stream);
  std::vector<float> download(Stream& stream) const;
  /// Fills it with NaN.
  void poison(Stream& stream);

 private:
  Memory memory_;
  Tensor view_;
};

}  // namespace elman

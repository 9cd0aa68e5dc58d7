#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "core/device_array.h"
#include "model/description.h"

namespace elman {

struct ParameterInfo {
  std::string name;          ///< PyTorch's.
  std::vector<Index> shape;  ///< Of a vector or a matrix.
  float bound = 0;           ///< It starts uniform within this bound or, if that is zero, standard normal.
  /// If not empty, it starts as these values instead, repeated to its end.
  std::vector<float> pattern{};

  Index size() const { return shape.size() == 1 ? shape[0] : shape[0] * shape[1]; }
};

/// Validates the description, and lists its parameters from input to head.
std::vector<ParameterInfo> list_parameters(const ModelDescription& description);

/// For example "rnn.weight_ih_l0_reverse", from "rnn", "weight_ih", 0 and 1.
std::string sublayer_weight_name(std::string_view stack, std::string_view tensor, int layer, int direction);

/// Parameters on the host, by name, each row by row.
using Weights = std::map<std::string, std::vector<float>>;

/// PyTorch's distributions, in which W's bound follows the width of a head. Layer norm starts with gains of one and
/// biases of zero. A seed gives the same bits on every machine and standard library.
Weights initial_weights(const ModelDescription& description, std::uint64_t seed);

/// Where an embedding, the head, or a recurrent layer with both its directions lies in the flat array.
struct ParameterLayer {
  std::string first_parameter;
  bool recurrent = false;
  Index first = 0, size = 0;
};

/// A model's parameters, or their gradients, as one flat fp32 array on a device. The gaps between tensors hold zero.
class Parameters {
 public:
  /// All start at zero.
  Parameters(Backend& backend, const ModelDescription& description, Stream& stream);

  float* data() const { return values_.data(); }
  Index size() const { return values_.size(); }
  Tensor tensor(std::string_view name) const;
  float* vector(std::string_view name) const { return static_cast<float*>(tensor(name).data); }
  /// From input to head. Together they cover the array.
  std::vector<ParameterLayer> layers() const;

  /// `weights` must hold every parameter, and nothing else. Both wait for the stream.
  void upload(const Weights& weights, Stream& stream);
  Weights download(Stream& stream) const;

 private:
  std::vector<ParameterInfo> infos_;
  std::vector<Index> offsets_;
  DeviceArray<float> values_;
};

}  // namespace elman

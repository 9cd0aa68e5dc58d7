#pragma once

// Streaming in C++ (17 or later): a recurrent stack or a trained model that keeps its state from call to call. These
// classes own elman.h's handles and throw elman::Error. That header has each buffer's shape, and what a call may cost.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "elman/model.h"

namespace elman {
inline namespace v1 {

/// As elman_streamer_description.
struct StreamerOptions {
  std::string prefix{};
  std::optional<Cell> cell{};
  std::int64_t batch = 1;
  std::int64_t max_steps = 0;
  std::optional<Precision> precision{};
  bool int8 = false;  ///< Instead of `precision`.
  std::int64_t heads = 0;
  double cell_clip = 0;
};

using Weight = elman_weight;
using StreamerInfo = elman_streamer_info;

/// For one thread at a time. It may outlive its Device.
class Streamer : public detail::Owner<elman_streamer, elman_streamer_destroy> {
 public:
  /// From any safetensors file.
  Streamer(const Device& device, const std::string& path, const StreamerOptions& options = {}) {
    auto fields = fields_of(options);
    fields.path = path.c_str();
    own(elman_streamer_create, device.get(), &fields);
  }

  /// From tensors in host memory, which are copied.
  Streamer(const Device& device, const std::vector<Weight>& weights, const StreamerOptions& options = {}) {
    auto fields = fields_of(options);
    fields.weights = weights.data();
    fields.weight_count = weights.size();
    own(elman_streamer_create, device.get(), &fields);
  }

  StreamerInfo info() const {
    auto info = detail::sized<StreamerInfo>();
    detail::throw_unless_ok(elman_streamer_inspect(get(), &info));
    return info;
  }

  /// What each layer runs on.
  std::string describe() const { return elman_streamer_describe(get()); }

  /// x is [steps, B, I], and y [steps, B, D R].
  void run(const float* x, std::int64_t steps, float* y, const std::int32_t* lengths = nullptr) {
    detail::throw_unless_ok(elman_streamer_run(get(), x, steps, lengths, y));
  }

  /// The same on device memory, without waiting. `stream` is a cudaStream_t.
  void queue(const float* x, std::int64_t steps, float* y, const std::int32_t* lengths, void* stream) {
    detail::throw_unless_ok(elman_streamer_queue(get(), x, steps, lengths, y, stream));
  }

  /// State 0 is h, 1 is c, and 2 and 3 are the sLSTM's n and m: [L D, B, width], or [L D, width] for one row.
  std::vector<float> state(int which = 0, std::int64_t row = ELMAN_ALL_ROWS) const {
    const StreamerInfo sizes = info();
    const std::int64_t rows = sizes.layers * sizes.directions * (row == ELMAN_ALL_ROWS ? sizes.batch : 1);
    std::vector<float> values(static_cast<std::size_t>(rows * (which == 0 ? sizes.output : sizes.hidden)));
    detail::throw_unless_ok(elman_streamer_get_state(get(), which, row, values.data(), values.size()));
    return values;
  }

  void set_state(const std::vector<float>& values, int which = 0, std::int64_t row = ELMAN_ALL_ROWS) {
    detail::throw_unless_ok(elman_streamer_set_state(get(), which, row, values.data(), values.size()));
  }

  void reset(std::int64_t row = ELMAN_ALL_ROWS) { detail::throw_unless_ok(elman_streamer_reset(get(), row)); }

 private:
  static elman_streamer_description fields_of(const StreamerOptions& options) {
    if (options.int8 && options.precision) {
      throw Error(Error::Kind::invalid_argument, "both int8 and a precision were given; give one of them");
    }
    auto fields = detail::sized<elman_streamer_description>();
    fields.prefix = options.prefix.c_str();
    if (options.cell) fields.cell = detail::code_of(*options.cell);
    if (options.precision) fields.precision = detail::code_of(*options.precision);
    if (options.int8) fields.precision = ELMAN_INT8;
    fields.batch = options.batch;
    fields.max_steps = options.max_steps;
    fields.heads = options.heads;
    fields.cell_clip = options.cell_clip;
    return fields;
  }
};

/// A trained model of one direction, on rows that come a piece at a time. It may outlive its Model.
class ModelStream : public detail::Owner<elman_model_stream, elman_model_stream_destroy> {
 public:
  explicit ModelStream(const Model& model, std::int64_t batch = 1) {
    own(elman_model_stream_create, model.get(), batch);
  }

  /// The ids of a piece of text, which is not trimmed.
  std::vector<std::int32_t> encode(std::string_view text) {
    const std::int32_t* ids = nullptr;
    std::size_t count = 0;
    detail::throw_unless_ok(elman_model_stream_encode(get(), detail::view_of(text), &ids, &count));
    return {ids, ids + count};
  }

  /// As Model::logits, but each row goes on from where it was.
  void logits(const Batch& batch, float* logits, std::size_t count) {
    const Batch whole = detail::sized(batch);
    detail::throw_unless_ok(elman_model_stream_logits(get(), &whole, logits, count));
  }

  void reset(std::int64_t row = ELMAN_ALL_ROWS) { detail::throw_unless_ok(elman_model_stream_reset(get(), row)); }
};

}  // namespace v1
}  // namespace elman

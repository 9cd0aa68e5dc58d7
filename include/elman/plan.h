#pragma once

// The plan level in C++ (17 or later): a recurrent stack and a fused loss, on the caller's memory and stream. These
// classes own elman.h's handles and throw elman::Error. That header has each buffer's shape, ownership and aliasing.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "elman/elman.h"
#include "elman/error.h"
#include "elman/types.h"

namespace elman {
inline namespace v1 {
namespace detail {

inline void throw_unless_ok(elman_status status) {
  if (status != ELMAN_OK) throw Error(static_cast<Error::Kind>(status - ELMAN_INVALID_ARGUMENT), elman_last_error());
}

constexpr std::int32_t code_of(Cell cell) { return ELMAN_TANH + static_cast<std::int32_t>(cell); }
constexpr std::int32_t code_of(Precision precision) { return ELMAN_FP32 + static_cast<std::int32_t>(precision); }

template <class Struct>
Struct sized(Struct fields = {}) {
  fields.size = sizeof(Struct);
  return fields;
}

/// Owns a handle, and can be moved.
template <class Handle, void (*kDestroy)(Handle*)>
class Owner {
 public:
  /// For elman.h's functions.
  Handle* get() const { return handle_.get(); }

 protected:
  /// `create` takes the arguments, then the place for the handle.
  template <class Create, class... Arguments>
  void own(Create create, Arguments... arguments) {
    Handle* handle = nullptr;
    throw_unless_ok(create(arguments..., &handle));
    handle_.reset(handle);
  }

 private:
  std::unique_ptr<Handle, void (*)(Handle*)> handle_{nullptr, kDestroy};
};

}  // namespace detail

/// Its plans take turns, so open one for each thread or stream that is to run on its own.
class Device : public detail::Owner<elman_device, elman_device_destroy> {
 public:
  /// "auto", "cpu", "cuda" or "cuda:N". `threads` is for the CPU; zero is one for each core.
  explicit Device(const std::string& name = "auto", int threads = 0) { own(elman_device_open, name.c_str(), threads); }

  std::string describe() const { return elman_device_describe(get()); }
};

/// As elman_stack_description.
struct StackDescription {
  Cell cell = Cell::lstm;
  Precision precision = Precision::fp32;
  std::int64_t input = 0;
  std::int64_t hidden = 0;
  std::int64_t projection = 0;
  std::int64_t max_steps = 0;
  std::int64_t max_batch = 0;
  int layers = 1;
  bool bidirectional = false;
  bool bias = true;
  bool training = false;
  float dropout = 0;
  float recurrent_dropout = 0;
  int kernel = 0;
  int streams = 0;
  std::int64_t memory_budget = 0;
  const std::uint8_t* reverse = nullptr;
  bool takes_reset_states = false;
  bool gives_step_states = false;
  bool backward_takes_weights = false;
  bool fp32_weights = false;
  std::int64_t max_real_steps = 0;
  bool parallel_time = false;
  std::int64_t groups = 1;
  bool gate_inputs = false;
  bool layer_norm = false;
  double cell_clip = 0;
};

/// These are C's structs. Zero them, as `{}` and designated initialisers do; their `size` is set for you.
using StackRun = elman_stack_run;
using StackGradients = elman_stack_gradients;
using LossRun = elman_loss_run;

class Stack : public detail::Owner<elman_stack, elman_stack_destroy> {
 public:
  Stack(const Device& device, const StackDescription& description) {
    auto fields = detail::sized<elman_stack_description>();
    fields.cell = detail::code_of(description.cell);
    fields.precision = detail::code_of(description.precision);
    fields.input = description.input;
    fields.hidden = description.hidden;
    fields.projection = description.projection;
    fields.max_steps = description.max_steps;
    fields.max_batch = description.max_batch;
    fields.layers = description.layers;
    fields.bidirectional = description.bidirectional ? 1 : 0;
    fields.no_bias = description.bias ? 0 : 1;
    fields.training = description.training ? 1 : 0;
    fields.dropout = description.dropout;
    fields.recurrent_dropout = description.recurrent_dropout;
    fields.kernel = description.kernel;
    fields.streams = description.streams;
    fields.memory_budget = description.memory_budget;
    fields.reverse = description.reverse;
    fields.takes_reset_states = description.takes_reset_states ? 1 : 0;
    fields.gives_step_states = description.gives_step_states ? 1 : 0;
    fields.backward_takes_weights = description.backward_takes_weights ? 1 : 0;
    fields.fp32_weights = description.fp32_weights ? 1 : 0;
    fields.max_real_steps = description.max_real_steps;
    fields.parallel_time = description.parallel_time ? 1 : 0;
    fields.groups = description.groups;
    fields.gate_inputs = description.gate_inputs ? 1 : 0;
    fields.layer_norm = description.layer_norm ? 1 : 0;
    fields.cell_clip = description.cell_clip;
    own(elman_stack_create, device.get(), &fields);
  }

  std::size_t workspace_bytes() const { return elman_stack_workspace_bytes(get()); }
  std::size_t saved_bytes() const { return elman_stack_saved_bytes(get()); }
  /// Which kernels were chosen, and why.
  std::string describe() const { return elman_stack_describe(get()); }

  /// `stream` is a cudaStream_t, or null on the CPU.
  void forward(const StackRun& run, void* stream = nullptr) const {
    const StackRun whole = detail::sized(run);
    detail::throw_unless_ok(elman_stack_forward(get(), &whole, stream));
  }

  void backward(const StackRun& run, const StackGradients& gradients, void* stream = nullptr) const {
    const StackRun whole = detail::sized(run);
    const StackGradients wanted = detail::sized(gradients);
    detail::throw_unless_ok(elman_stack_backward(get(), &whole, &wanted, stream));
  }
};

/// As elman_loss_description.
struct LossDescription {
  Precision precision = Precision::fp32;
  std::int64_t max_rows = 0;
  std::int64_t width = 0;
  std::int64_t classes = 0;
};

class Loss : public detail::Owner<elman_loss, elman_loss_destroy> {
 public:
  Loss(const Device& device, const LossDescription& description) {
    auto fields = detail::sized<elman_loss_description>();
    fields.precision = detail::code_of(description.precision);
    fields.max_rows = description.max_rows;
    fields.width = description.width;
    fields.classes = description.classes;
    own(elman_loss_create, device.get(), &fields);
  }

  std::size_t workspace_bytes() const { return elman_loss_workspace_bytes(get()); }

  void compute(const LossRun& run, void* stream = nullptr) const {
    const LossRun whole = detail::sized(run);
    detail::throw_unless_ok(elman_loss_compute(get(), &whole, stream));
  }
};

}  // namespace v1
}  // namespace elman

#include "inference/streaming/streamer.h"

#include <algorithm>
#include <limits>

#include "api/device.h"
#include "api/sole_use.h"
#include "base/unicode.h"

struct elman_streamer {
  std::shared_ptr<elman::api::Device> device;
  std::int32_t precision = 0;
  std::string description;
  /// On a GPU: what the device needs in order to queue on a stream of the caller's, and the events that tie that stream
  /// to the streamer's own.
  elman::Memory workspace;
  std::unique_ptr<elman::Event> ready, done;
  elman::api::SoleUse use;
  std::unique_ptr<elman::Streamer> streamer;
};

namespace elman::api {
namespace {

StoredTensor copy_of(const elman_tensor& given, const std::string& name) {
  const Tensor view = input_of(given, name);
  require(view || view.size() == 0, "{} is a null pointer", name);
  StoredTensor copy{{view.steps, view.rows, view.width}, std::vector<float>(view.size())};
  while (copy.shape.size() > 1 && copy.shape.front() == 1) copy.shape.erase(copy.shape.begin());
  for (Index row = 0; view && row < view.steps * view.rows; ++row) {
    widen_floats(view.step(row / view.rows).row_range(row % view.rows, 1).data, view.type,
                 std::span(copy.values).subspan(row * view.width, view.width));
  }
  return copy;
}

TensorFile weights_of(const elman_streamer_description& asked, std::string_view prefix) {
  const auto is_chosen = [prefix](std::string_view name) { return names_a_weight(name, prefix); };
  require(!asked.path || asked.weight_count == 0, "both weights and a path were given; give one of them");
  if (asked.path) return read_any_safetensors(asked.path, is_chosen);
  TensorFile file;
  for (const elman_weight& weight : given_array(asked.weights, asked.weight_count, "weights")) {
    const std::string name = &given(weight.name, "a weight's name");
    const bool is_new =
        file.tensors.emplace(name, is_chosen(name) ? copy_of(weight.tensor, excerpt(name)) : StoredTensor{}).second;
    require(is_new, "two weights are named {}; give each once", excerpt(name));
  }
  return file;
}

std::unique_ptr<elman_streamer> create_streamer(const std::shared_ptr<Device>& device,
                                                const elman_streamer_description& asked) {
  Backend& backend = device->backend();
  const StreamerOptions options{.precision = inference_precision(asked.precision, backend),
                                .int8 = asked.precision == ELMAN_INT8,
                                .batch = asked.batch == 0 ? 1 : asked.batch,
                                .max_steps = asked.max_steps};
  const std::string_view prefix = asked.prefix ? asked.prefix : "";
  const TensorFile file = weights_of(asked, prefix);
  require(asked.cell_clip >= 0, "cell_clip is {}, and must be positive, or zero for none", asked.cell_clip);
  using Float = std::numeric_limits<float>;
  StackHints hints;
  if (asked.cell_clip > 0)
    hints.cell_clip = static_cast<float>(std::clamp<double>(asked.cell_clip, Float::min(), Float::max()));
  if (asked.cell != 0) hints.cell = cell_of(asked.cell);
  if (asked.heads != 0) hints.heads = asked.heads;
  const NamedStack stack = find_stack(file, prefix, hints);

  auto made = std::make_unique<elman_streamer>();
  made->device = device;
  made->precision = options.int8 ? ELMAN_INT8 : ELMAN_FP32 + static_cast<std::int32_t>(options.precision);
  device->plan([&] {
    made->streamer = std::make_unique<Streamer>(backend, stack, options);
    made->workspace = backend.allocate(device->workspace_bytes(0));
    made->ready = backend.create_event();
    made->done = backend.create_event();
  });
  made->description = made->streamer->describe();
  return made;
}

/// Puts the call after the work of the caller's stream, and that stream's later work after the call.
void queue_on(elman_streamer& handle, const StreamCall& call, void* stream) {
  Device& device = *handle.device;
  Stream& own = handle.streamer->stream();
  device.run(stream, {handle.workspace.get(), static_cast<std::size_t>(device.workspace_bytes(0))},
             [&](Stream& callers) {
               callers.record(*handle.ready);
               own.wait(*handle.ready);
               handle.streamer->queue(call);
               own.record(*handle.done);
               callers.wait(*handle.done);
             });
}

template <class Work>
elman_status in_sole_use(elman_streamer* streamer, const Work& work) noexcept {
  return guarded([&] {
    const std::scoped_lock use(given(streamer, "the streamer").use);
    work(*streamer->streamer);
  });
}

}  // namespace
}  // namespace elman::api

using namespace elman;
using namespace elman::api;

elman_status elman_streamer_create(elman_device* device, const elman_streamer_description* description,
                                   elman_streamer** streamer) {
  return create(
      streamer,
      [&] { return create_streamer(given(device, "the device").shared, read(description, "the description")); },
      as_streamer_field);
}

void elman_streamer_destroy(elman_streamer* streamer) { delete streamer; }

const char* elman_streamer_describe(const elman_streamer* streamer) {
  return streamer ? streamer->description.c_str() : "";
}

elman_status elman_streamer_inspect(const elman_streamer* streamer, elman_streamer_info* info) {
  return guarded([&] {
    const StackDescription& stack = given(streamer, "the streamer").streamer->description();
    const CellDescription& cell = description_of(stack.cell);
    const auto named = std::ranges::find(named_cells(), cell.users_name(), [](Cell each) { return name_of(each); });
    const elman_streamer_info known{.cell = ELMAN_TANH + static_cast<int>(*named),
                                    .precision = streamer->precision,
                                    .input = stack.input,
                                    .hidden = stack.hidden,
                                    .output = stack.output(),
                                    .layers = stack.layers,
                                    .directions = stack.directions(),
                                    .states = cell.state_count(),
                                    .batch = stack.max_batch,
                                    .heads = stack.groups,
                                    .layer_norm = cell.normalises ? 1 : 0};
    write(known, info, "info");
  });
}

elman_status elman_streamer_run(elman_streamer* streamer, const float* x, int64_t steps, const int32_t* lengths,
                                float* y) {
  return in_sole_use(streamer, [&](Streamer& stack) {
    const Backend& backend = streamer->device->backend();
    const auto is_on_gpu = [&](const float* pointer) {
      return backend.info().gpu && pointer && backend.can_address(pointer);
    };
    is_on_gpu(x) || is_on_gpu(y) ? queue_on(*streamer, {x, steps, lengths, y}, nullptr)
                                 : stack.queue({x, steps, lengths, y});
    stack.stream().synchronize();
  });
}

elman_status elman_streamer_queue(elman_streamer* streamer, const float* x, int64_t steps, const int32_t* lengths,
                                  float* y, void* stream) {
  return in_sole_use(streamer, [&](Streamer& stack) {
    const Device& device = *streamer->device;
    device.require_here(x, "x");
    device.require_here(y, "y");
    if (device.backend().info().gpu) return queue_on(*streamer, {x, steps, lengths, y}, stream);
    require(!stream, "the CPU has no streams; give a null one");
    stack.queue({x, steps, lengths, y});
  });
}

elman_status elman_streamer_get_state(elman_streamer* streamer, int32_t which, int64_t row, float* values,
                                      size_t count) {
  return in_sole_use(
      streamer, [&](Streamer& stack) { stack.read_state(which, row_of(row), given_array(values, count, "values")); });
}

elman_status elman_streamer_set_state(elman_streamer* streamer, int32_t which, int64_t row, const float* values,
                                      size_t count) {
  return in_sole_use(
      streamer, [&](Streamer& stack) { stack.write_state(which, row_of(row), given_array(values, count, "values")); });
}

elman_status elman_streamer_reset(elman_streamer* streamer, int64_t row) {
  return in_sole_use(streamer, [&](Streamer& stack) { stack.reset(row_of(row)); });
}

#include "api/boundary.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <new>
#include <stdexcept>

#include "core/cell_list.h"
#include "engine/fixed_weights.h"

namespace elman::api {
namespace {

/// Of a fixed size, so that running out of memory can be reported too.
thread_local std::array<char, 2048> last_error{};

elman_status report(elman_status status, std::string_view message) {
  const std::size_t length = message.copy(last_error.data(), last_error.size() - 1);
  last_error[length] = '\0';
  return status;
}

elman_status status_of(Error::Kind kind) {
  switch (kind) {
    case Error::Kind::invalid_argument:
      return ELMAN_INVALID_ARGUMENT;
    case Error::Kind::bad_input:
      return ELMAN_BAD_INPUT;
    case Error::Kind::unsupported:
      return ELMAN_UNSUPPORTED;
    case Error::Kind::out_of_memory:
      return ELMAN_OUT_OF_MEMORY;
    case Error::Kind::failed:
      break;
  }
  return ELMAN_FAILED;
}

elman_status report_spelt(const Error& error, SpellSetting spelling) noexcept {
  try {
    return report(status_of(error.kind()), message_of(error).text(spelling));
  } catch (const std::bad_alloc&) {
    return report(status_of(error.kind()), error.what());
  }
}

DType type_of(Index code, std::string_view name) {
  require(code == ELMAN_FP32 || code == ELMAN_BF16 || code == ELMAN_FP16,
          "{} has type {}, and must have ELMAN_FP32, ELMAN_BF16 or ELMAN_FP16", name, code);
  return code == ELMAN_FP32 ? DType::f32 : code == ELMAN_BF16 ? DType::bf16 : DType::f16;
}

/// Whether the rows lie apart, step by step or row by row.
bool rows_are_distinct(const Tensor& tensor) {
  const auto nested = [&tensor](Index inner, Index inner_stride, Index outer, Index outer_stride) {
    return (inner == 1 || inner_stride >= tensor.width) &&
           (outer == 1 || outer_stride >= (inner - 1) * inner_stride + tensor.width);
  };
  return nested(tensor.rows, tensor.row_stride, tensor.steps, tensor.step_stride) ||
         nested(tensor.steps, tensor.step_stride, tensor.rows, tensor.row_stride);
}

}  // namespace

elman_status report_current_exception(SpellSetting spelling) noexcept {
  try {
    throw;
  } catch (const Error& error) {
    return report_spelt(error, spelling);
  } catch (const std::bad_alloc&) {
    return report(ELMAN_OUT_OF_MEMORY, "the machine is out of memory");
  } catch (const std::length_error&) {
    return report(ELMAN_OUT_OF_MEMORY, "a size is more than the machine's memory could hold");
  } catch (const std::exception& error) {
    return report(ELMAN_FAILED, error.what());
  } catch (...) {
    return report(ELMAN_FAILED, "an exception of an unknown type was thrown");
  }
}

std::size_t declared_size(const void* theirs, std::string_view name) {
  constexpr std::size_t kLargestStruct = 4096;
  require(theirs != nullptr, "{} is a null pointer", name);
  std::size_t size = 0;
  std::memcpy(&size, theirs, sizeof(size));
  require(size > sizeof(size) && size <= kLargestStruct && size % sizeof(size) == 0,
          "the size of {} is {}; set it to the struct's sizeof", name, size);
  return size;
}

void copy_struct(const void* theirs, std::span<std::byte> ours, std::string_view name) {
  const std::span bytes(static_cast<const std::byte*>(theirs), declared_size(theirs, name));
  const std::size_t shared = std::min(bytes.size(), ours.size());
  if (std::ranges::any_of(bytes.subspan(shared), [](std::byte byte) { return byte != std::byte{}; })) {
    fail(Error::Kind::unsupported, "{} sets a field that elman {} does not have; use a newer elman", name,
         elman_version());
  }
  std::memcpy(ours.data(), theirs, shared);
}

void fill_struct(std::span<const std::byte> ours, void* theirs, std::string_view name) {
  const std::size_t size = declared_size(theirs, name);
  std::memset(theirs, 0, size);
  std::memcpy(theirs, ours.data(), std::min(size, ours.size()));
  std::memcpy(theirs, &size, sizeof(size));
}

bool is_set(const volatile std::int32_t* flag) {
  return flag != nullptr && __atomic_load_n(flag, __ATOMIC_RELAXED) != 0;
}

void require_within(std::string_view name, Index value, Index least, Index most) {
  require(value >= least && value <= most, "{} is {}, and must be from {} to {}", name, value, least, most);
}

Cell cell_of(Index code) {
  require(code >= ELMAN_TANH && code - ELMAN_TANH < std::ssize(named_cells()),
          "the cell is {}, and must be one of the cells' constants, such as ELMAN_LSTM", code);
  return named_cells()[code - ELMAN_TANH];
}

Precision precision_of(Index code) {
  require(code >= ELMAN_FP32 && code <= ELMAN_FP16,
          "the precision is {}, and must be ELMAN_FP32, ELMAN_TF32, ELMAN_BF16 or ELMAN_FP16", code);
  return kPrecisions[code - ELMAN_FP32];
}

Precision inference_precision(Index code, Backend& backend) {
  if (code == ELMAN_INT8) require_int8(backend);
  const Precision precision = code == 0 || code == ELMAN_INT8 ? backend.info().default_precision : precision_of(code);
  backend.plan_loss({.precision = precision, .rows = 1, .width = 1, .classes = 1});
  return precision;
}

Tensor input_of(const elman_tensor& tensor, std::string_view name) {
  if (!tensor.data) return {.steps = tensor.steps, .rows = tensor.rows, .width = tensor.width};
  const DType type = type_of(tensor.type, name);
  require(std::min({tensor.steps, tensor.rows, tensor.width, tensor.step_stride, tensor.row_stride}) >= 0,
          "{} has a negative size or stride", name);
  const auto product = [](Index a, Index b) { return static_cast<double>(a) * static_cast<double>(b); };
  constexpr double kMostElements = 0x1p56;
  require(std::max({product(tensor.steps, tensor.step_stride), product(tensor.rows, tensor.row_stride),
                    product(tensor.steps, tensor.rows) * static_cast<double>(tensor.width)}) < kMostElements,
          "{} spans more than any memory holds", name);
  require(reinterpret_cast<std::uintptr_t>(tensor.data) % size_of(type) == 0, "{} is not aligned to its elements",
          name);
  return {tensor.data, type, tensor.steps, tensor.rows, tensor.width, tensor.step_stride, tensor.row_stride};
}

Tensor output_of(const elman_tensor& tensor, std::string_view name) {
  if (!tensor.data) return {};
  const Tensor view = input_of(tensor, name);
  require(view.size() == 0 || rows_are_distinct(view), "the strides of {} make its rows overlap", name);
  return view;
}

}  // namespace elman::api

const char* elman_last_error(void) { return elman::api::last_error.data(); }

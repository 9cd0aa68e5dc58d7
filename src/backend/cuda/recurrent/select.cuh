#pragma once

// Turns an Instance into template arguments.

#include "backend/cuda/recurrent/instances.h"
#include "formats.cuh"

namespace elman::cuda {

template <class Select>
auto select_tensor_core_format(Precision precision, Select select) {
  if (precision == Precision::tf32) return select(kernels::Tf32{});
  return precision == Precision::bf16 ? select(kernels::Bf16{}) : select(kernels::Fp16{});
}

// NOLINTBEGIN(misc-redundant-expression): it overlooks template arguments.
/// Gives `Family::kernel<variant, Type, Format, pass>()`. For a cell that does not have the kernel, nothing is compiled
/// and the result is null.
template <class Family, class Type>
typename Family::Pointer select_tensor_core_kernel([[maybe_unused]] const Instance& instance) {
  if constexpr (Type::kDescription.has(Family::kKernel)) {
    return select_tensor_core_format(instance.precision, [&]<class Format>(Format) -> typename Family::Pointer {
      if (instance.pass == Pass::forward) {
        return instance.variant == 0 ? Family::template kernel<0, Type, Format, Pass::forward>()
                                     : Family::template kernel<1, Type, Format, Pass::forward>();
      }
      return instance.variant == 0 ? Family::template kernel<0, Type, Format, Pass::backward>()
                                   : Family::template kernel<1, Type, Format, Pass::backward>();
    });
  } else {
    return nullptr;
  }
}
// NOLINTEND(misc-redundant-expression)

}  // namespace elman::cuda

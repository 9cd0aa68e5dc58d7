#pragma once

#include "backend/cuda/recurrent/select.cuh"
#include "recurrent/normalised_step.cuh"

namespace elman::cuda {

template <class Type, class Format, Pass kPass>
PointwiseKernel plain_step_kernel() {
  if constexpr (Type::kDescription.normalises) {
    return kernels::normalised_step<Type, Format, kPass>;
  } else {
    return kernels::pointwise_step<Type, Format, kPass>;
  }
}

template <class Type>
PointwiseKernel PlainStepKernels<Type>::find(const Instance& instance) {
  const auto in_format = [&]<class Format>(Format) -> PointwiseKernel {
    if (instance.pass == Pass::forward) return plain_step_kernel<Type, Format, Pass::forward>();
    return plain_step_kernel<Type, Format, Pass::backward>();
  };
  return instance.precision == Precision::fp32 ? in_format(kernels::Fp32{})
                                               : select_tensor_core_format(instance.precision, in_format);
}

}  // namespace elman::cuda

#include <limits>

#include "backend/cuda/operations.h"
#include "base/fail.h"

namespace elman::cuda {
namespace {

cudaDataType data_type(DType type) {
  return type == DType::bf16 ? CUDA_R_16BF : type == DType::f16 ? CUDA_R_16F : CUDA_R_32F;
}

int narrow(Index size) {
  require(size <= std::numeric_limits<int>::max(), "a matrix side of {} is more than cuBLAS takes", size);
  return static_cast<int>(size);
}

int leading_dimension(const Tensor& matrix) { return narrow(greater(matrix.row_stride, matrix.width)); }

void multiply(const GemmOp& op, const kernels::GemmFactors* factors, cublasPointerMode_t where, CudaStream& stream) {
  if (op.c.size() == 0) return;
  const Index depth = op.transpose_a ? op.a.rows : op.a.width;
  if (depth == 0) {
    const CopyOp zeros{.to = op.c, .groups = {.count = narrow(op.count), .to_pitch = narrow(op.c_pitch)}};
    if (!op.accumulate) copy({&zeros, 1}, stream);
    return;
  }
  const float* beta = op.accumulate ? &factors->one : &factors->zero;
  const DeviceScope scope(stream.device());
  check(cublasSetPointerMode(stream.blas(), where), "setting its pointer mode");
  // cuBLAS is column-major, so it is asked for c' = b' a'.
  const cublasOperation_t of_b = op.transpose_b ? CUBLAS_OP_T : CUBLAS_OP_N,
                          of_a = op.transpose_a ? CUBLAS_OP_T : CUBLAS_OP_N;
  const int m = narrow(op.c.width), n = narrow(op.c.rows), k = narrow(depth);
  const int a_stride = leading_dimension(op.a), b_stride = leading_dimension(op.b), c_stride = leading_dimension(op.c);
  const cudaDataType a_type = data_type(op.a.type), b_type = data_type(op.b.type), c_type = data_type(op.c.type);
  const cublasComputeType_t compute =
      op.precision == Precision::tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
  check(op.count == 1
            ? cublasGemmEx(stream.blas(), of_b, of_a, m, n, k, &factors->product, op.b.data, b_type, b_stride,
                           op.a.data, a_type, a_stride, beta, op.c.data, c_type, c_stride, compute, CUBLAS_GEMM_DEFAULT)
            : cublasGemmStridedBatchedEx(stream.blas(), of_b, of_a, m, n, k, &factors->product, op.b.data, b_type,
                                         b_stride, op.b_pitch, op.a.data, a_type, a_stride, op.a_pitch, beta, op.c.data,
                                         c_type, c_stride, op.c_pitch, narrow(op.count), compute, CUBLAS_GEMM_DEFAULT),
        "multiplying matrices");
}

}  // namespace

void gemm(const GemmOp& op, CudaStream& stream) {
  const kernels::GemmFactors plain;
  multiply(op, &plain, CUBLAS_POINTER_MODE_HOST, stream);
}

void scaled_gemm(const GemmOp& op, const kernels::GemmFactors* factors, CudaStream& stream) {
  multiply(op, factors, CUBLAS_POINTER_MODE_DEVICE, stream);
}

}  // namespace elman::cuda

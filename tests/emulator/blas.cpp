#include <cublas_v2.h>

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "base/arithmetic.h"
#include "emulator/machine.h"
#include "emulator/memory.h"
#include "emulator/numbers.h"
#include "emulator/product.h"
#include "emulator/streams.h"

using namespace elman;
using namespace elman::emulator;

struct cublasContext {
  int device = 0;
  cudaStream_t stream = nullptr;
  std::span<std::byte> workspace;
  bool factors_on_device = false;
};

namespace {

/// Column-major, as the product sees it: after any transposition.
struct Matrix {
  void* data;
  cudaDataType type;
  Index rows, columns;
  Index stride;
  bool transposed = false;

  Index element_bytes() const { return type == CUDA_R_32F ? 4 : 2; }
  void skip(Index elements) { data = static_cast<std::byte*>(data) + elements * element_bytes(); }
  Index offset(Index row, Index column) const { return transposed ? row * stride + column : column * stride + row; }
  bool valid() const { return rows >= 0 && columns >= 0 && stride >= greater<Index>(transposed ? columns : rows, 1); }

  void require_on(int device, const char* what) const {
    if (rows == 0 || columns == 0) return;
    require_reachable(data, (offset(rows - 1, columns - 1) + 1) * element_bytes(), device, what);
    if (reinterpret_cast<std::uintptr_t>(data) % element_bytes() != 0) fault("{} is misaligned", what);
  }

  float get(Index row, Index column) const {
    if (type == CUDA_R_32F) return static_cast<const float*>(data)[offset(row, column)];
    const std::uint16_t bits = static_cast<const std::uint16_t*>(data)[offset(row, column)];
    return type == CUDA_R_16BF ? from_bf16(bits) : from_f16(bits);
  }

  void set(Index row, Index column, float value) const {
    if (type == CUDA_R_32F) {
      static_cast<float*>(data)[offset(row, column)] = value;
    } else {
      static_cast<std::uint16_t*>(data)[offset(row, column)] = type == CUDA_R_16BF ? to_bf16(value) : to_f16(value);
    }
  }
};

/// Alpha or beta. On the host it is read at the call, and on the device when the product runs.
class Factor {
 public:
  Factor(const void* pointer, bool on_device) : pointer_(static_cast<const float*>(pointer)) {
    if (!on_device) host_value_ = *pointer_;
  }

  float read(int device) const {
    if (host_value_) return *host_value_;
    require_reachable(pointer_, sizeof(float), device, "cuBLAS's alpha or beta");
    return *pointer_;
  }

 private:
  const float* pointer_;
  std::optional<float> host_value_;
};

struct Gemm {
  Matrix a, b, c;
  Factor product_factor, c_factor;
  bool tf32;

  float operand(const Matrix& matrix, Index row, Index column) const {
    return tf32 ? to_tf32(matrix.get(row, column)) : matrix.get(row, column);
  }

  void run(int device) const {
    a.require_on(device, "cuBLAS's matrix A");
    b.require_on(device, "cuBLAS's matrix B");
    c.require_on(device, "cuBLAS's matrix C");
    const float alpha = product_factor.read(device), beta = c_factor.read(device);
    const Index depth = a.columns, columns = round_up(c.columns, kColumnsAtOnce);
    std::vector<float> right(columns * depth);
    for (Index n = 0; n < c.columns; ++n) {
      for (Index k = 0; k < depth; ++k) right[n * depth + k] = operand(b, k, n);
    }
    std::vector<PanelColumn> left(depth), sums(columns);
    for (Index first = 0; first < c.rows; first += kPanelRows) {
      const Index rows = lesser<Index>(kPanelRows, c.rows - first);
      for (Index k = 0; k < depth; ++k) {
        for (Index m = 0; m < rows; ++m) left[k].at[m] = operand(a, first + m, k);
      }
      std::ranges::fill(sums, PanelColumn{});
      multiply_panel(sums.data(), left.data(), right.data(), columns, depth);
      for (Index n = 0; n < c.columns; ++n) {
        for (Index m = 0; m < rows; ++m) {
          c.set(first + m, n, alpha * sums[n].at[m] + (beta == 0 ? 0 : beta * c.get(first + m, n)));
        }
      }
    }
  }
};

bool supported(const Gemm& gemm, cublasComputeType_t compute) {
  const cudaDataType type = gemm.a.type;
  return gemm.b.type == type && (gemm.c.type == type || gemm.c.type == CUDA_R_32F) &&
         (type == CUDA_R_32F || compute == CUBLAS_COMPUTE_32F) && (type != CUDA_R_16BF || gpu().arch >= 80);
}

}  // namespace

const char* cublasGetStatusString(cublasStatus_t status) {
  if (status == CUBLAS_STATUS_INVALID_VALUE) return "a size or leading dimension is invalid";
  if (status == CUBLAS_STATUS_NOT_SUPPORTED) return "these types are not supported together";
  return status == CUBLAS_STATUS_SUCCESS ? "success" : "the work could not be queued";
}

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  const auto lock = enter();
  if (refuse_during_capture() != cudaSuccess) return CUBLAS_STATUS_ALLOC_FAILED;
  *handle = new cublasContext;
  cudaGetDevice(&(*handle)->device);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
  delete handle;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetMathMode(cublasHandle_t /*handle*/, cublasMath_t /*mode*/) { return CUBLAS_STATUS_SUCCESS; }

cublasStatus_t cublasSetPointerMode(cublasHandle_t handle, cublasPointerMode_t mode) {
  handle->factors_on_device = mode == CUBLAS_POINTER_MODE_DEVICE;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  handle->workspace = {};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void* workspace, std::size_t bytes) {
  handle->workspace = {static_cast<std::byte*>(workspace), bytes};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGemmStridedBatchedEx(cublasHandle_t handle, cublasOperation_t a_operation,
                                          cublasOperation_t b_operation, int m, int n, int k, const void* alpha,
                                          const void* a, cudaDataType a_type, int a_stride, std::int64_t a_pitch,
                                          const void* b, cudaDataType b_type, int b_stride, std::int64_t b_pitch,
                                          const void* beta, void* c, cudaDataType c_type, int c_stride,
                                          std::int64_t c_pitch, int count, cublasComputeType_t compute,
                                          cublasGemmAlgo_t /*algorithm*/) {
  const auto lock = enter();
  const Gemm gemm{.a = {const_cast<void*>(a), a_type, m, k, a_stride, a_operation == CUBLAS_OP_T},
                  .b = {const_cast<void*>(b), b_type, k, n, b_stride, b_operation == CUBLAS_OP_T},
                  .c = {c, c_type, m, n, c_stride},
                  .product_factor = {alpha, handle->factors_on_device},
                  .c_factor = {beta, handle->factors_on_device},
                  .tf32 = compute == CUBLAS_COMPUTE_32F_FAST_TF32 && gpu().arch >= 80};
  if (!gemm.a.valid() || !gemm.b.valid() || !gemm.c.valid()) return CUBLAS_STATUS_INVALID_VALUE;
  if (!supported(gemm, compute)) return CUBLAS_STATUS_NOT_SUPPORTED;
  int device = 0;
  cudaGetDevice(&device);
  if (device != handle->device || device != device_of(handle->stream)) return CUBLAS_STATUS_EXECUTION_FAILED;
  ++tally().gemms;
  // Spoiling the start of the workspace is enough to expose whoever keeps something there.
  const auto spoiled = handle->workspace.first(lesser<std::size_t>(handle->workspace.size(), 4096));
  const cudaError_t queued = enqueue(handle->stream, [=] {
    poison(spoiled);
    for (int i = 0; i < count; ++i) {
      Gemm one = gemm;
      one.a.skip(i * a_pitch);
      one.b.skip(i * b_pitch);
      one.c.skip(i * c_pitch);
      one.run(device);
    }
  });
  return queued == cudaSuccess ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_EXECUTION_FAILED;
}

cublasStatus_t cublasGemmEx(cublasHandle_t handle, cublasOperation_t a_operation, cublasOperation_t b_operation, int m,
                            int n, int k, const void* alpha, const void* a, cudaDataType a_type, int a_stride,
                            const void* b, cudaDataType b_type, int b_stride, const void* beta, void* c,
                            cudaDataType c_type, int c_stride, cublasComputeType_t compute,
                            cublasGemmAlgo_t algorithm) {
  return cublasGemmStridedBatchedEx(handle, a_operation, b_operation, m, n, k, alpha, a, a_type, a_stride, 0, b, b_type,
                                    b_stride, 0, beta, c, c_type, c_stride, 0, 1, compute, algorithm);
}

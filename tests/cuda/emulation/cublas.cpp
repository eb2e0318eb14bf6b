// cuBLAS by its definition: every routine here is a batch of column-major products.

#include <algorithm>
#include <cmath>
#include <optional>

#include "cuda/emulation/cublas_handle.hpp"
#include "cuda/emulation/numbers.hpp"

using namespace ebb;
using namespace ebb::emulation;

namespace {

struct Matrices {
  int64_t index(int64_t item, int64_t row, int64_t column) const {
    return item * batch_stride + row * row_stride + column * column_stride;
  }

  void require_valid(int64_t batch, int64_t rows, int64_t columns) const {
    const int64_t size = element_size(values.dtype);
    require(reinterpret_cast<uintptr_t>(values.data) % static_cast<uintptr_t>(size) == 0, "a matrix is aligned");
    require(row_stride >= 0 && column_stride >= 0 && batch_stride >= 0, "no stride is negative");
    require_device(values.data, (index(batch - 1, rows - 1, columns - 1) + 1) * size);
  }

  Numbers values;
  int64_t row_stride, column_stride, batch_stride = 0;
};

/// op(A) of matrices that are stored by columns.
Matrices operated(Numbers values, cublasOperation_t operation, int64_t leading, int64_t batch_stride) {
  if (operation == CUBLAS_OP_N) return {values, 1, leading, batch_stride};
  return {values, leading, 1, batch_stride};
}

bool holds_columns(int64_t leading, int64_t stored_rows) { return leading >= std::max<int64_t>(stored_rows, 1); }

struct Product {
  int64_t batch, m, n, k;
  double alpha, beta;
  Matrices a, b, c;
  bool allows_tf32 = false;
};

void compute(const Product& p, Precision precision) {
  for (int64_t item = 0; item < p.batch; ++item) {
    for (int64_t position = 0; position < p.m * p.n; ++position) {
      const int64_t i = position % p.m;
      const int64_t j = position / p.m;
      double sum = 0;
      for (int64_t l = 0; l < p.k; ++l) {
        sum =
            multiply_add(p.a.values.get(p.a.index(item, i, l)), p.b.values.get(p.b.index(item, l, j)), sum, precision);
      }
      p.c.values.blend(p.c.index(item, i, j), p.alpha * sum, p.beta);
    }
  }
}

void require_ready(cublasHandle_t handle, cublasPointerMode_t mode) {
  require_current(handle->gpu);
  require(handle->has_workspace, "cuBLAS's workspace is set after its stream");
  require(handle->pointer_mode == mode, "alpha and beta are on the host, and a scalar result on the device");
}

cublasStatus_t queue(cublasHandle_t handle, const Product& p, cublasPointerMode_t mode = CUBLAS_POINTER_MODE_HOST) {
  require_ready(handle, mode);
  require(std::min({p.batch, p.m, p.n, p.k}) > 0, "empty products, on which the routines differ, are kept from cuBLAS");
  require(p.batch <= 65'535, "a batch fits in a grid's last dimension");
  require(p.batch == 1 || p.c.batch_stride > p.c.index(0, p.m - 1, p.n - 1), "the results of a batch lie apart");
  p.a.require_valid(p.batch, p.m, p.k);
  p.b.require_valid(p.batch, p.k, p.n);
  p.c.require_valid(p.batch, p.m, p.n);
  const DType dtype = p.c.values.dtype;
  const bool is_tf32 = dtype == DType::f32 && (p.allows_tf32 || handle->math == CUBLAS_TF32_TENSOR_OP_MATH);
  require(!detail::is_half(dtype) || (handle->math & CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION) != 0,
          "partial sums of halves stay in f32");
  const Precision full = dtype == DType::f64 ? Precision::f64 : Precision::f32;
  enqueue(handle->stream, [p, precision = is_tf32 ? Precision::tf32 : full] { compute(p, precision); });
  return CUBLAS_STATUS_SUCCESS;
}

std::optional<DType> dtype_for(cudaDataType type, cublasComputeType_t compute_type) {
  if (compute_type == CUBLAS_COMPUTE_64F && type == CUDA_R_64F) return DType::f64;
  if (compute_type == CUBLAS_COMPUTE_32F_FAST_TF32 && type == CUDA_R_32F) return DType::f32;
  if (compute_type != CUBLAS_COMPUTE_32F) return std::nullopt;
  switch (type) {
    case CUDA_R_16F: return DType::f16;
    case CUDA_R_16BF: return DType::bf16;
    case CUDA_R_32F: return DType::f32;
    default: return std::nullopt;
  }
}

struct Factor {
  cublasOperation_t operation;
  const void* data;
  cudaDataType type;
  int64_t leading;
  int64_t batch_stride = 0;
};

cublasStatus_t gemm(cublasHandle_t handle, int64_t batch, int64_t m, int64_t n, int64_t k, const void* alpha,
                    const void* beta, Factor a, Factor b, Factor c, cublasComputeType_t compute_type) {
  const std::optional<DType> dtype = dtype_for(c.type, compute_type);
  if (!dtype || a.type != c.type || b.type != c.type) return CUBLAS_STATUS_NOT_SUPPORTED;
  if (!holds_columns(a.leading, a.operation == CUBLAS_OP_N ? m : k) ||
      !holds_columns(b.leading, b.operation == CUBLAS_OP_N ? k : n) || !holds_columns(c.leading, m)) {
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  const auto matrices = [&](Factor x) {
    return operated(numbers(x.data, *dtype), x.operation, x.leading, x.batch_stride);
  };
  return queue(handle, {batch, m, n, k, host_scalar(alpha, *dtype), host_scalar(beta, *dtype), matrices(a), matrices(b),
                        matrices(c), compute_type == CUBLAS_COMPUTE_32F_FAST_TF32});
}

template <class T>
Numbers typed(const T* data) {
  return numbers(data, dtype_of<T>());
}

template <class T>
cublasStatus_t gemv(cublasHandle_t handle, cublasOperation_t trans, int64_t m, int64_t n, const T* alpha, const T* a,
                    int64_t lda, int64_t stride_a, const T* x, int64_t incx, int64_t stride_x, const T* beta, T* y,
                    int64_t incy, int64_t stride_y, int64_t batch) {
  if (!holds_columns(lda, m) || incx == 0 || incy == 0) return CUBLAS_STATUS_INVALID_VALUE;
  if (trans != CUBLAS_OP_N) std::swap(m, n);
  return queue(handle, {batch,
                        m,
                        1,
                        n,
                        *alpha,
                        *beta,
                        operated(typed(a), trans, lda, stride_a),
                        {typed(x), incx, 0, stride_x},
                        {typed(y), incy, 0, stride_y}});
}

template <class T>
cublasStatus_t ger(cublasHandle_t handle, int64_t m, int64_t n, const T* alpha, const T* x, int64_t incx, const T* y,
                   int64_t incy, T* a, int64_t lda) {
  if (!holds_columns(lda, m) || incx == 0 || incy == 0) return CUBLAS_STATUS_INVALID_VALUE;
  return queue(handle, {1, m, n, 1, *alpha, 1, {typed(x), incx, 0}, {typed(y), 0, incy}, {typed(a), 1, lda}});
}

template <class T>
cublasStatus_t dot(cublasHandle_t handle, int64_t n, const T* x, int64_t incx, const T* y, int64_t incy, T* result) {
  require(incx != 0 && incy != 0, "an increment is not 0");
  return queue(handle, {1, 1, 1, n, 1, 0, {typed(x), 0, incx}, {typed(y), incy, 0}, {typed(result), 0, 0}},
               CUBLAS_POINTER_MODE_DEVICE);
}

template <class T>
cublasStatus_t asum(cublasHandle_t handle, int64_t n, const T* x, int64_t incx, T* result) {
  require_ready(handle, CUBLAS_POINTER_MODE_DEVICE);
  if (incx <= 0) n = 0;
  if (n > 0) Matrices{typed(x), incx, 0}.require_valid(1, n, 1);
  require_device(result, sizeof(T));
  enqueue(handle->stream, [=] {
    double sum = 0;
    for (int64_t i = 0; i < n; ++i) sum += std::abs(x[i * incx]);
    *result = static_cast<T>(sum);
  });
  return CUBLAS_STATUS_SUCCESS;
}

}  // namespace

const char* cublasGetStatusName(cublasStatus_t status) {
  return status == CUBLAS_STATUS_INVALID_VALUE ? "CUBLAS_STATUS_INVALID_VALUE" : "an emulated cublasStatus_t";
}

const char* cublasGetStatusString(cublasStatus_t /*status*/) { return "the emulation refuses the call"; }

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  EBB_EMULATED_BLAS_CALL;
  *handle = new cublasContext;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t streamId) {
  EBB_EMULATED_BLAS_CALL;
  handle->stream = streamId;
  handle->has_workspace = false;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void* workspace, size_t workspaceSizeInBytes) {
  EBB_EMULATED_BLAS_CALL;
  if (reinterpret_cast<uintptr_t>(workspace) % 256 != 0) return CUBLAS_STATUS_INVALID_VALUE;
  require_device(workspace, static_cast<int64_t>(workspaceSizeInBytes));
  handle->has_workspace = true;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetPointerMode(cublasHandle_t handle, cublasPointerMode_t mode) {
  EBB_EMULATED_BLAS_CALL;
  handle->pointer_mode = mode;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode) {
  EBB_EMULATED_BLAS_CALL;
  handle->math = mode;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGemmEx_64(cublasHandle_t handle, cublasOperation_t transa, cublasOperation_t transb, int64_t m,
                               int64_t n, int64_t k, const void* alpha, const void* A, cudaDataType Atype, int64_t lda,
                               const void* B, cudaDataType Btype, int64_t ldb, const void* beta, void* C,
                               cudaDataType Ctype, int64_t ldc, cublasComputeType_t computeType,
                               cublasGemmAlgo_t /*algo*/) {
  EBB_EMULATED_BLAS_CALL;
  return gemm(handle, 1, m, n, k, alpha, beta, {transa, A, Atype, lda}, {transb, B, Btype, ldb},
              {CUBLAS_OP_N, C, Ctype, ldc}, computeType);
}

cublasStatus_t cublasGemmStridedBatchedEx_64(cublasHandle_t handle, cublasOperation_t transa, cublasOperation_t transb,
                                             int64_t m, int64_t n, int64_t k, const void* alpha, const void* A,
                                             cudaDataType Atype, int64_t lda, long long strideA, const void* B,
                                             cudaDataType Btype, int64_t ldb, long long strideB, const void* beta,
                                             void* C, cudaDataType Ctype, int64_t ldc, long long strideC,
                                             int64_t batchCount, cublasComputeType_t computeType,
                                             cublasGemmAlgo_t /*algo*/) {
  EBB_EMULATED_BLAS_CALL;
  return gemm(handle, batchCount, m, n, k, alpha, beta, {transa, A, Atype, lda, strideA},
              {transb, B, Btype, ldb, strideB}, {CUBLAS_OP_N, C, Ctype, ldc, strideC}, computeType);
}

// NOLINTBEGIN(bugprone-macro-parentheses): T is a type
#define EBB_EMULATE_ROUTINES(P, T)                                                                                   \
  cublasStatus_t cublas##P##gemv_v2_64(cublasHandle_t handle, cublasOperation_t trans, int64_t m, int64_t n,         \
                                       const T* alpha, const T* A, int64_t lda, const T* x, int64_t incx,            \
                                       const T* beta, T* y, int64_t incy) {                                          \
    EBB_EMULATED_BLAS_CALL;                                                                                          \
    return gemv(handle, trans, m, n, alpha, A, lda, 0, x, incx, 0, beta, y, incy, 0, 1);                             \
  }                                                                                                                  \
  cublasStatus_t cublas##P##gemvStridedBatched_64(                                                                   \
      cublasHandle_t handle, cublasOperation_t trans, int64_t m, int64_t n, const T* alpha, const T* A, int64_t lda, \
      long long strideA, const T* x, int64_t incx, long long stridex, const T* beta, T* y, int64_t incy,             \
      long long stridey, int64_t batchCount) {                                                                       \
    EBB_EMULATED_BLAS_CALL;                                                                                          \
    return gemv(handle, trans, m, n, alpha, A, lda, strideA, x, incx, stridex, beta, y, incy, stridey, batchCount);  \
  }                                                                                                                  \
  cublasStatus_t cublas##P##ger_v2_64(cublasHandle_t handle, int64_t m, int64_t n, const T* alpha, const T* x,       \
                                      int64_t incx, const T* y, int64_t incy, T* A, int64_t lda) {                   \
    EBB_EMULATED_BLAS_CALL;                                                                                          \
    return ger(handle, m, n, alpha, x, incx, y, incy, A, lda);                                                       \
  }                                                                                                                  \
  cublasStatus_t cublas##P##dot_v2_64(cublasHandle_t handle, int64_t n, const T* x, int64_t incx, const T* y,        \
                                      int64_t incy, T* result) {                                                     \
    EBB_EMULATED_BLAS_CALL;                                                                                          \
    return dot(handle, n, x, incx, y, incy, result);                                                                 \
  }                                                                                                                  \
  cublasStatus_t cublas##P##asum_v2_64(cublasHandle_t handle, int64_t n, const T* x, int64_t incx, T* result) {      \
    EBB_EMULATED_BLAS_CALL;                                                                                          \
    return asum(handle, n, x, incx, result);                                                                         \
  }
// NOLINTEND(bugprone-macro-parentheses)

EBB_EMULATE_ROUTINES(S, float)
EBB_EMULATE_ROUTINES(D, double)

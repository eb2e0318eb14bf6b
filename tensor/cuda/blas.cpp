// The calls into cuBLAS, all in their forms with 64-bit sizes.

#include <ebb/tensor/cuda/blas.hpp>
#include <ebb/tensor/cuda/context_lock.hpp>
#include <ebb/tensor/cuda/kernels.hpp>
#include <ebb/tensor/cuda/library_status.hpp>

/// Calls the f32 or the f64 form of a routine, whichever T is.
#define EBB_BLAS_CALL(routine, ...)                    \
  if constexpr (std::same_as<T, float>) {              \
    EBB_CUDA_CALL(cublasS##routine##_64, __VA_ARGS__); \
  } else {                                             \
    EBB_CUDA_CALL(cublasD##routine##_64, __VA_ARGS__); \
  }

namespace ebb::detail::cuda {
namespace {

template <class T>
T* elements(const BlasMatrix& matrix) {
  return reinterpret_cast<T*>(matrix.data());
}

template <class T>
void gemm(const GemmPlan& plan, DType dtype, T alpha, T beta, bool allows_tf32) {
  const auto& [routine, m, n, k, a, b, c, batch, calls] = plan;
  cublasHandle_t handle = blas_handle(CUBLAS_POINTER_MODE_HOST);
  const cudaDataType type = data_type(dtype);
  const cublasComputeType_t compute = compute_type(dtype, allows_tf32);
  if (batch == 1) {
    EBB_CUDA_CALL(cublasGemmEx_64, handle, operation(a), operation(b), m, n, k, &alpha,  //
                  a.data(), type, a.leading, b.data(), type, b.leading,                  //
                  &beta, c.data(), type, c.leading, compute, CUBLAS_GEMM_DEFAULT);
  } else {
    EBB_CUDA_CALL(cublasGemmStridedBatchedEx_64, handle, operation(a), operation(b), m, n, k, &alpha,    //
                  a.data(), type, a.leading, a.batch_stride, b.data(), type, b.leading, b.batch_stride,  //
                  &beta, c.data(), type, c.leading, c.batch_stride, batch, compute, CUBLAS_GEMM_DEFAULT);
  }
}

template <class T>
void gemv(const GemmPlan& plan, T alpha, T beta) {
  const auto& [routine, m, n, k, a, x, y, batch, calls] = plan;
  cublasHandle_t handle = blas_handle(CUBLAS_POINTER_MODE_HOST);
  // Unlike gemm, gemv takes the sizes of A as it is stored.
  const int64_t rows = a.is_transposed ? k : m;
  const int64_t columns = a.is_transposed ? m : k;
  if (batch == 1) {
    EBB_BLAS_CALL(gemv, handle, operation(a), rows, columns, &alpha, elements<T>(a), a.leading, elements<T>(x),
                  x.increment, &beta, elements<T>(y), y.increment);
  } else {
    EBB_BLAS_CALL(gemvStridedBatched, handle, operation(a), rows, columns, &alpha, elements<T>(a), a.leading,
                  a.batch_stride, elements<T>(x), x.increment, x.batch_stride, &beta, elements<T>(y), y.increment,
                  y.batch_stride, batch);
  }
}

template <class T>
void ger(const GemmPlan& plan, T alpha) {
  const auto& [routine, m, n, k, x, y, c, batch, calls] = plan;
  EBB_BLAS_CALL(ger, blas_handle(CUBLAS_POINTER_MODE_HOST), m, n, &alpha, elements<T>(x), x.increment, elements<T>(y),
                y.increment, elements<T>(c), c.leading);
}

template <class T>
void dot(const GemmPlan& plan) {
  const auto& [routine, m, n, k, x, y, c, batch, calls] = plan;
  EBB_BLAS_CALL(dot, blas_handle(CUBLAS_POINTER_MODE_DEVICE), k, elements<T>(x), x.increment, elements<T>(y),
                y.increment, elements<T>(c));
}

template <class T>
void asum(const Array& vector, const Array& result) {
  EBB_BLAS_CALL(asum, blas_handle(CUBLAS_POINTER_MODE_DEVICE), vector.numel(), vector.as<T>(), vector.strides[0],
                result.as<T>());
}

/// T is the type of the scalars, and of the elements unless they are halves.
template <class T>
void call(const GemmPlan& plan, DType dtype, T alpha, T beta, bool allows_tf32) {
  switch (plan.routine) {
    case Routine::gemm: return gemm(plan, dtype, alpha, beta, allows_tf32);
    case Routine::gemv: return gemv(plan, alpha, beta);
    case Routine::ger: return ger(plan, alpha);
    case Routine::dot: return dot<T>(plan);
  }
}

}  // namespace

cublasHandle_t blas_handle(cublasPointerMode_t mode) {
  cublasHandle_t handle = context().blas();
  EBB_CUDA_CALL(cublasSetPointerMode, handle, mode);
  return handle;
}

void multiply(const GemmPlan& plan, DType dtype, double alpha, double beta, bool allows_tf32) {
  GemmPlan piece = plan;
  for (int64_t position = 0; position < plan.calls.count(); ++position) {
    const Offsets offsets = plan.calls.at(position);
    for (int64_t first = 0; first < plan.batch; first += kMaxBatch) {
      const auto start = [&](const BlasMatrix& matrix, int64_t offset) {
        return matrix.data() + (offset + first * matrix.batch_stride) * element_size(dtype);
      };
      piece.a.address = start(plan.a, offsets[0]);
      piece.b.address = start(plan.b, offsets[1]);
      piece.c.address = start(plan.c, offsets[2]);
      piece.batch = std::min(plan.batch - first, kMaxBatch);
      if (dtype == DType::f64) {
        call(piece, dtype, alpha, beta, allows_tf32);
      } else {
        call(piece, dtype, static_cast<float>(alpha), static_cast<float>(beta), allows_tf32);
      }
    }
  }
}

void sum_magnitudes(const Array& vector, const Array& result, Workspace& workspace) {
  if (vector.numel() == 0) {
    fill(0, result);
    return;
  }
  // With an increment of 0, cuBLAS would give a sum of 0. So an expanded vector is copied.
  const Array spaced = vector.strides[0] > 0 ? vector : dense_copy(vector, vector.shape, {0}, workspace);
  vector.dtype == DType::f32 ? asum<float>(spaced, result) : asum<double>(spaced, result);
}

}  // namespace ebb::detail::cuda

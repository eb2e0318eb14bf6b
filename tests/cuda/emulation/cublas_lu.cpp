// cuBLAS's batched LU by its definition. The lists of matrices are on the device, so they are read when the work runs.

#include <algorithm>
#include <cmath>

#include "cuda/emulation/cublas_handle.hpp"

using namespace ebb::emulation;

namespace {

template <class T>
void require_elements(const T* data, int64_t count) {
  require_device(static_cast<const void*>(data), count * int64_t{sizeof(T)});
}

void require_ready(cublasHandle_t handle, int n, int batch) {
  require_current(handle->gpu);
  require(handle->has_workspace, "cuBLAS's workspace is set after its stream");
  require(handle->pointer_mode == CUBLAS_POINTER_MODE_HOST, "LU, which may call other routines, finds the host's mode");
  require(n > 0 && batch > 0 && batch <= 65'535, "a batch has elements, and fits in a grid's last dimension");
}

template <class T>
int eliminate(int n, T* a, int64_t lda, int* pivots) {
  int status = 0;
  for (int k = 0; k < n; ++k) {
    T* column = a + k * lda;
    const auto pivot = std::ranges::max_element(column + k, column + n, {}, [](T x) { return std::abs(x); }) - column;
    pivots[k] = static_cast<int>(pivot) + 1;
    for (int j = 0; j < n; ++j) std::swap(a[k + j * lda], a[pivot + j * lda]);
    if (column[k] == 0 && status == 0) status = k + 1;
    for (int i = k + 1; i < n && column[k] != 0; ++i) {
      column[i] /= column[k];
      for (int j = k + 1; j < n; ++j) a[i + j * lda] -= column[i] * a[k + j * lda];
    }
  }
  return status;
}

template <class T>
void substitute(bool is_transposed, int n, const T* a, int64_t lda, const int* pivots, T* x) {
  const auto at = [&](int i, int j) { return is_transposed ? a[j + i * lda] : a[i + j * lda]; };
  for (int i = 0; i < n; ++i) require(pivots[i] >= 1 && pivots[i] <= n, "a pivot is a row's number, from 1");
  for (int i = 0; i < n && !is_transposed; ++i) std::swap(x[i], x[pivots[i] - 1]);
  for (int i = 0; i < n; ++i) {
    for (int j = 0; j < i; ++j) x[i] -= at(i, j) * x[j];
    if (is_transposed) x[i] /= at(i, i);
  }
  for (int i = n - 1; i >= 0; --i) {
    for (int j = i + 1; j < n; ++j) x[i] -= at(i, j) * x[j];
    if (!is_transposed) x[i] /= at(i, i);
  }
  for (int i = n - 1; i >= 0 && is_transposed; --i) std::swap(x[i], x[pivots[i] - 1]);
}

template <class T>
cublasStatus_t getrf(cublasHandle_t handle, int n, T* const* list, int64_t lda, int* pivots, int* info, int batch) {
  if (lda < n) return CUBLAS_STATUS_INVALID_VALUE;
  require_ready(handle, n, batch);
  require_elements(list, batch);
  require_elements(pivots, int64_t{n} * batch);
  require_elements(info, batch);
  enqueue(handle->stream, [=] {
    for (int64_t item = 0; item < batch; ++item) {
      require_elements(list[item], (n - 1) * lda + n);
      info[item] = eliminate(n, list[item], lda, pivots + item * n);
    }
  });
  return CUBLAS_STATUS_SUCCESS;
}

template <class T>
cublasStatus_t getrs(cublasHandle_t handle, cublasOperation_t trans, int n, int nrhs, const T* const* factors,
                     int64_t lda, const int* pivots, T* const* results, int64_t ldb, int* info, int batch) {
  if (lda < n || ldb < n || nrhs < 0) return CUBLAS_STATUS_INVALID_VALUE;
  require_ready(handle, n, batch);
  require(!is_device(info), "the status of getrs is on the host");
  require_elements(factors, batch);
  require_elements(results, batch);
  require_elements(pivots, int64_t{n} * batch);
  *info = 0;
  enqueue(handle->stream, [=] {
    for (int64_t item = 0; item < batch; ++item) {
      require_elements(factors[item], (n - 1) * lda + n);
      require_elements(results[item], (nrhs - 1) * ldb + n);
      for (int j = 0; j < nrhs; ++j)
        substitute(trans != CUBLAS_OP_N, n, factors[item], lda, pivots + item * n, results[item] + j * ldb);
    }
  });
  return CUBLAS_STATUS_SUCCESS;
}

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses): T is a type
#define EBB_EMULATE_LU(Prefix, T)                                                                                      \
  cublasStatus_t cublas##Prefix##getrfBatched(cublasHandle_t handle, int n, T* const A[], int lda, int* P, int* info,  \
                                              int batchSize) {                                                         \
    EBB_EMULATED_BLAS_CALL;                                                                                            \
    return getrf(handle, n, A, lda, P, info, batchSize);                                                               \
  }                                                                                                                    \
  cublasStatus_t cublas##Prefix##getrsBatched(cublasHandle_t handle, cublasOperation_t trans, int n, int nrhs,         \
                                              const T* const Aarray[], int lda, const int* devIpiv, T* const Barray[], \
                                              int ldb, int* info, int batchSize) {                                     \
    EBB_EMULATED_BLAS_CALL;                                                                                            \
    return getrs(handle, trans, n, nrhs, Aarray, lda, devIpiv, Barray, ldb, info, batchSize);                          \
  }
// NOLINTEND(bugprone-macro-parentheses)

EBB_EMULATE_LU(S, float)
EBB_EMULATE_LU(D, double)

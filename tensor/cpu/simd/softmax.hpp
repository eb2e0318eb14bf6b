#pragma once

#include <cstdint>

namespace ebb::detail::cpu {

/// log(sum(exp(row))) in two parts, because adding them would round away the smaller.
template <class T>
struct LogSumExp {
  T largest;
  T log_sum;
  T sum;  // of exp(row - largest)
};

inline constexpr int64_t kMostSoftmaxRows = 64;

template <class T>
struct SoftmaxKernels {
  /// Writes the softmax of up to kMostSoftmaxRows contiguous rows, or its logarithm, unless `result` is null.
  void (*softmax)(const T* rows, T* result, int64_t count, int64_t length, bool log, LogSumExp<T>* totals);
  /// Writes factor exp(row - largest).
  void (*scaled_exps)(const T* row, T largest, T factor, T* result, int64_t length);
};

template <class T>
const SoftmaxKernels<T>& softmax_kernels();

}  // namespace ebb::detail::cpu

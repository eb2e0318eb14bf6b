#pragma once

#include <cstdint>

namespace ebb::detail::cpu {

/// log(sum(exp(row))) in two parts, because adding them would round away the smaller.
template <class T>
struct LogSumExp {
  T largest;
  T log_sum;
};

inline constexpr int64_t kMostSoftmaxRows = 64;

/// Writes the softmax of up to kMostSoftmaxRows contiguous rows, or its logarithm, unless `result` is null.
template <class T>
using SoftmaxRows = void (*)(const T* rows, T* result, int64_t count, int64_t length, bool log, LogSumExp<T>* totals);

template <class T>
SoftmaxRows<T> softmax_kernel();

}  // namespace ebb::detail::cpu

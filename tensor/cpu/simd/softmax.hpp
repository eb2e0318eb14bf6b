#pragma once

#include <cstdint>

namespace ebb::detail::cpu {

/// log(sum(exp(row))) in two parts, because adding them would round away the smaller.
template <class T>
struct LogSumExp {
  T largest;
  T log_sum;
};

/// Writes the softmax of a contiguous row, or its logarithm, unless `result` is null.
template <class T>
using SoftmaxRow = LogSumExp<T> (*)(const T* row, T* result, int64_t length, bool log);

template <class T>
SoftmaxRow<T> softmax_kernel();

}  // namespace ebb::detail::cpu

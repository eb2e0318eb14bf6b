#pragma once

#include <cstdint>

namespace ebb::detail::cpu {

/// Maps a value to a mean of 0 and a variance of 1: (x - head - tail) scale. The mean is in two parts, since T could
/// not hold all its digits. `S` is T for a row, and a pointer to one T for each column.
template <class S>
struct Standard {
  S head, tail, scale;
};

struct Spread {
  double mean, variance;
};

/// Some contiguous rows of a Norm's source, with a weight for each column.
template <class T>
struct NormRows {
  const T* x;
  int64_t rows, columns;
  const T* weight;
};

template <class T>
struct NormKernels {
  // Statistics over one row.
  Spread (*measure_row)(const T* x, int64_t columns, bool centers);
  void (*apply_to_row)(const NormRows<T>& row, Standard<T> standard, const T* bias, T* y);
  /// Adds to each column's sum of g, and then to that of g times the standardized value, unless `sums` is null.
  void (*differentiate_row)(const NormRows<T>& row, Standard<T> standard, bool centers, const T* g, T* dx, T* sums);

  // Statistics over columns.
  /// For each column a value near its mean, then the sums of the deviations from it, then those of their squares.
  void (*measure_columns)(const NormRows<T>& block, T* results);
  void (*apply_to_columns)(const NormRows<T>& block, Standard<const T*> standard, const T* bias, T* y);
  /// Sets the same two sums. Times the weights and over a whole group, they give the `means` of the next.
  void (*sum_columns)(const NormRows<T>& block, Standard<const T*> standard, const T* g, T* sums);
  void (*differentiate_columns)(const NormRows<T>& block, Standard<const T*> standard, const T* g, const T* means,
                                T* dx);
};

/// With `columns_in_bf16`, the x, y, g and dx of the kernels over columns point to that in place of float.
template <class T>
const NormKernels<T>& norm_kernels(bool columns_in_bf16);

}  // namespace ebb::detail::cpu

#pragma once

#include <cstdint>

namespace ebb::detail::cpu {

/// The entries of a vector that are not 0, each with the offset of the row that it multiplies.
template <class T>
struct Terms {
  const T* factors;
  const int64_t* offsets;
  int64_t count;
};

template <class T>
struct SparseKernels {
  /// The longest row that fits the registers.
  int64_t max_length;
  /// sums += Σ factor × the row at `rows + offset`. The rows are a vector long, or longer.
  void (*add_rows)(Terms<T> terms, const T* rows, int64_t length, T* sums);
};

template <class T>
const SparseKernels<T>& sparse_kernels();

}  // namespace ebb::detail::cpu

#pragma once

#include <cstdint>
#include <type_traits>

namespace ebb::detail::cpu {

/// As wide as T, so that both have the same lanes.
template <class T>
using Offset = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;

/// The entries of a vector that are not 0, each with the offset of the row that it multiplies.
template <class T>
struct Terms {
  const T* factors;
  const Offset<T>* offsets;
  int64_t count;
};

template <class T>
struct SparseKernels {
  /// The longest row that fits the registers.
  int64_t max_length;
  /// Copies the values that are not 0 and their offsets, and counts them. It may write a vector past those.
  int64_t (*compress)(const T* values, const Offset<T>* offsets, int64_t length, T* factors, Offset<T>* kept_offsets);
  /// sums += Σ factor × the row at `rows + offset`. The rows are a vector long, or longer.
  void (*add_rows)(Terms<T> terms, const T* rows, int64_t length, T* sums);
};

template <class T>
const SparseKernels<T>& sparse_kernels();

}  // namespace ebb::detail::cpu

#pragma once

#include <cstdint>

namespace ebb::detail::cpu {

/// The extremes keep NaN.
enum class Fold : uint8_t { sum, max, min };

inline constexpr int64_t kMaxFoldColumns = 512;
/// Few enough to add up in float with little rounding.
inline constexpr int64_t kMaxFoldRows = 64;

template <class T>
struct FoldKernels {
  /// Folds a contiguous run of one element or more.
  double (*run)(const T* data, int64_t length);
  /// Folds each column of a block with contiguous rows. A column's result does not depend on its neighbours.
  void (*columns)(const T* data, int64_t row_stride, int64_t rows, int64_t columns, T* results);
};

template <class T>
const FoldKernels<T>& fold_kernels(Fold fold);

/// The sum of the squares of a contiguous run, computed in double.
template <class T>
double sum_of_squares(const T* data, int64_t length);

/// Whether a contiguous run has no infinity and no NaN.
template <class T>
bool are_finite(const T* data, int64_t length);

}  // namespace ebb::detail::cpu

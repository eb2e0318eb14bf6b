#pragma once

#include <concepts>
#include <cstdint>

namespace ebb::detail::cpu {

/// The extremes keep NaN.
enum class Fold : uint8_t { sum, product, max, min };

inline constexpr int64_t kMaxFoldColumns = 512;
/// Few enough to add up in float with little rounding.
inline constexpr int64_t kMaxFoldRows = 64;

/// In which whole sums and products are kept.
template <class T>
using Wide = std::conditional_t<std::floating_point<T>, double, int64_t>;

/// T is float, double, uint8_t, int32_t or int64_t.
template <Fold kFold, class T>
struct FoldKernels {
  /// The narrowest type that holds the fold of kMaxFoldRows elements.
  using Sum = std::conditional_t<std::floating_point<T>, T, std::conditional_t<sizeof(T) == 1, uint16_t, int64_t>>;
  using Partial = std::conditional_t<kFold == Fold::sum, Sum, std::conditional_t<kFold == Fold::product, Wide<T>, T>>;

  static const FoldKernels& current();

  /// Folds a contiguous run of one element or more.
  Wide<T> (*run)(const T* data, int64_t length);
  /// Folds each column of a block with contiguous rows. A column's result does not depend on its neighbours.
  void (*columns)(const T* data, int64_t row_stride, int64_t rows, int64_t columns, Partial* results);
};

/// The sum of the squares of a contiguous run, computed in double.
template <class T>
double sum_of_squares(const T* data, int64_t length);

/// Whether a contiguous run has no infinity and no NaN.
template <class T>
bool are_finite(const T* data, int64_t length);

}  // namespace ebb::detail::cpu

#pragma once

// Distinct values. NaN is the largest and equals nothing, so each counts apart. Dtypes promote.
// The size of a set depends on values, so the functions that give one wait for the GPU and cannot be frozen.

#include <ebb/tensor/elementwise.hpp>

namespace ebb {

/// For searchsorted().
struct SearchsortedOptions {
  /// Goes past equal elements.
  bool right = false;
};

/// The i64 positions at which `values` would keep the last dimension of `sorted_sequence` in ascending order.
/// A vector takes values of any shape. Otherwise the two may differ in their last dimension alone.
[[nodiscard]] Tensor searchsorted(const Tensor& sorted_sequence, const Operand& values,
                                  const SearchsortedOptions& options = {});

/// Whether each element is among `test_elements`.
[[nodiscard]] Tensor isin(const Tensor& elements, const Tensor& test_elements);

/// For unique() and unique_all().
struct UniqueOptions {
  /// Compares whole slices along this dimension. By default the input is flattened.
  std::optional<int64_t> dim{};
};

/// In ascending order. The first of equal elements takes the gradient.
[[nodiscard]] Tensor unique(const Tensor& input, const UniqueOptions& options = {});

/// What unique_all() gives. All but the values are i64.
struct UniqueResult {
  Tensor values;
  /// Where each value first occurs in the input.
  Tensor indices;
  /// Where each element, or slice, of the input is in `values`.
  Tensor inverse_indices;
  Tensor counts;
};

/// unique(), with where and how often each value occurs.
[[nodiscard]] UniqueResult unique_all(const Tensor& input, const UniqueOptions& options = {});

/// The sorted, distinct elements that are in either, in both, or in the first alone.
[[nodiscard]] Tensor union1d(const Tensor& input, const Tensor& other);
[[nodiscard]] Tensor intersect1d(const Tensor& input, const Tensor& other);
[[nodiscard]] Tensor setdiff1d(const Tensor& input, const Tensor& other);

}  // namespace ebb

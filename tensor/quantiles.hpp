#pragma once

// Values by their rank. Any NaN makes the result NaN.

#include <ebb/tensor/elementwise.hpp>
#include <ebb/tensor/reduction.hpp>

namespace ebb {

/// The middle element, or the lower of the two. Ties share the gradient. For the mean of the two, use quantile().
[[nodiscard]] Tensor median(const Tensor& input);
/// The same along a dimension, where one element takes the gradient.
[[nodiscard]] ValuesAndIndices median(const Tensor& input, int64_t dim, const ReduceOptions& options = {});

/// What a quantile is that falls between two elements.
enum class QuantileInterpolation : uint8_t { linear, lower, higher, nearest, midpoint };

/// For quantile().
struct QuantileOptions {
  /// Defaults to all elements.
  std::optional<int64_t> dim{};
  bool keepdim = false;
  QuantileInterpolation interpolation = QuantileInterpolation::linear;
};

/// `q` is from 0 to 1. A vector of them gives a new first dimension.
[[nodiscard]] Tensor quantile(const Tensor& input, const Operand& q, const QuantileOptions& options = {});

}  // namespace ebb

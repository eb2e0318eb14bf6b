#pragma once

// Reductions and running totals beyond those of reduction.hpp. `dims` default to all dimensions.

#include <ebb/tensor/reduction.hpp>

namespace ebb {

/// In these three, integers and bool give i64.
[[nodiscard]] Tensor cumsum(const Tensor& input, int64_t dim);
[[nodiscard]] Tensor cumprod(const Tensor& input, int64_t dim);
[[nodiscard]] Tensor prod(const Tensor& input, const Dims& dims = {}, const ReduceOptions& options = {});

/// For var() and std().
struct VarOptions {
  /// The divisor is the count less this: 1 for the sample variance, and 0 for that of the population.
  double correction = 1;
  bool keepdim = false;
};

/// The variance, and below it its root.
[[nodiscard]] Tensor var(const Tensor& input, const Dims& dims = {}, const VarOptions& options = {});
/// Call it as `ebb::std`, since `std` alone is the namespace.
[[nodiscard]] Tensor std(const Tensor& input, const Dims& dims = {}, const VarOptions& options = {});

/// The vector p-norm. p may be 0, negative or infinite.
[[nodiscard]] Tensor norm(const Tensor& input, double p = 2, const Dims& dims = {}, const ReduceOptions& options = {});

/// log(sum(exp(input))), without overflow.
[[nodiscard]] Tensor logsumexp(const Tensor& input, const Dims& dims = {}, const ReduceOptions& options = {});

}  // namespace ebb

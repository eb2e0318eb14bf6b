#pragma once

// Matrix products. The operands have one dtype, which is not bool. Transposed and expanded ones need no copy.

#include <ebb/tensor/tensor.hpp>

namespace ebb {

/// Multiplies vectors, matrices, or batches of matrices whose leading dimensions broadcast.
[[nodiscard]] Tensor matmul(const Tensor& input, const Tensor& other);
/// The inner product of two vectors.
[[nodiscard]] Tensor dot(const Tensor& input, const Tensor& other);
/// The matrix of all products of two vectors. Their dtypes promote.
[[nodiscard]] Tensor outer(const Tensor& input, const Tensor& vec2);

/// The fused forms give beta * input + alpha * product, where `input` broadcasts to the product's shape.
struct ProductOptions {
  /// At 0, `input` is not read, so its NaNs do not spread.
  Scalar beta = 1;
  Scalar alpha = 1;
};

/// The product of [m, k] and [k, n].
[[nodiscard]] Tensor addmm(const Tensor& input, const Tensor& mat1, const Tensor& mat2,
                           const ProductOptions& options = {});
/// The product of [m, k] and [k].
[[nodiscard]] Tensor addmv(const Tensor& input, const Tensor& mat, const Tensor& vec,
                           const ProductOptions& options = {});
/// The outer product of [m] and [n].
[[nodiscard]] Tensor addr(const Tensor& input, const Tensor& vec1, const Tensor& vec2,
                          const ProductOptions& options = {});
/// The b products of [b, m, k] and [b, k, n].
[[nodiscard]] Tensor baddbmm(const Tensor& input, const Tensor& batch1, const Tensor& batch2,
                             const ProductOptions& options = {});
/// The sum of the b products of [b, m, k] and [b, k, n].
[[nodiscard]] Tensor addbmm(const Tensor& input, const Tensor& batch1, const Tensor& batch2,
                            const ProductOptions& options = {});

}  // namespace ebb

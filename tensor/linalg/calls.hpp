#pragma once

// Differentiable calls that trust their arguments, for the public functions and the rules.

#include <ebb/tensor/linalg.hpp>
#include <ebb/tensor/linalg/batches.hpp>
#include <ebb/tensor/ops/operations.hpp>

namespace ebb::detail {

/// X with A X = B, or with the transpose of A. Only `a`, which may be undefined, and `b` get a gradient.
Tensor solve_factored(const Tensor& a, const Tensor& factors, const Tensor& pivots, const Tensor& b,
                      bool is_transposed);

struct Triangle {
  bool upper;
  bool unitriangular = false;
};

/// A⁻¹ B and B A⁻¹.
Tensor divide_left(std::string_view op, const Tensor& a, Triangle triangle, const Tensor& b);
Tensor divide_right(std::string_view op, const Tensor& b, const Tensor& a, Triangle triangle);

/// P X or Pᵀ X, for the P of A = P L U. The batches broadcast.
Tensor permute_rows(const Tensor& pivots, const Tensor& x, bool is_transposed = false);
/// L and U.
std::pair<Tensor, Tensor> unpack_lu(const Tensor& factors);
/// The determinants, outside any graph.
Tensor determinants(const Tensor& factors, const Tensor& pivots);
Tensor identities_like(const Tensor& matrices);

/// At least the `count` largest eigenvalues of one matrix, in ascending order, with their vectors and no gradient.
linalg::Eigh leading_eigenpairs(const Tensor& a, int64_t count);

enum class SingularVectors : uint8_t { none, reduced, full };

/// Unlike the others here, it checks `a`.
linalg::Svd decompose(std::string_view op, const Tensor& a, SingularVectors vectors);

/// Runs routine::WithRule.
Tensor with_rule(std::string_view op, void (*rule)(const Linalg&, Backward&), TensorList inputs);

}  // namespace ebb::detail

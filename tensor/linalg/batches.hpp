#pragma once

// Checking, making and addressing batches of matrices.

#include <ebb/tensor/core/dispatch.hpp>

namespace ebb::detail {

inline Tensor transposed(const Tensor& matrices) { return matrices.transpose(-2, -1); }

/// Of f32 or f64, and within LAPACK's 32-bit sizes.
void check_matrices(std::string_view op, const Tensor& matrices);
void check_square(std::string_view op, const Tensor& matrices);
void check_on_cpu(std::string_view op, const Tensor& matrices);
/// That A X = B, or else X A = B, has the right dtypes and sizes.
void check_system(std::string_view op, const Tensor& a, const Tensor& b, bool left);
/// Whether `b` is one vector, or one for each matrix of `a`.
bool holds_vectors(const Tensor& b, const Tensor& a);

/// Throws "op: the matrix at [...] problem" for the first true flag, in a replay too.
void refuse_where(const Tensor& flags, std::string_view op, std::string_view problem);
/// "the matrix", or "the matrix at [1, 0]".
std::string matrix_at(const Shape& batch, int64_t position);
/// What lies at a row-major position of the first `batch_rank` dimensions.
Array item_at(const Array& whole, int64_t batch_rank, int64_t position);

Shape with_sizes(Shape batch, std::initializer_list<int64_t> sizes);
/// Uninitialized and column-major, with the dtype and device of `model`.
Tensor new_matrices(const Tensor& model, const Shape& shape);
/// A copy only if they are not dense and column-major.
Tensor by_columns(const Tensor& matrices);
/// A view with a batch that theirs broadcasts to.
Tensor spread_over(const Shape& batch, const Tensor& matrices);

}  // namespace ebb::detail

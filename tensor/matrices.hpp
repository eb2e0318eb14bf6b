#pragma once

// Matrices and grids with a pattern.

#include <ebb/tensor/creation.hpp>

namespace ebb {

/// The matrix with a vector on a diagonal, or a copy of that diagonal of a matrix. Diagonal 1 is the first above the
/// main one.
[[nodiscard]] Tensor diag(const Tensor& input, int64_t diagonal = 0);
/// Such a matrix for each vector along the last dimension.
[[nodiscard]] Tensor diag_embed(const Tensor& input, int64_t offset = 0);

/// The Kronecker product: a copy of `other` for each element of `input`, scaled by it. Each has up to 4 dimensions.
[[nodiscard]] Tensor kron(const Tensor& input, const Tensor& other);

/// Whether meshgrid() orders its dimensions as a matrix or as a picture.
enum class GridIndexing : uint8_t { ij, xy };

/// For meshgrid().
struct MeshgridOptions {
  /// xy swaps the first two dimensions, as NumPy does by default.
  GridIndexing indexing = GridIndexing::ij;
};

/// Each vector as an expanded view, along a dimension of its own.
[[nodiscard]] Tensors meshgrid(const Tensors& tensors, const MeshgridOptions& options = {});

/// 1 / (i + j + 1).
[[nodiscard]] Tensor hilbert(int64_t n, const TensorOptions& options = {});

/// For vander().
struct VanderOptions {
  /// The number of columns. Defaults to the length of `x`.
  std::optional<int64_t> N{};
  bool increasing = false;
};

/// A row of powers for each element of the vector `x`, from N - 1 down to 0. Integers give i64.
[[nodiscard]] Tensor vander(const Tensor& x, const VanderOptions& options = {});

/// Constant diagonals, from the first column and the first row, which defaults to conj(c). r[0] is ignored.
[[nodiscard]] Tensor toeplitz(const Tensor& c, const Tensor& r = {});
/// Constant anti-diagonals, from the first column and the last row, which defaults to zeros. r[0] is ignored.
[[nodiscard]] Tensor hankel(const Tensor& c, const Tensor& r = {});
/// The first column is `c`, and each other is the one before it, rolled down by one.
[[nodiscard]] Tensor circulant(const Tensor& c);

}  // namespace ebb

#pragma once

// Linear algebra over LAPACK: the target ebb::linalg.
//
// Each function takes f32 or f64 matrices in the last two dimensions, with any batch in front. Errors name a matrix's
// place in the batch. On a GPU there is what needs only the LU factors of square matrices.

#include <ebb/tensor/reduction.hpp>

namespace ebb::linalg {

// Systems of equations

/// What lu_factor() gives.
struct LuFactors {
  /// U, and below its diagonal L, whose own diagonal is all ones.
  Tensor LU;
  /// i32. Step i swapped row i with row pivots[i] - 1.
  Tensor pivots;
  /// i32, for each matrix: 0, or the number from 1 of the first zero on the diagonal of U.
  Tensor info;
};

/// With partial pivoting. A singular matrix is no error here: `info` tells.
[[nodiscard]] LuFactors lu_factor(const Tensor& A);

/// A = P L U.
struct Lu {
  Tensor P, L, U;
};

/// The same factors, spelled out as three matrices.
[[nodiscard]] Lu lu(const Tensor& A);

/// For lu_solve().
struct LuSolveOptions {
  /// If not, solves X A = B.
  bool left = true;
  /// Solves with the transpose of A.
  bool adjoint = false;
};

/// X with A X = B, from what lu_factor() gave for A. The batches broadcast.
[[nodiscard]] Tensor lu_solve(const Tensor& LU, const Tensor& pivots, const Tensor& B,
                              const LuSolveOptions& options = {});

/// For solve().
struct SolveOptions {
  /// If not, solves X A = B.
  bool left = true;
};

/// X with A X = B. The batches broadcast. B may be a vector. As in PyTorch, one with A's shape less its last size is a
/// vector for each matrix.
[[nodiscard]] Tensor solve(const Tensor& A, const Tensor& B, const SolveOptions& options = {});

/// For solve_triangular().
struct SolveTriangularOptions {
  /// Which triangle of A is read.
  bool upper;
  bool left = true;
  /// Takes the diagonal to be all ones.
  bool unitriangular = false;
};

/// X with A X = B, for a triangular A.
[[nodiscard]] Tensor solve_triangular(const Tensor& A, const Tensor& B, const SolveTriangularOptions& options);

/// The inverse. A singular matrix is an error.
[[nodiscard]] Tensor inv(const Tensor& A);

/// Its gradient is right at a singular matrix too.
[[nodiscard]] Tensor det(const Tensor& A);

/// The determinant is sign × exp(logabsdet).
struct Slogdet {
  Tensor sign, logabsdet;
};

/// A determinant that cannot overflow. A singular matrix gives 0 and -inf.
[[nodiscard]] Slogdet slogdet(const Tensor& A);

// Decompositions. Vectors are unique only up to their sign.

/// For cholesky().
struct CholeskyOptions {
  /// Reads the upper triangle, and gives the transpose of L.
  bool upper = false;
};

/// The lower triangular L with A = L Lᵀ. It reads only the lower triangle of the positive definite A.
[[nodiscard]] Tensor cholesky(const Tensor& A, const CholeskyOptions& options = {});

/// Which parts qr() gives.
enum class QrMode : uint8_t {
  reduced,   // Q is [m, k] and R [k, n], where k is the smaller of m and n
  complete,  // Q is [m, m] and R [m, n]
  r,         // Q is undefined
};

/// For qr().
struct QrOptions {
  QrMode mode = QrMode::reduced;
};

/// A = Q R, with orthonormal columns in Q and an upper triangular R.
struct Qr {
  Tensor Q, R;
};

/// The gradient needs the first k columns to be independent.
[[nodiscard]] Qr qr(const Tensor& A, const QrOptions& options = {});

/// For eigh() and eigvalsh().
struct EighOptions {
  /// Which triangle of the symmetric matrix is read.
  bool upper = false;
};

/// What eigh() gives.
struct Eigh {
  /// In ascending order.
  Tensor eigenvalues;
  /// As columns. Their gradient needs distinct eigenvalues.
  Tensor eigenvectors;
};

/// The eigenvalues of a symmetric matrix, with or without their vectors.
[[nodiscard]] Eigh eigh(const Tensor& A, const EighOptions& options = {});
[[nodiscard]] Tensor eigvalsh(const Tensor& A, const EighOptions& options = {});

/// For svd().
struct SvdOptions {
  /// Completes U and Vh to square matrices. The added vectors pass no gradient on.
  bool full_matrices = true;
};

/// A = U diag(S) Vh, with S in descending order. The gradients of U and Vh need distinct values in S.
struct Svd {
  Tensor U, S, Vh;
};

/// The singular value decomposition, or its values alone.
[[nodiscard]] Svd svd(const Tensor& A, const SvdOptions& options = {});
[[nodiscard]] Tensor svdvals(const Tensor& A);

/// For randomized_svd().
struct RandomizedSvdOptions {
  /// How many more directions than k are followed.
  int64_t n_oversamples = 10;
  /// Power iterations. More help where the singular values fall slowly.
  int64_t n_iter = 4;
};

/// Approximates the `k` largest singular values and their vectors, after Halko, Martinsson and Tropp (2011).
[[nodiscard]] Svd randomized_svd(const Tensor& A, int64_t k, const RandomizedSvdOptions& options = {});

// Any shape and rank

/// Singular values up to max(atol, rtol × the largest) count as 0.
struct RankOptions {
  double atol = 0;
  /// Defaults to the dtype's epsilon times the longer side (at most 256), or to 0 if there is an `atol`.
  std::optional<double> rtol{};
};

/// i64.
[[nodiscard]] Tensor matrix_rank(const Tensor& A, const RankOptions& options = {});
/// The Moore-Penrose inverse.
[[nodiscard]] Tensor pinv(const Tensor& A, const RankOptions& options = {});

/// For lstsq().
struct LstsqOptions {
  /// As RankOptions::rtol.
  std::optional<double> rcond{};
};

/// What lstsq() gives.
struct Lstsq {
  Tensor solution;
  /// The squared norm of each column of A X - B, for any shape and rank.
  Tensor residuals;
  Tensor rank, singular_values;
};

/// The X of the least norm among those that bring A X closest to B. B is as for solve().
[[nodiscard]] Lstsq lstsq(const Tensor& A, const Tensor& B, const LstsqOptions& options = {});

/// The norms that have a name in place of an order.
enum class MatrixNorm : uint8_t {
  fro,  // the root of the sum of squares
  nuc,  // the sum of the singular values
};

/// One number for each matrix.
[[nodiscard]] Tensor matrix_norm(const Tensor& A, MatrixNorm ord = MatrixNorm::fro, const ReduceOptions& options = {});
/// The largest singular value for 2, sum of a column's magnitudes for 1, and of a row's for infinity. A negative order
/// gives the smallest.
[[nodiscard]] Tensor matrix_norm(const Tensor& A, double ord, const ReduceOptions& options = {});

}  // namespace ebb::linalg

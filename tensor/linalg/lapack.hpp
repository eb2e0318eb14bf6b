#pragma once

// The kernels of Linalg, with their operands as (inputs) -> (outputs). The inputs have the batch of the outputs.

#include <ebb/tensor/primitives/operands.hpp>

namespace ebb::detail::lapack {

/// (A) -> (factors, pivots, status)
void lu(const Linalg& call, const Operands& operands, Workspace& workspace);
/// (B, column-major factors, pivots with a last stride of 1, A?) -> (X)
void lu_solve(const Linalg& call, const Operands& operands, Workspace& workspace);
/// (B, column-major A) -> (X)
void solve_triangular(const Linalg& call, const Operands& operands, Workspace& workspace);
/// (A) -> (L)
void cholesky(const Linalg& call, const Operands& operands, Workspace& workspace);
/// (A) -> (R, Q?)
void qr(const Linalg& call, const Operands& operands, Workspace& workspace);
/// (A) -> (eigenvalues, eigenvectors?)
void eigh(const Linalg& call, const Operands& operands, Workspace& workspace);
/// (A) -> (the largest eigenvalues, their eigenvectors), for a positive number of them
void leading_eigh(const Linalg& call, const Operands& operands, Workspace& workspace);
/// (A) -> (S, U?, Vh?)
void svd(const Linalg& call, const Operands& operands, Workspace& workspace);

}  // namespace ebb::detail::lapack

#pragma once

// The kernels of Linalg. primitives/linalg_routines.hpp names their operands.

#include <ebb/tensor/primitives/operands.hpp>

namespace ebb::detail::lapack {

void lu(const Linalg& call, const Operands& operands, Workspace& workspace);
void lu_solve(const Linalg& call, const Operands& operands, Workspace& workspace);
void solve_triangular(const Linalg& call, const Operands& operands, Workspace& workspace);
void cholesky(const Linalg& call, const Operands& operands, Workspace& workspace);
void qr(const Linalg& call, const Operands& operands, Workspace& workspace);
void eigh(const Linalg& call, const Operands& operands, Workspace& workspace);
/// The largest eigenvalues, of which there is at least one, with their vectors. The operands are those of Eigh.
void leading_eigh(const Linalg& call, const Operands& operands, Workspace& workspace);
void svd(const Linalg& call, const Operands& operands, Workspace& workspace);

}  // namespace ebb::detail::lapack

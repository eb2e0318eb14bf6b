#pragma once

// The derivative rules of Linalg. The operands are those of the kernels in lapack.hpp, unless they are given here.

#include <ebb/tensor/ops/operations.hpp>
#include <ebb/tensor/primitives/linalg_pass.hpp>

namespace ebb::detail::rules {

void lu(const Linalg& call, LinalgPass& pass);
void lu_solve(const Linalg& call, LinalgPass& pass);
void solve_triangular(const Linalg& call, LinalgPass& pass);
void cholesky(const Linalg& call, LinalgPass& pass);
void qr(const Linalg& call, LinalgPass& pass);
void eigh(const Linalg& call, LinalgPass& pass);
void svd(const Linalg& call, LinalgPass& pass);

/// (value, A, factors, pivots) -> (value)
void det(const Linalg& call, LinalgPass& pass);
void logabsdet(const Linalg& call, LinalgPass& pass);
/// (value, A) -> (value)
void pinv(const Linalg& call, LinalgPass& pass);

}  // namespace ebb::detail::rules

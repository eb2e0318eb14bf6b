#pragma once

// The derivative rules of Linalg.

#include <ebb/tensor/ops/operations.hpp>
#include <ebb/tensor/primitives/linalg_routines.hpp>

namespace ebb::detail::rules {

void lu(const Linalg& call, Backward& pass);
void lu_solve(const Linalg& call, Backward& pass);
void solve_triangular(const Linalg& call, Backward& pass);
void cholesky(const Linalg& call, Backward& pass);
void qr(const Linalg& call, Backward& pass);
void eigh(const Linalg& call, Backward& pass);
void svd(const Linalg& call, Backward& pass);

// These three are for routine::WithRule.
void det(const Linalg& call, Backward& pass);
void logabsdet(const Linalg& call, Backward& pass);
void pinv(const Linalg& call, Backward& pass);

}  // namespace ebb::detail::rules

#include <ebb/tensor/autocast.hpp>
#include <ebb/tensor/linalg/calls.hpp>
#include <ebb/tensor/linalg/lapack.hpp>
#include <ebb/tensor/linalg/rules.hpp>
#include <ebb/tensor/matmul.hpp>
#include <ebb/tensor/random.hpp>

namespace ebb {

using namespace detail;

namespace {

/// Beyond it, LAPACK cannot count its workspace in 32 bits.
void check_spectrum_size(std::string_view op, const Tensor& A) {
  constexpr int64_t kMostValues = 20'000;
  check(std::min(A.size(-2), A.size(-1)) <= kMostValues, op, "the shorter side may be up to ", kMostValues,
        ", got shape ", A.shape(), "; try randomized_svd()");
}

/// The rule needs the vectors, even where the caller does not.
linalg::Eigh decompose_symmetric(std::string_view op, const Tensor& A, bool upper, bool wants_vectors) {
  check_square(op, A);
  check_on_cpu(op, A);
  check_spectrum_size(op, A);
  linalg::Eigh result{empty(with_sizes(batch_of(A.shape()), {A.size(-1)}), {A.dtype()}),
                      wants_vectors || is_recorded({A}) ? new_matrices(A, A.shape()) : Tensor()};
  dispatch(Linalg{.name = op, .kernel = lapack::eigh, .rule = rules::eigh, .upper = upper}, {A},
           {result.eigenvalues, result.eigenvectors});
  return result;
}

}  // namespace

linalg::Eigh detail::leading_eigenpairs(const Tensor& a, int64_t count) {
  if (8 * count > a.size(0)) return linalg::eigh(a.detach());  // which is then the faster way
  linalg::Eigh result{empty({count}, {a.dtype()}), new_matrices(a, {a.size(0), count})};
  dispatch(Linalg{"eigh", lapack::leading_eigh, nullptr}, {a.detach()}, {result.eigenvalues, result.eigenvectors});
  return result;
}

linalg::Svd detail::decompose(std::string_view op, const Tensor& a, SingularVectors vectors) {
  check_matrices(op, a);
  check_on_cpu(op, a);
  check_spectrum_size(op, a);
  const Shape batch = batch_of(a.shape());
  const int64_t m = a.size(-2);
  const int64_t n = a.size(-1);
  const int64_t k = std::min(m, n);
  linalg::Svd result{{}, empty(with_sizes(batch, {k}), {a.dtype()}), {}};
  if (vectors != SingularVectors::none || is_recorded({a})) {
    result.U = new_matrices(a, with_sizes(batch, {m, vectors == SingularVectors::full ? m : k}));
    result.Vh = new_matrices(a, with_sizes(batch, {vectors == SingularVectors::full ? n : k, n}));
  }
  dispatch(Linalg{op, lapack::svd, rules::svd}, {a}, {result.S, result.U, result.Vh});
  return result;
}

namespace linalg {

Tensor cholesky(const Tensor& A, const CholeskyOptions& options) {
  check_square("cholesky", A);
  check_on_cpu("cholesky", A);
  if (options.upper) return transposed(cholesky(transposed(A)));
  Tensor L = new_matrices(A, A.shape());
  dispatch(Linalg{"cholesky", lapack::cholesky, rules::cholesky}, {A}, {L});
  return L;
}

Qr qr(const Tensor& A, const QrOptions& options) {
  check_matrices("qr", A);
  check_on_cpu("qr", A);
  const Shape batch = batch_of(A.shape());
  const int64_t k = options.mode == QrMode::complete ? A.size(-2) : std::min(A.size(-2), A.size(-1));
  const bool needs_q = options.mode != QrMode::r || is_recorded({A});
  const Tensor Q = needs_q ? new_matrices(A, with_sizes(batch, {A.size(-2), k})) : Tensor();
  const Tensor R = new_matrices(A, with_sizes(batch, {k, A.size(-1)}));
  dispatch(Linalg{"qr", lapack::qr, rules::qr}, {A}, {R, Q});
  return {options.mode == QrMode::r ? Tensor() : Q, R};
}

Eigh eigh(const Tensor& A, const EighOptions& options) { return decompose_symmetric("eigh", A, options.upper, true); }

Tensor eigvalsh(const Tensor& A, const EighOptions& options) {
  return decompose_symmetric("eigvalsh", A, options.upper, false).eigenvalues;
}

Svd svd(const Tensor& A, const SvdOptions& options) {
  return decompose("svd", A, options.full_matrices ? SingularVectors::full : SingularVectors::reduced);
}

Tensor svdvals(const Tensor& A) { return decompose("svdvals", A, SingularVectors::none).S; }

Svd randomized_svd(const Tensor& A, int64_t k, const RandomizedSvdOptions& options) {
  constexpr std::string_view kOp = "randomized_svd";
  check_matrices(kOp, A);
  check_on_cpu(kOp, A);
  const int64_t most = std::min(A.size(-2), A.size(-1));
  check(k >= 0 && k <= most, kOp, "cannot take ", k, " singular values of shape ", A.shape());
  check(options.n_oversamples >= 0 && options.n_iter >= 0, kOp, "n_oversamples and n_iter must not be negative");
  const Autocast off({.enabled = false});
  const int64_t width = k + std::min(options.n_oversamples, most - k);
  Tensor sample = matmul(A, randn({A.size(-1), width}, {A.dtype()}));
  // Between the products, the columns only have to stay apart. LU sees to that at a fraction of QR's cost.
  const auto spread_out = [](const Tensor& columns) {
    const auto [factors, pivots, info] = lu_factor(columns);
    return permute_rows(pivots, unpack_lu(factors).first);
  };
  for (int64_t i = 0; i < options.n_iter; ++i)
    sample = matmul(A, spread_out(matmul(transposed(A), spread_out(sample))));
  const Tensor Q = qr(sample).Q;
  const auto [U, S, Vh] = decompose(kOp, matmul(transposed(Q), A), SingularVectors::reduced);
  return {matmul(Q, U.slice(-1, 0, k)), S.slice(-1, 0, k), Vh.slice(-2, 0, k)};
}

}  // namespace linalg

}  // namespace ebb

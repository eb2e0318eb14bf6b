#include <ebb/ml/detail/samples.hpp>
#include <ebb/ml/pca.hpp>
#include <ebb/tensor/autocast.hpp>
#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/indexing.hpp>
#include <ebb/tensor/linalg/calls.hpp>
#include <ebb/tensor/math.hpp>
#include <ebb/tensor/matmul.hpp>
#include <ebb/tensor/random.hpp>
#include <ebb/tensor/rearranging.hpp>
#include <ebb/tensor/statistics.hpp>

namespace ebb::ml {

using namespace detail;

namespace {

constexpr const char* kPca = "PCA";

/// Directions as rows, and the samples' sum of squares along each and in all, in f64.
struct Axes {
  Tensor directions, squares, total;
};

SvdSolver solver_for(int64_t samples, int64_t features, int64_t components) {
  if (features <= 1000 && samples >= 10 * features) return SvdSolver::covariance_eigh;
  const bool is_small = std::max(samples, features) <= 500;
  return is_small || 5 * components >= 4 * std::min(samples, features) ? SvdSolver::full : SvdSolver::randomized;
}

Axes axes_by_covariance(const Tensor& x, const Tensor& centre, int64_t components) {
  const Tensor scatter = scatter_matrix(x, centre);
  const Tensor total = sum(diagonal(scatter));
  check_squares(kPca, total.item<double>(), x);
  const auto [values, vectors] = leading_eigenpairs(scatter.to(x.dtype()), components);
  // Each variance is off by about epsilon times the largest, which leaves a small one no digits in f32.
  constexpr double kLeastShareInF32 = 1e-4;
  if (x.dtype() == DType::f32 && values[0].item<double>() < kLeastShareInF32 * values[-1].item<double>()) {
    const Tensor wide = x.to(DType::f64);
    const Axes axes = axes_by_covariance(wide, mean(wide, 0), components);
    return {axes.directions.to(DType::f32), axes.squares, axes.total};
  }
  return {flip(vectors.transpose(0, 1), 0), relu(flip(values, 0)).to(DType::f64), total};
}

linalg::Svd sketch(const Tensor& centred, int64_t components, const PCAOptions& options) {
  std::optional<LocalSeed> seed;
  if (options.random_state) seed.emplace(*options.random_state);
  const bool are_few = 10 * components < std::min(centred.size(0), centred.size(1));
  return linalg::randomized_svd(centred, components,
                                {options.n_oversamples, options.iterated_power.value_or(are_few ? 7 : 4)});
}

Axes axes_of(const Tensor& x, const Tensor& centre, int64_t components, const PCAOptions& options) {
  const SvdSolver solver =
      options.svd_solver == SvdSolver::automatic ? solver_for(x.size(0), x.size(1), components) : options.svd_solver;
  if (solver == SvdSolver::covariance_eigh) return axes_by_covariance(x, centre, components);
  const Tensor centred = x - centre;
  const Tensor total = sum(squared_lengths(centred).to(DType::f64));
  check_squares(kPca, total.item<double>(), x);
  // R has the same singular values and right vectors, and spares the long left ones.
  const linalg::Svd parts =
      solver == SvdSolver::randomized
          ? sketch(centred, components, options)
          : linalg::svd(x.size(0) > x.size(1) ? linalg::qr(centred, {linalg::QrMode::r}).R : centred,
                        {.full_matrices = false});
  return {parts.Vh, pow(parts.S.to(DType::f64), 2), total};
}

}  // namespace

constexpr std::array<Estimator::Field, 6> PCA::kFields{{{"components", "kd"},
                                                        {"mean", "d"},
                                                        {"explained_variance", "k"},
                                                        {"explained_variance_ratio", "k"},
                                                        {"singular_values", "k"},
                                                        {"whiten", "", 1}}};

PCA::PCA(std::optional<int64_t> n_components, const PCAOptions& options)
    : Estimator(kPca, kFields), n_components_(n_components), options_(options) {
  check(n_components.value_or(1) > 0, kPca, "n_components must be positive, got ", n_components.value_or(1));
}

void PCA::aim_at(double share) {
  check(share > 0 && share < 1, kPca, "a share of the variance must lie between 0 and 1, got ", share);
  check(options_.svd_solver != SvdSolver::randomized, kPca, "the randomized solver needs a number of components");
  share_ = share;
}

PCA& PCA::fit(const Tensor& X) {
  const Tensor x = checked_samples(kPca, X, {}, Gaps::unchecked);
  check_sample_count(kPca, x, 2);
  const int64_t most = std::min(x.size(0), x.size(1));
  int64_t count = n_components_.value_or(most);
  check(count <= most, kPca, "shape ", x.shape(), " has only ", most, " components, but n_components is ", count);
  const Tensor centre = checked_means(kPca, x);
  const Axes axes = axes_of(x, centre, count, options_);
  if (share_) count = std::min(sum(cumsum(axes.squares, 0) <= axes.total * *share_).item<int64_t>() + 1, most);
  const Tensor directions = axes.directions.slice(0, 0, count);
  const Tensor squares = axes.squares.slice(0, 0, count);
  adopt({{"components", (directions * sign(gather(directions, 1, argmax(abs(directions), 1, {true})))).contiguous()},
         {"mean", centre},
         {"explained_variance", (squares / (x.size(0) - 1)).to(x.dtype())},
         {"explained_variance_ratio", where(axes.total > 0, squares / axes.total, 0).to(x.dtype())},
         {"singular_values", sqrt(squares).to(x.dtype())},
         {"whiten", tensor<int64_t>(options_.whiten ? 1 : 0)}});
  return *this;
}

Tensor PCA::scales() const {
  if (!fitted("whiten").item<bool>()) return ones_like(explained_variance());
  return maximum(sqrt(explained_variance()), epsilon_of(explained_variance().dtype()));
}

Tensor PCA::transform(const Tensor& X) const {
  return centred_product(checked_samples(kPca, X, mean().size(0)), mean(), components().transpose(0, 1) / scales());
}

Tensor PCA::inverse_transform(const Tensor& X) const {
  const Tensor x = checked_samples(kPca, X, components().size(0));
  const Autocast off({.enabled = false});
  return addmm(mean().to(x.dtype()), x, (components() * scales().unsqueeze(1)).to(x.dtype()));
}

}  // namespace ebb::ml

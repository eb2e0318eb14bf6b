#include <ebb/ml/detail/lloyd.hpp>
#include <ebb/ml/detail/samples.hpp>
#include <ebb/ml/distances.hpp>
#include <ebb/ml/kmeans.hpp>
#include <ebb/tensor/autocast.hpp>
#include <ebb/tensor/elementwise.hpp>
#include <ebb/tensor/random.hpp>
#include <ebb/tensor/reduction.hpp>

namespace ebb::ml {

using namespace detail;

namespace {

constexpr const char* kKMeans = "KMeans";

Clustering best_clustering(const Tensor& x, const Tensor& first_centres, int64_t clusters,
                           const KMeansOptions& options) {
  const Tensor lengths = squared_lengths(x);
  const auto total = sum(lengths).item<double>();
  check_squares(kKMeans, total, x);
  const double least_move = options.tol * total / static_cast<double>(x.numel());
  if (first_centres.defined()) return run_lloyd(x, first_centres, options.max_iter, least_move);

  std::optional<LocalSeed> seed;
  if (options.random_state) seed.emplace(*options.random_state);
  const auto attempt = [&] { return run_lloyd(x, draw_centres(x, lengths, clusters), options.max_iter, least_move); };
  Clustering best = attempt();
  for (int64_t i = 1; i < options.n_init; ++i) {
    if (Clustering next = attempt(); next.inertia < best.inertia) best = std::move(next);
  }
  return best;
}

}  // namespace

constexpr std::array<Estimator::Field, 4> KMeans::kFields{
    {{"cluster_centers", "kd"}, {"labels", "n", kAnyCount}, {"inertia", ""}, {"n_iter", "", kAnyCount}}};

KMeans::KMeans(int64_t n_clusters, KMeansOptions options)
    : Estimator(kKMeans, kFields), n_clusters_(n_clusters), options_(std::move(options)) {
  check(std::min({n_clusters, options_.n_init, options_.max_iter}) > 0, kKMeans,
        "n_clusters, n_init and max_iter must be positive");
  check(options_.tol >= 0, kKMeans, "tol must be 0 or more, got ", options_.tol);
}

KMeans& KMeans::fit(const Tensor& X) {
  const Tensor x = checked_samples(kKMeans, X);
  check_sample_count(kKMeans, x, n_clusters_);
  const Autocast off({.enabled = false});
  const Tensor origin = mean(x, 0);
  Tensor first_centres;
  if (const Tensor& init = options_.init; init.defined()) {
    const Shape expected{n_clusters_, x.size(1)};
    check(init.shape() == expected, kKMeans, "init must have shape ", expected, ", got ", init.shape());
    first_centres = checked_samples("KMeans: init", init).to(x.dtype()) - origin;
  }
  const Clustering best = best_clustering((x - origin).contiguous(), first_centres, n_clusters_, options_);
  adopt({{"cluster_centers", best.centres + origin},
         {"labels", best.labels},
         {"inertia", tensor(best.inertia)},
         {"n_iter", tensor(best.iterations)}});
  return *this;
}

Tensor KMeans::predict(const Tensor& X) const {
  const Tensor x = checked_samples(kKMeans, X, cluster_centers().size(1));
  const Autocast off({.enabled = false});
  const Tensor origin = mean(cluster_centers(), 0).to(x.dtype());
  const Tensor centres = cluster_centers().to(x.dtype()) - origin;
  Tensor nearest = empty({x.size(0)}, {DType::i64});
  for_each_block(x.size(0), x.size(1), [&](int64_t begin, int64_t end) {
    nearest.slice(0, begin, end) = nearest_centres(x.slice(0, begin, end) - origin, centres);
  });
  return nearest;
}

Tensor KMeans::transform(const Tensor& X) const {
  const Tensor x = checked_samples(kKMeans, X, cluster_centers().size(1));
  return pairwise_distances(x, cluster_centers().to(x.dtype()));
}

}  // namespace ebb::ml

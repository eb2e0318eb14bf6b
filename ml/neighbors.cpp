#include <cmath>
#include <ebb/ml/detail/close_pairs.hpp>
#include <ebb/ml/detail/kd_tree.hpp>
#include <ebb/ml/detail/samples.hpp>
#include <ebb/ml/neighbors.hpp>
#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/elementwise.hpp>
#include <ebb/tensor/indexing.hpp>
#include <ebb/tensor/matmul.hpp>
#include <ebb/tensor/sorting.hpp>
#include <numeric>
#include <ranges>

namespace ebb::ml {

using namespace detail;

namespace {

constexpr const char* kNearestNeighbors = "NearestNeighbors";

/// Products in f64 choose them, and differences measure them.
Neighbors nearest_of_all(const Tensor& samples, const Tensor& x, int64_t count) {
  constexpr int64_t kQueries = 64;
  const Tensor origin = mean(samples, 0).to(DType::f64);
  const Tensor centred = samples - origin;
  const Tensor lengths = squared_lengths(centred);
  Neighbors found{empty({x.size(0), count}, {x.dtype()}), empty({x.size(0), count}, {DType::i64})};
  for (int64_t row = 0; row < x.size(0); row += kQueries) {
    const Tensor queries = x.slice(0, row, row + kQueries) - origin;
    const Tensor chosen =
        topk(addmm(lengths, queries, centred.transpose(0, 1), {.alpha = -2}), count, 1, {.largest = false}).indices;
    for (int64_t i = 0; i < queries.size(0); ++i) {
      const auto [distances, order] = sort(sqrt(squared_lengths(index_select(centred, 0, chosen[i]), queries[i])));
      found.distances[row + i] = distances;
      found.indices[row + i] = index_select(chosen[i], 0, order);
    }
  }
  return found;
}

/// A pass into as many buckets as there are pairs leaves few comparisons to make.
void sort_by_distance(std::vector<std::pair<double, int64_t>>& pairs) {
  if (pairs.empty()) return;
  const double farthest = std::ranges::max(std::views::keys(pairs));
  const auto bucket_of = [&](double distance) {
    return distance < farthest ? static_cast<size_t>(distance / farthest * static_cast<double>(pairs.size() - 1))
                               : pairs.size() - 1;
  };
  std::vector<int64_t> starts(pairs.size() + 1);
  for (const auto& pair : pairs) ++starts[bucket_of(pair.first)];
  std::inclusive_scan(starts.begin(), starts.end(), starts.begin());
  std::vector<std::pair<double, int64_t>> sorted(pairs.size());
  for (const auto& pair : pairs) sorted[--starts[bucket_of(pair.first)]] = pair;
  for (size_t i = 0; i < pairs.size(); ++i) std::sort(sorted.begin() + starts[i], sorted.begin() + starts[i + 1]);
  pairs = std::move(sorted);
}

}  // namespace

constexpr std::array<Estimator::Field, 2> NearestNeighbors::kFields{{{"samples", "nd"}, {"manhattan", "", 1}}};

NearestNeighbors::NearestNeighbors(const NearestNeighborsOptions& options)
    : Estimator(kNearestNeighbors, kFields), options_(options) {
  KdTree::check_metric(kNearestNeighbors, options.metric);
}

NearestNeighbors& NearestNeighbors::fit(const Tensor& X) {
  const Tensor x = checked_samples(kNearestNeighbors, X);
  check_sample_count(kNearestNeighbors, x, 1);
  adopt({{"samples", x.clone()}, {"manhattan", tensor<int64_t>(options_.metric == Metric::manhattan ? 1 : 0)}});
  return *this;
}

void NearestNeighbors::adopt(StateDict state) {
  tree_ = KdTree::build_if_quick(state.at("samples"),
                                 state.at("manhattan").item<bool>() ? Metric::manhattan : Metric::euclidean);
  Estimator::adopt(std::move(state));
}

Neighbors NearestNeighbors::kneighbors(const Tensor& X, int64_t n_neighbors) const {
  const Tensor& samples = fitted("samples");
  const Tensor x = checked_samples(kNearestNeighbors, X, samples.size(1));
  check(n_neighbors > 0 && n_neighbors <= samples.size(0), kNearestNeighbors, "n_neighbors must be from 1 to the ",
        samples.size(0), " fitted samples, got ", n_neighbors);
  if (tree_ == nullptr) return nearest_of_all(samples, x, n_neighbors);
  const Tensor distances = empty({x.size(0), n_neighbors}, {DType::f64});
  const Tensor indices = empty_like(distances, {DType::i64});
  const auto count = static_cast<size_t>(n_neighbors);
  for_each_query(x, [&, all_distances = distances.data<double>(), all_indices = indices.data<int64_t>()](
                        int64_t row, const double* query) {
    const size_t start = static_cast<size_t>(row) * count;
    const std::span<double> own = all_distances.subspan(start, count);
    tree_->nearest(query, all_indices.subspan(start, count), own);
    for (double& distance : own) distance = tree_->unreduced(distance);
  });
  return {distances.to(x.dtype()), indices};
}

std::vector<Neighbors> NearestNeighbors::radius_neighbors(const Tensor& X, double radius) const {
  const Tensor x = checked_samples(kNearestNeighbors, X, fitted("samples").size(1));
  check(radius >= 0, kNearestNeighbors, "the radius must be 0 or more, got ", radius);
  std::vector<std::vector<std::pair<double, int64_t>>> lists(static_cast<size_t>(x.size(0)));
  if (tree_ == nullptr) {
    const ClosePairs pairs(fitted("samples"), x, radius);
    pairs.for_each(
        [&](int64_t row, int64_t point) {
          lists[row].emplace_back(std::sqrt(pairs.squared_distance(row, point)), point);
        },
        ClosePairs::Threads::by_query);
  }
  std::vector<Neighbors> all(lists.size());
  for_each_query(x, [&](int64_t row, const double* query) {
    std::vector<std::pair<double, int64_t>> found = std::move(lists[row]);
    const auto add = [&](int64_t point, double distance) {
      found.emplace_back(tree_->unreduced(distance), point);
      return true;
    };
    if (tree_ != nullptr) tree_->within(query, tree_->reduced(radius), add);
    sort_by_distance(found);
    const Tensor distances = empty({std::ssize(found)}, {DType::f64});
    const Tensor indices = empty_like(distances, {DType::i64});
    std::ranges::copy(std::views::keys(found), distances.data<double>().begin());
    std::ranges::copy(std::views::values(found), indices.data<int64_t>().begin());
    all[static_cast<size_t>(row)] = {distances.to(x.dtype()), indices};
  });
  return all;
}

}  // namespace ebb::ml

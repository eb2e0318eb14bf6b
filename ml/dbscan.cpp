#include <ebb/ml/dbscan.hpp>
#include <ebb/ml/detail/close_pairs.hpp>
#include <ebb/ml/detail/kd_tree.hpp>
#include <ebb/ml/detail/samples.hpp>
#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/indexing.hpp>
#include <ebb/tensor/logic.hpp>
#include <ebb/tensor/masking.hpp>
#include <numeric>

namespace ebb::ml {

using namespace detail;

namespace {

constexpr const char* kDbscan = "DBSCAN";
constexpr int64_t kNoise = -1;

/// Counting stops as soon as there are enough.
Tensor find_cores(const KdTree& tree, const Tensor& x, const DBSCANOptions& options) {
  Tensor is_core = empty({x.size(0)}, {DType::boolean});
  for_each_query(x, [&, flags = is_core.data<bool>().data()](int64_t row, const double* query) {
    int64_t count = 0;
    tree.within(query, tree.reduced(options.eps), [&](int64_t, double) { return ++count < options.min_samples; });
    flags[row] = count >= options.min_samples;
  });
  return is_core;
}

Tensor grow_clusters(const KdTree& tree, const Tensor& x, const bool* is_core, double eps) {
  Tensor result = full({x.size(0)}, kNoise);
  int64_t* labels = result.data<int64_t>().data();
  const double* rows = x.data<double>().data();
  std::vector<int64_t> frontier;
  int64_t cluster = -1;
  const double* previous = nullptr;
  const KdTree::Visit claim = [&](int64_t point, double /*distance*/) {
    if (labels[point] != kNoise) return true;
    labels[point] = cluster;
    if (is_core[point]) frontier.push_back(point);
    return true;
  };
  for (int64_t first = 0; first < x.size(0); ++first) {
    if (!is_core[first] || labels[first] != kNoise) continue;
    ++cluster;
    for (frontier = {first}; !frontier.empty();) {
      const double* query = rows + frontier.back() * x.size(1);
      frontier.pop_back();
      // The tree gives duplicates one after the other, and they would find nothing new.
      if (previous == nullptr || !std::equal(query, query + x.size(1), previous))
        tree.within(query, tree.reduced(eps), claim);
      previous = query;
    }
  }
  return result;
}

// The same without a tree. Neither way keeps the pairs, so memory stays linear.

Tensor find_cores(const Tensor& x, const DBSCANOptions& options) {
  std::vector<int64_t> counts(static_cast<size_t>(x.size(0)), 1);
  ClosePairs(x, {}, options.eps).for_each([&](int64_t a, int64_t b) {
    ++counts[a];
    ++counts[b];
  });
  return tensor(counts) >= options.min_samples;
}

/// Clusters are numbered in the order of their first cores, and a point between several joins the first.
Tensor join_clusters(const Tensor& x, const Tensor& is_core, double eps) {
  const Tensor core_rows = nonzero(is_core).flatten();
  const Tensor cores = index_select(x, 0, core_rows);
  std::vector<int64_t> earlier(static_cast<size_t>(cores.size(0)));  // a core of the same cluster, or the core itself
  std::iota(earlier.begin(), earlier.end(), 0);
  const auto first_of = [&](int64_t core) {
    while (earlier[core] != core) core = earlier[core] = earlier[earlier[core]];
    return core;
  };
  ClosePairs(cores, {}, eps).for_each([&](int64_t a, int64_t b) {
    const auto [low, high] = std::minmax({first_of(a), first_of(b)});
    earlier[high] = low;
  });
  std::vector<int64_t> of_cores(earlier.size());
  for (int64_t core = 0, count = 0; core < std::ssize(earlier); ++core)
    of_cores[core] = earlier[core] == core ? count++ : of_cores[earlier[core]];

  const Tensor other_rows = nonzero(~is_core).flatten();
  std::vector<int64_t> of_others(static_cast<size_t>(other_rows.numel()), kNoise);
  ClosePairs(cores, index_select(x, 0, other_rows), eps).for_each([&](int64_t other, int64_t core) {
    int64_t& label = of_others[other];
    label = label == kNoise ? of_cores[core] : std::min(label, of_cores[core]);
  });
  Tensor labels = empty({x.size(0)}, {DType::i64});
  labels.index_copy_(0, core_rows, tensor(of_cores)).index_copy_(0, other_rows, tensor(of_others));
  return labels;
}

}  // namespace

constexpr std::array<Estimator::Field, 2> DBSCAN::kFields{
    {{"labels", "n", kAnyCount}, {"core_sample_indices", "z", kAnyCount}}};

DBSCAN::DBSCAN(const DBSCANOptions& options) : Estimator(kDbscan, kFields), options_(options) {
  check(options.eps > 0 && options.min_samples > 0, kDbscan, "eps and min_samples must be positive, got ", options.eps,
        " and ", options.min_samples);
  KdTree::check_metric(kDbscan, options.metric);
}

DBSCAN& DBSCAN::fit(const Tensor& X) {
  const Tensor x = checked_samples(kDbscan, X).to(DType::f64).contiguous();
  check_sample_count(kDbscan, x, 1);
  const auto tree = KdTree::build_if_quick(x, options_.metric);
  const Tensor is_core = tree != nullptr ? find_cores(*tree, x, options_) : find_cores(x, options_);
  adopt({{"labels", tree != nullptr ? grow_clusters(*tree, x, is_core.data<bool>().data(), options_.eps)
                                    : join_clusters(x, is_core, options_.eps)},
         {"core_sample_indices", nonzero(is_core).flatten()}});
  return *this;
}

}  // namespace ebb::ml

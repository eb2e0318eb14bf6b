#include <cmath>
#include <ebb/ml/detail/kd_tree.hpp>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/core/parallel.hpp>
#include <ebb/tensor/ops/squares.hpp>
#include <limits>
#include <nanoflann.hpp>

namespace ebb::detail {
namespace {

// nanoflann fixes the names of these methods.
// NOLINTBEGIN(readability-identifier-naming, readability-convert-member-functions-to-static)

struct Points {
  size_t kdtree_get_point_count() const { return values.size() / features; }
  double kdtree_get_pt(size_t point, size_t feature) const { return values[point * features + feature]; }
  bool kdtree_get_bbox(auto& /*box*/) const { return false; }

  std::vector<double> values;
  size_t features;
};

struct Nearest : nanoflann::KNNResultSet<double, int64_t> {
  using KNNResultSet::KNNResultSet;
  /// Nothing beats a distance of 0. Going on would visit every duplicate.
  bool addPoint(double distance, int64_t point) { return KNNResultSet::addPoint(distance, point) && worstDist() > 0; }
};

struct Within {
  /// The tree's own test is strict, and its bounds are rounded.
  double worstDist() const { return limit * (1 + 1e-9) + std::numeric_limits<double>::min(); }
  bool addPoint(double distance, int64_t point) const { return distance > limit || visit(point, distance); }
  bool full() const { return true; }
  void sort() const {}

  double limit;
  const KdTree::Visit& visit;
};

// NOLINTEND(readability-identifier-naming, readability-convert-member-functions-to-static)

template <bool kIsEuclidean>
class Tree final : public KdTree {
 public:
  explicit Tree(const Tensor& points)
      : points_{points.to_vector<double>(), static_cast<size_t>(points.size(1))},
        index_(static_cast<int>(points.size(1)), points_, {kLeafSize}) {}

  double reduced(double distance) const override { return kIsEuclidean ? distance * distance : distance; }
  double unreduced(double reduced_distance) const override {
    return kIsEuclidean ? std::sqrt(reduced_distance) : reduced_distance;
  }

  void nearest(const double* query, std::span<int64_t> points, std::span<double> reduced_distances) const override {
    Nearest found(points.size());
    found.init(points.data(), reduced_distances.data());
    index_.findNeighbors(found, query, {});
    check(found.full(), "nearest neighbours", "the distances are too large for f64; scale the samples down");
  }

  void within(const double* query, double reduced_limit, const Visit& visit) const override {
    Within found{reduced_limit, visit};
    index_.findNeighbors(found, query, {});
  }

 private:
  static constexpr size_t kLeafSize = 24;
  using Distance =
      std::conditional_t<kIsEuclidean, nanoflann::L2_Adaptor<double, Points>, nanoflann::L1_Adaptor<double, Points>>;

  Points points_;
  nanoflann::KDTreeSingleIndexAdaptor<Distance, Points> index_;
};

void check_points(const Tensor& points, ml::Metric metric) {
  constexpr int64_t kMost = std::numeric_limits<int32_t>::max();
  check(std::max(points.size(0), points.size(1)) <= kMost, "k-d tree", "there may be up to ", kMost,
        " samples, got shape ", points.shape());
  if (metric == ml::Metric::manhattan) return;
  const double unit = points.dtype() == DType::f64 ? safe_unit(points).item<double>() : 1;
  constexpr double kLeeway = 0x1p100;
  check(unit <= kLeeway, "k-d tree", "the distances are too large for f64; scale the samples down");
  check(unit >= 1 / kLeeway, "k-d tree", "the distances are too small for f64; scale the samples up");
}

}  // namespace

void KdTree::check_metric(std::string_view op, ml::Metric metric) {
  check(metric == ml::Metric::euclidean || metric == ml::Metric::manhattan, op,
        "the metric must be euclidean or manhattan; for the others, use pairwise_distances()");
}

std::shared_ptr<const KdTree> KdTree::build(const Tensor& points, ml::Metric metric) {
  check_points(points, metric);
  if (metric == ml::Metric::manhattan) return std::make_shared<Tree<false>>(points);
  return std::make_shared<Tree<true>>(points);
}

std::shared_ptr<const KdTree> KdTree::build_if_quick(const Tensor& points, ml::Metric metric) {
  constexpr int64_t kMostFeatures = 15;
  if (points.size(1) <= kMostFeatures || metric == ml::Metric::manhattan) return build(points, metric);
  check_points(points, metric);
  return nullptr;
}

void for_each_query(const Tensor& queries, const std::function<void(int64_t, const double*)>& visit) {
  constexpr int64_t kCyclesPerQuery = 2000;
  constexpr int64_t kLeastShare = 16;
  const Tensor rows = queries.to(DType::f64).contiguous();
  const double* values = rows.data<double>().data();
  const int64_t count = rows.size(0);
  const int64_t features = rows.size(1);
  balanced_for(count, threads_for(count * kCyclesPerQuery, count), kLeastShare, [&](Range range, int) {
    for (int64_t row = range.begin; row < range.end; ++row) visit(row, values + row * features);
  });
}

}  // namespace ebb::detail

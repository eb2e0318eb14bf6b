#pragma once

#include <ebb/ml/distances.hpp>
#include <functional>

namespace ebb::detail {

/// Finds points near a query. Distances are "reduced": the Euclidean one is squared. Searches may run at the same time.
class KdTree {
 public:
  /// Takes a point's number and its reduced distance, and tells whether to go on.
  using Visit = std::function<bool(int64_t, double)>;

  /// Throws unless there is a tree for `metric`.
  static void check_metric(std::string_view op, ml::Metric metric);
  /// Copies one or more rows.
  static std::shared_ptr<const KdTree> build(const Tensor& points, ml::Metric metric);
  /// The same, or null where matrix products are far quicker: with many features, a tree visits nearly all points.
  static std::shared_ptr<const KdTree> build_if_quick(const Tensor& points, ml::Metric metric);
  virtual ~KdTree() = default;

  virtual double reduced(double distance) const = 0;
  virtual double unreduced(double reduced_distance) const = 0;

  /// Fills both, from the nearest on. There must be that many points.
  virtual void nearest(const double* query, std::span<int64_t> points, std::span<double> reduced_distances) const = 0;
  /// In no particular order. The limit counts as within.
  virtual void within(const double* query, double reduced_limit, const Visit& visit) const = 0;
};

/// Calls `visit(row, values)` for each row of a matrix, on all threads.
void for_each_query(const Tensor& queries, const std::function<void(int64_t, const double*)>& visit);

}  // namespace ebb::detail

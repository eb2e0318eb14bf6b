#pragma once

#include <ebb/tensor/tensor.hpp>
#include <functional>

namespace ebb::detail {

/// Finds the pairs of rows that are at most a radius apart, by matrix products. Those round, so differences in f64
/// decide each pair that is near the radius. The result is therefore a tree's.
class ClosePairs {
 public:
  /// Takes the number of a query and that of a sample.
  using Visit = std::function<void(int64_t, int64_t)>;

  /// If the queries are undefined, they are the samples, and a sample is paired only with those before it.
  ClosePairs(const Tensor& samples, const Tensor& queries, double radius);

  /// With `by_query`, the pairs of different queries may be visited at the same time.
  enum class Threads : uint8_t { one, by_query };

  void for_each(const Visit& visit, Threads threads = Threads::one) const;
  double squared_distance(int64_t query, int64_t sample) const;

 private:
  /// The squared distances of some pairs as a product gives them, and the squared radius in the same unit.
  struct Tile {
    Tensor squares;
    int64_t first_query, first_sample;
    double limit, error;
  };

  template <class T>
  void visit_tile(const Tile& tile, const Visit& visit, Threads threads) const;

  bool is_triangle_;
  Tensor samples_, queries_;  // contiguous f64
  const double *sample_values_, *query_values_;
  int64_t features_;
  double limit_;  // the squared radius
};

}  // namespace ebb::detail

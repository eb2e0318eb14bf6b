#include <ebb/ml/detail/close_pairs.hpp>
#include <ebb/tensor/autocast.hpp>
#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/core/parallel.hpp>
#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/joining.hpp>
#include <ebb/tensor/masking.hpp>
#include <ebb/tensor/math.hpp>
#include <ebb/tensor/matmul.hpp>
#include <ebb/tensor/reduction.hpp>
#include <numeric>

namespace ebb::detail {

ClosePairs::ClosePairs(const Tensor& samples, const Tensor& queries, double radius)
    : is_triangle_(!queries.defined()),
      samples_(samples.to(DType::f64).contiguous()),
      queries_(is_triangle_ ? samples_ : queries.to(DType::f64).contiguous()),
      sample_values_(samples_.data<double>().data()),
      query_values_(queries_.data<double>().data()),
      features_(samples.size(1)),
      limit_(radius * radius) {}

double ClosePairs::squared_distance(int64_t query, int64_t sample) const {
  const double* a = query_values_ + query * features_;
  const double* b = sample_values_ + sample * features_;
  std::array<double, 8> sums{};
  int64_t i = 0;
  for (; i + std::ssize(sums) <= features_; i += std::ssize(sums)) {
    for (int64_t j = 0; j < std::ssize(sums); ++j) sums[j] += (a[i + j] - b[i + j]) * (a[i + j] - b[i + j]);
  }
  for (; i < features_; ++i) sums[0] += (a[i] - b[i]) * (a[i] - b[i]);
  return std::reduce(sums.begin(), sums.end());
}

template <class T>
void ClosePairs::visit_tile(const Tile& tile, const Visit& visit, Threads threads) const {
  const Tensor pairs = nonzero(tile.squares <= tile.limit + tile.error);
  const std::span<const int64_t> places = pairs.data<int64_t>();
  const std::span<const T> squares = tile.squares.data<T>();
  const int64_t rows = tile.squares.size(0);
  const int64_t width = tile.squares.size(1);
  const auto visit_rows = [&](Range own, int /*thread*/) {
    for (size_t i = 0; i < places.size(); i += 2) {
      const int64_t query = tile.first_query + places[i];
      const int64_t sample = tile.first_sample + places[i + 1];
      if (places[i] < own.begin || places[i] >= own.end || (is_triangle_ && sample >= query)) continue;
      const bool is_surely_within = squares[places[i] * width + places[i + 1]] < tile.limit - tile.error;
      if (is_surely_within || squared_distance(query, sample) <= limit_) visit(query, sample);
    }
  };
  parallel_for(rows, threads == Threads::one ? 1 : threads_for(pairs.size(0) * features_, rows), visit_rows);
}

/// With |a - b|² = |a|² + |b|² - 2ab, one product of longer rows gives each squared distance.
void ClosePairs::for_each(const Visit& visit, Threads threads) const {
  constexpr int64_t kQueries = 256;
  constexpr int64_t kSamples = 1024;
  if (samples_.size(0) == 0 || queries_.size(0) == 0) return;
  const Autocast off({.enabled = false});
  const Tensor origin = mean(samples_, 0);
  const auto reach = [&](const Tensor& rows) {
    return max(maximum(amax(rows, 0) - origin, origin - amin(rows, 0))).item<double>();
  };
  const double unit = std::max({reach(samples_), reach(queries_), std::numeric_limits<double>::min()});
  const auto extended = [&](const Tensor& rows, bool is_query) {
    const Tensor x = (rows - origin) / unit;
    const Tensor squares = sum(x * x, 1, {.keepdim = true});
    return is_query ? cat({-2 * x, squares, ones_like(squares)}, 1) : cat({x, ones_like(squares), squares}, 1);
  };
  Tensor left = extended(queries_, true);
  Tensor right = extended(samples_, false);
  const double limit = limit_ / unit / unit;
  const double terms =
      2 * static_cast<double>(features_ + 4) * (max(left.select(1, -2)) + max(right.select(1, -1))).item<double>();
  const DType dtype = 16 * terms * epsilon_of(DType::f32) < limit ? DType::f32 : DType::f64;
  const double error = (terms + std::min(limit, terms)) * epsilon_of(dtype);  // of a product, at most
  left = left.to(dtype);
  right = right.to(dtype);

  for (int64_t first = 0; first < right.size(0); first += kSamples) {
    const Tensor columns = right.slice(0, first, first + kSamples).transpose(0, 1).contiguous();
    for (int64_t row = is_triangle_ ? first : 0; row < left.size(0); row += kQueries) {
      const Tile tile{matmul(left.slice(0, row, row + kQueries), columns), row, first, limit, error};
      visit_float(dtype, [&]<class T>(T) { visit_tile<T>(tile, visit, threads); });
    }
  }
}

}  // namespace ebb::detail

#include <ebb/ml/detail/close_pairs.hpp>
#include <ebb/tensor/autocast.hpp>
#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/joining.hpp>
#include <ebb/tensor/masking.hpp>
#include <ebb/tensor/math.hpp>
#include <ebb/tensor/matmul.hpp>
#include <ebb/tensor/reduction.hpp>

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
  double sum = 0;
#pragma omp simd reduction(+ : sum) simdlen(8)
  for (int64_t i = 0; i < features_; ++i) sum += (a[i] - b[i]) * (a[i] - b[i]);
  return sum;
}

/// With |a - b|² = |a|² + |b|² - 2ab, one product of longer rows gives each squared distance.
void ClosePairs::for_each(const Visit& visit) const {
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
      const Tensor squares = matmul(left.slice(0, row, row + kQueries), columns);
      const Tensor pairs = nonzero(squares <= limit + error);
      const std::span<const int64_t> places = pairs.data<int64_t>();
      visit_float(dtype, [&]<class T>(T) {
        const std::span<const T> values = squares.data<T>();
        for (size_t i = 0, width = squares.size(1); i < places.size(); i += 2) {
          const int64_t query = row + places[i];
          const int64_t sample = first + places[i + 1];
          if (is_triangle_ && sample >= query) continue;
          if (values[places[i] * width + places[i + 1]] < limit - error || squared_distance(query, sample) <= limit_)
            visit(query, sample);
        }
      });
    }
  }
}

}  // namespace ebb::detail

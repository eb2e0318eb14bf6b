#include <ebb/ml/detail/samples.hpp>
#include <ebb/ml/distances.hpp>
#include <ebb/tensor/joining.hpp>
#include <ebb/tensor/math.hpp>
#include <ebb/tensor/matmul.hpp>
#include <ebb/tensor/ops/squares.hpp>
#include <ebb/tensor/rearranging.hpp>
#include <ebb/tensor/statistics.hpp>

namespace ebb::ml {

using namespace detail;

namespace {

constexpr const char* kPairwiseDistances = "pairwise_distances";

Tensor unit_rows(const Tensor& x) {
  const Tensor lengths = norm(x, 2, 1, {.keepdim = true});
  return x / where(lengths > 0, lengths, 1);
}

void fill_by_products(const Tensor& result, const Tensor& x, const Tensor& y, Metric metric) {
  const Tensor origin = mean(y, 0).to(DType::f64);
  // Only the squares of f64 can leave the range of f64.
  const double unit = result.dtype() == DType::f64 ? safe_unit(cat({x, y})).item<double>() : 1;
  const auto prepared = [&](const Tensor& rows) -> Tensor {
    return metric == Metric::cosine ? unit_rows(rows.to(DType::f64)) : (rows - origin) /= unit;
  };
  const Tensor others = prepared(y);
  const Tensor lengths = squared_lengths(others);
  // Each block reads all of the others, so it should not be a few rows only.
  constexpr int64_t kWidest = 4096;
  for_each_block(x.size(0), std::min(y.size(0) + x.size(1), kWidest), [&](int64_t begin, int64_t end) {
    const Tensor block = prepared(x.slice(0, begin, end));
    const Tensor products = matmul(block, others.transpose(0, 1));
    if (metric == Metric::cosine) {
      result.slice(0, begin, end) = clamp(1 - products, 0, 2);
    } else {
      const Tensor squares = relu(((products *= -2) += lengths) += squared_lengths(block).unsqueeze(1));
      result.slice(0, begin, end) = metric == Metric::euclidean ? sqrt(squares) : squares;
      if (unit == 1) return;
      result.slice(0, begin, end) *= unit;
      if (metric == Metric::sqeuclidean) result.slice(0, begin, end) *= unit;
    }
  });
}

/// Along dimension 1, which leaves the many pairs innermost.
Tensor measured(const Tensor& differences, const PairwiseOptions& options) {
  switch (options.metric) {
    case Metric::manhattan: return sum(abs(differences), 1);
    case Metric::chebyshev: return amax(abs(differences), 1);
    case Metric::hamming: return mean(abs(sign(differences)), 1);
    default: return norm(differences.to(DType::f64), options.p, 1);
  }
}

void fill_by_differences(const Tensor& result, const Tensor& x, const Tensor& y, const PairwiseOptions& options) {
  for_each_block(y.size(0), x.size(1), [&](int64_t left, int64_t right) {
    const Tensor others = y.slice(0, left, right).transpose(0, 1).contiguous();
    for_each_block(x.size(0), others.numel(), [&](int64_t top, int64_t bottom) {
      result.slice(0, top, bottom).slice(1, left, right) =
          measured(x.slice(0, top, bottom).unsqueeze(2) - others, options);
    });
  });
}

}  // namespace

Tensor pairwise_distances(const Tensor& X, const Tensor& Y, const PairwiseOptions& options) {
  const Tensor x = checked_samples(kPairwiseDistances, X);
  const Tensor y = Y.defined() ? checked_samples(kPairwiseDistances, Y, x.size(1)) : x;
  check(options.p > 0, kPairwiseDistances, "p must be positive, got ", options.p);
  check(options.p == 2 || options.metric == Metric::minkowski, kPairwiseDistances, "p is only for Metric::minkowski");
  Tensor result = empty({x.size(0), y.size(0)}, {promote_types(x.dtype(), y.dtype())});
  using enum Metric;
  if (options.metric == euclidean || options.metric == sqeuclidean || options.metric == cosine) {
    fill_by_products(result, x, y, options.metric);
  } else {
    fill_by_differences(result, x, y, options);
  }
  if (!Y.defined()) diagonal(result) = 0;
  return result;
}

}  // namespace ebb::ml

#include <ebb/autograd/checkpoint.hpp>
#include <ebb/nn/distances.hpp>
#include <ebb/tensor/core/autocast.hpp>
#include <ebb/tensor/core/dispatch.hpp>
#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/core/layout.hpp>
#include <ebb/tensor/joining.hpp>
#include <ebb/tensor/logic.hpp>
#include <ebb/tensor/math.hpp>
#include <ebb/tensor/matmul.hpp>
#include <ebb/tensor/ops/map.hpp>
#include <ebb/tensor/ops/squares.hpp>
#include <ebb/tensor/statistics.hpp>

namespace ebb::nn {

using namespace detail;

Tensor normalize(const Tensor& input, const NormalizeOptions& options) {
  check_floating_point("normalize", input.dtype());
  const Tensor x = input.to(widened(input.dtype()));  // eps is 0 in f16
  const Tensor unit = x / maximum(norm(x, options.p, options.dim, {.keepdim = true}), options.eps);
  return is_autocast_enabled() ? unit : unit.to(input.dtype());
}

Tensor cosine_similarity(const Tensor& x1, const Tensor& x2, const CosineSimilarityOptions& options) {
  constexpr std::string_view kName = "cosine_similarity";
  const DType dtype = promote_types(x1.dtype(), x2.dtype());
  check_floating_point(kName, dtype);
  const Shape shape = broadcast_shapes(kName, x1.shape(), x2.shape());
  const int64_t dim = wrap_dim(kName, options.dim, shape);
  const auto unit = [&](const Tensor& x) {
    Shape own = x.shape();
    while (own.size() < shape.size()) own.insert(0, 1);
    if (!shape.empty()) own[dim] = shape[dim];
    return normalize(x.to(widened(dtype)).expand(own), {.dim = dim, .eps = options.eps});
  };
  const Tensor cosines = sum(unit(x1) * unit(x2), dim);
  return is_autocast_enabled() ? cosines : cosines.to(dtype);
}

Tensor pairwise_distance(const Tensor& x1, const Tensor& x2, const PairwiseDistanceOptions& options) {
  return norm(x1 - x2 + options.eps, options.p, -1, {options.keepdim});
}

}  // namespace ebb::nn

namespace ebb {

using namespace detail;

namespace {

/// |a - b|² is the product of (-2a, |a|², 1) and (b, 1, |b|²). Moving the origin among the rows saves digits.
Tensor distances_by_product(const Tensor& x1, const Tensor& x2) {
  const Tensor middle = mean(x2.detach(), -2, {.keepdim = true});
  const Tensor origin = where(isfinite(middle), middle, 0);
  const Tensor a = x1 - origin;
  const Tensor b = x2 - origin;
  const Tensor of_a = sum(a * a, -1, {.keepdim = true});
  const Tensor of_b = sum(b * b, -1, {.keepdim = true});
  const Autocast off({.enabled = false});
  const Tensor squares = map_onto(MapOp::relu, matmul(cat({-2 * a, of_a, ones_like(of_a)}, -1),
                                                      cat({b, ones_like(of_b), of_b}, -1).transpose(-2, -1)));
  return is_recorded({squares}) ? root(squares, 2) : map_onto(MapOp::sqrt, squares);
}

/// In blocks of rows, so that not all differences exist at once, even for the gradient.
Tensor distances_by_differences(const Tensor& x1, const Tensor& x2, double p, Shape batch) {
  constexpr int64_t kBlockElements = int64_t{1} << 17;
  const auto between = [p](const Tensor& a, const Tensor& b) { return norm(a.unsqueeze(-2) - b.unsqueeze(-3), p, -1); };
  const int64_t rows = ceil_div(kBlockElements, std::max<int64_t>(product(batch) * x2.size(-2) * x2.size(-1), 1));
  if (x1.size(-2) <= rows) return between(x1, x2);
  for (const Tensor& x : {x1, x2}) batch.push_back(x.size(-2));
  Tensor distances = empty(batch, {x1.dtype(), x1.device()});
  for (int64_t first = 0; first < x1.size(-2); first += rows)
    distances.slice(-2, first, first + rows) = ebb::checkpoint(between, x1.slice(-2, first, first + rows), x2);
  return distances;
}

}  // namespace

Tensor cdist(const Tensor& x1, const Tensor& x2, double p) {
  constexpr std::string_view kName = "cdist";
  constexpr int64_t kMostDirectRows = 25;
  check(x1.dim() >= 2 && x2.dim() >= 2 && x1.size(-1) == x2.size(-1), kName,
        "expected [..., m, features] and [..., n, features], got ", x1.shape(), " and ", x2.shape());
  check_floating_point(kName, x1.dtype());
  const DType dtype = is_autocast_enabled() ? widened(x1.dtype()) : x1.dtype();
  check_same_dtype(kName, dtype, is_autocast_enabled() ? widened(x2.dtype()) : x2.dtype());
  check(p >= 0, kName, "p must not be negative, got ", p);
  const Shape batch = broadcast_shapes(kName, batch_of(x1.shape()), batch_of(x2.shape()));
  const Tensor a = x1.to(widened(dtype));
  const Tensor b = x2.to(widened(dtype));
  const bool is_large = std::max(a.size(-2), b.size(-2)) > kMostDirectRows;
  return (p == 2 && is_large ? distances_by_product(a, b) : distances_by_differences(a, b, p, batch)).to(dtype);
}

}  // namespace ebb

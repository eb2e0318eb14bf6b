#include <algorithm>
#include <ebb/tensor/core/backend.hpp>
#include <ebb/tensor/core/dispatch.hpp>
#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/indexing.hpp>
#include <ebb/tensor/logic.hpp>
#include <ebb/tensor/math.hpp>
#include <ebb/tensor/ops/operations.hpp>
#include <ebb/tensor/quantiles.hpp>
#include <ebb/tensor/sorting.hpp>
#include <limits>

namespace ebb {

using namespace detail;

namespace {

/// In f64 where their device has that, with a dimension or none.
Tensor checked_shares(const Operand& q) {
  const Tensor& given = q.tensor();
  const Tensor shares = given.defined() ? given.to(widest_float(given.device())) : full({}, q.number(), {DType::f64});
  check(shares.dim() <= 1, "quantile", "q must be a number or a vector, got shape ", shares.shape());
  require(all((shares >= 0) & (shares <= 1)), "quantile", "q must be from 0 to 1");
  return shares;
}

/// 0.7f of 10 is 6.9999999 in f64, and should be 7.
Tensor ranks_at(const Tensor& shares, int64_t last, const Operand& q) {
  Tensor ranks = shares.flatten().unsqueeze(1) * last;
  if (!q.tensor().defined() || q.tensor().dtype() != DType::f32) return ranks;
  return where(ranks.to(DType::f32) == round(ranks).to(DType::f32), round(ranks), ranks);
}

/// The values at fractional `ranks` along the first dimension.
Tensor interpolated(const Tensor& sorted, const Tensor& ranks, QuantileInterpolation how) {
  const auto at = [&](const Tensor& whole) {
    return index_select(sorted, 0, whole.flatten().to(DType::i64).to(sorted.device()));
  };
  using enum QuantileInterpolation;
  if (how == nearest) return at(round(ranks));
  if (how == lower || how == higher) return at(how == lower ? floor(ranks) : ceil(ranks));
  const Tensor below = at(floor(ranks));
  const Tensor fraction = (ranks - floor(ranks)).to(sorted.dtype()).to(sorted.device());
  const Tensor above = at(ceil(ranks));
  const Tensor gap = where(isinf(below), 0, above - below);  // all the way from an infinity is infinite
  return below + (how == midpoint ? gap / 2 : gap * fraction);
}

}  // namespace

Tensor median(const Tensor& input) {
  const bool is_real = is_floating_point(input.dtype());
  if (is_real && input.numel() == 0) return mean(input);
  const Tensor middle = median(input.detach().flatten(), 0).values;
  // Ties share the gradient.
  return is_recorded({input}) ? amax(where(input > middle, -std::numeric_limits<double>::infinity(), input)) : middle;
}

ValuesAndIndices median(const Tensor& input, int64_t dim, const ReduceOptions& options) {
  dim = wrap_dim("median", dim, input.shape());
  if (input.dim() == 0) return {input.clone(), zeros({}, {DType::i64, input.device()})};
  check(input.size(dim) > 0, "median", "dimension ", dim, " of shape ", input.shape(), " has no elements");
  Tensor indices = sorted_positions("median", {.descending = false, .first = (input.size(dim) - 1) / 2}, input, dim, 1);
  if (is_floating_point(input.dtype())) {
    const auto [largest, place] = max(input.detach(), dim, {true});
    indices = where(isnan(largest), place, indices);
  }
  const Tensor values = gather(input, dim, indices);
  if (options.keepdim) return {values, indices};
  return {values.squeeze(dim), indices.squeeze(dim)};
}

Tensor quantile(const Tensor& input, const Operand& q, const QuantileOptions& options) {
  check_floating_point("quantile", input.dtype());
  check(input.numel() > 0, "quantile", "a tensor of shape ", input.shape(), " has no elements");
  const Tensor shares = checked_shares(q);
  const DimSet reduced("quantile", options.dim ? Dims(*options.dim) : Dims(), input.shape());
  Dims order;
  Shape shape = shares.shape();
  int64_t count = 1;
  for (int64_t dim = 0; dim < input.dim(); ++dim) {
    const bool is_reduced = reduced.contains(dim);
    order.insert(is_reduced ? 0 : order.size(), dim);
    count *= is_reduced ? input.size(dim) : 1;
    if (!is_reduced || options.keepdim) shape.push_back(is_reduced ? 1 : input.size(dim));
  }
  const Tensor columns = input.to(widened(input.dtype())).permute(order).reshape({count, -1});
  const Tensor sorted = sort(columns, 0).values;
  const Tensor values = interpolated(sorted, ranks_at(shares, count - 1, q), options.interpolation);
  return where(isnan(sorted[-1]), sorted[-1], values).reshape(shape).to(input.dtype());
}

}  // namespace ebb

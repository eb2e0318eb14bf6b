#include <algorithm>
#include <cmath>
#include <ebb/tensor/core/autocast.hpp>
#include <ebb/tensor/core/dispatch.hpp>
#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/logic.hpp>
#include <ebb/tensor/ops/map.hpp>
#include <ebb/tensor/ops/operations.hpp>
#include <ebb/tensor/ops/squares.hpp>
#include <ebb/tensor/statistics.hpp>

namespace ebb {

using namespace detail;

namespace {

Tensor accumulate(Scan primitive, const Tensor& input) {
  primitive.dim = wrap_dim(primitive.name, primitive.dim, input.shape());
  const Tensor values = is_integral(input.dtype()) ? input.to(DType::i64) : upcast(input);
  const Tensor lines = values.dim() == 0 ? values.reshape({1}) : values;
  const Tensor result = primitive.op == ScanOp::sum ? scan(primitive, {}, lines) : scan(primitive, lines, {});
  return result.reshape(input.shape());
}

/// The squared deviations from the mean, and what to divide them by.
std::pair<SumOfSquares, double> deviations_of(std::string_view op, const Tensor& input, const Dims& dims,
                                              const VarOptions& options) {
  check_floating_point(op, input.dtype());
  const DimSet reduced(op, dims, input.shape());
  double count = 1;
  for (int64_t dim = 0; dim < input.dim(); ++dim)
    count *= reduced.contains(dim) ? static_cast<double>(input.size(dim)) : 1;
  const Tensor average = mean(input.detach(), dims, {.keepdim = true});
  Tensor deviations = map_as(widened(input.dtype()), MapOp::sub, {input, average});
  // The second time removes the rounding of a large mean.
  deviations = map_onto(MapOp::sub, deviations, {mean(deviations, dims, {.keepdim = true})});
  return {SumOfSquares(deviations, dims, {options.keepdim}), std::max(count - options.correction, 0.0)};
}

/// `sizes` are magnitudes that the caller needs no more.
Tensor norm_by_powers(const Tensor& sizes, double p, const Dims& dims, const ReduceOptions& options) {
  if (!is_recorded({sizes}) || p >= 2) {
    const Tensor total = sum(map_onto(power_op(p), sizes, {p}), dims, options);
    return p > 0 ? root(total, p) : pow(total, 1 / p);
  }
  // Zeros stay away from the powers, whose derivatives are infinite there.
  if (p > 0) return root(sum(root(sizes, 1 / p), dims, options), p);
  return where(all(sizes, dims, options) | any(isnan(sizes), dims, options),
               pow(sum(pow(where(sizes == 0, 1, sizes), p), dims, options), 1 / p), 0);
}

/// It keeps the dimension.
Tensor product_along(const Tensor& input, int64_t dim) {
  const Reduce primitive{ReduceOp::prod, DimSet("prod", dim, input.shape())};
  if (is_complex(input.dtype()) || !is_supported(primitive, {input}))
    return accumulate({"prod", ScanOp::product, dim}, input).slice(dim, -1).clone();
  Shape shape = input.shape();
  shape[dim] = 1;
  Tensor result = allocate(shape, is_integral(input.dtype()) ? DType::i64 : input.dtype(), input.device());
  dispatch(primitive, {input}, {result});
  return result;
}

Tensor wide_norm(const Tensor& x, double p, const Dims& dims, const ReduceOptions& options) {
  if (p == 2) return SumOfSquares(x, dims, options).root_over(1).to(x.dtype());
  if (p == 1) return sum(abs(x), dims, options);
  if (p == 0) return sum(abs(sign(x)) + isnan(x), dims, options);
  const auto extreme = p > 0 ? amax : amin;
  if (std::isinf(p)) return extreme(abs(x), dims, options);
  if (x.numel() == 0 || (p > 0 && p < 1)) return norm_by_powers(abs(x), p, dims, options);
  // With the largest term as 1, no power overflows, and those that underflow do not matter.
  const Tensor sizes = abs(x);
  const Tensor leading = extreme(sizes.detach(), dims, {.keepdim = true});
  const Tensor unit = where(isfinite(leading) & (leading > 0), leading, 1);
  const Tensor relative = norm_by_powers(map_onto(MapOp::div, sizes, {unit}), p, dims, options);
  return relative * unit.reshape(relative.shape());
}

}  // namespace

Tensor detail::scan(const Scan& primitive, const Tensor& factors, const Tensor& terms) {
  const auto dense = [](const Tensor& operand) { return operand.defined() ? operand.contiguous() : operand; };
  const Tensor& either = terms.defined() ? terms : factors;
  Tensor result = allocate(either.shape(), either.dtype(), either.device());
  dispatch(primitive, {dense(factors), dense(terms)}, {result});
  return result;
}

Tensor cumsum(const Tensor& input, int64_t dim) { return accumulate({"cumsum", ScanOp::sum, dim}, input); }
Tensor cumprod(const Tensor& input, int64_t dim) { return accumulate({"cumprod", ScanOp::product, dim}, input); }

Tensor prod(const Tensor& input, const Dims& dims, const ReduceOptions& options) {
  const DimSet reduced("prod", dims, input.shape());
  if (input.numel() == 0) return sum(input, dims, options) + 1;
  Shape shape;
  for (int64_t dim = 0; dim < input.dim(); ++dim) {
    if (!reduced.contains(dim) || options.keepdim) shape.push_back(reduced.contains(dim) ? 1 : input.size(dim));
  }
  const bool is_whole = product(shape) == 1;
  Tensor result = upcast(is_whole ? input.flatten() : input);
  if (!is_whole && dims.size() > 1) result = result.to(widened(result.dtype()));
  for (int64_t dim = result.dim() - 1; dim >= 0; --dim) {
    if (is_whole || reduced.contains(dim)) result = product_along(result, dim);
  }
  result = result.reshape(shape);
  return is_half(input.dtype()) && !is_autocast_enabled() ? result.to(input.dtype()) : result;
}

Tensor var(const Tensor& input, const Dims& dims, const VarOptions& options) {
  const auto [squares, divisor] = deviations_of("var", input, dims, options);
  return squares.over(divisor).to(input.dtype());
}

Tensor std(const Tensor& input, const Dims& dims, const VarOptions& options) {
  const auto [squares, divisor] = deviations_of("std", input, dims, options);
  return squares.root_over(divisor).to(input.dtype());
}

Tensor norm(const Tensor& input, double p, const Dims& dims, const ReduceOptions& options) {
  check_floating_point("norm", input.dtype());
  check_dims("norm", dims, input.shape());
  const bool rounds_once = !is_autocast_enabled() && (p == 1 || p == 2 || std::isinf(p));  // also in halves
  const Tensor result = wide_norm(rounds_once ? input : input.to(widened(input.dtype())), p, dims, options);
  return is_autocast_enabled() ? result : result.to(input.dtype());
}

Tensor logsumexp(const Tensor& input, const Dims& dims, const ReduceOptions& options) {
  check_dims("logsumexp", dims, input.shape());
  const DType dtype = is_floating_point(input.dtype()) && !is_autocast_enabled()
                          ? input.dtype()
                          : promote_types(input.dtype(), DType::f32);
  const Tensor x = input.to(promote_types(dtype, DType::f32));
  if (x.numel() == 0) return log(sum(x, dims, options)).to(dtype);
  const Tensor largest = amax(x.detach(), dims, {.keepdim = true});
  const Tensor shift = where(isinf(largest), 0, largest);
  const Tensor logs = log(sum(map_onto(MapOp::exp, x - shift), dims, options));
  return (logs + shift.reshape(logs.shape())).to(dtype);
}

}  // namespace ebb

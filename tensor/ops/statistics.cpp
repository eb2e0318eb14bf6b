#include <algorithm>
#include <cmath>
#include <ebb/tensor/core/autocast.hpp>
#include <ebb/tensor/core/dispatch.hpp>
#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/logic.hpp>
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
  const Tensor values = input.to(widened(input.dtype()));
  const auto centred = [&](const Tensor& x) { return x - mean(x, dims, {.keepdim = true}); };
  const Tensor deviations = centred(centred(values));  // the second time removes the rounding of a large mean
  return {SumOfSquares(deviations, dims, {options.keepdim}), std::max(count - options.correction, 0.0)};
}

Tensor norm_by_powers(const Tensor& x, double p, const Dims& dims, const ReduceOptions& options) {
  if (p > 0) return root(sum(root(abs(x), 1 / p), dims, options), p);
  return where(all(x, dims, options) | any(isnan(x), dims, options),
               pow(sum(pow(where(x == 0, 1, abs(x)), p), dims, options), 1 / p), 0);
}

Tensor wide_norm(const Tensor& x, double p, const Dims& dims, const ReduceOptions& options) {
  if (p == 2) return SumOfSquares(x, dims, options).root_over(1).to(x.dtype());
  if (p == 1) return sum(abs(x), dims, options);
  if (p == 0) return sum(abs(sign(x)) + isnan(x), dims, options);
  const auto extreme = p > 0 ? amax : amin;
  if (std::isinf(p)) return extreme(abs(x), dims, options);
  if (x.numel() == 0 || (p > 0 && p < 1)) return norm_by_powers(x, p, dims, options);
  // With the largest term as 1, no power overflows, and those that underflow do not matter.
  const Tensor leading = extreme(abs(x.detach()), dims, {.keepdim = true});
  const Tensor unit = where(isfinite(leading) & (leading > 0), leading, 1);
  const Tensor relative = norm_by_powers(x / unit, p, dims, options);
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

/// The last of the running products, whose gradient is right at zeros too.
Tensor prod(const Tensor& input, const Dims& dims, const ReduceOptions& options) {
  const DimSet reduced("prod", dims, input.shape());
  if (input.numel() == 0) return sum(input, dims, options) + 1;
  Tensor result = input.to(is_integral(input.dtype()) ? DType::i64 : widened(input.dtype())).clone();
  for (int64_t dim = input.dim() - 1; dim >= 0; --dim) {
    if (!reduced.contains(dim)) continue;
    result = accumulate({"prod", ScanOp::product, dim}, result).slice(dim, -1).clone();
    if (!options.keepdim) result = result.squeeze(dim);
  }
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
  const Tensor result = wide_norm(input.to(widened(input.dtype())), p, dims, options);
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
  const Tensor logs = log(sum(exp(x - shift), dims, options));
  return (logs + shift.reshape(logs.shape())).to(dtype);
}

}  // namespace ebb

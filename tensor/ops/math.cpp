#include <cmath>
#include <ebb/tensor/core/autocast.hpp>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/core/dispatch.hpp>
#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/logic.hpp>
#include <ebb/tensor/math.hpp>
#include <ebb/tensor/ops/map.hpp>

namespace ebb {

using namespace detail;

namespace {

Tensor rounded(MapOp op, const Tensor& input) {
  check_not_bool(info(op).name, input.dtype());
  return is_integral(input.dtype()) ? input.clone() : map(op, {input});
}

Tensor divided(MapOp op, const Operand& input, const Operand& other) {
  Tensor result = map(op, {input, other});
  if (is_floating_point(result.dtype()) || result.numel() == 0) return result;
  const Tensor& divisor = other.tensor();
  constexpr const char* kProblem = "integer division by zero";
  check(divisor.defined() || other.number().real() != 0, info(op).name, kProblem);
  if (divisor.defined()) require(all(divisor.to(result.dtype())), info(op).name, kProblem);
  return result;
}

}  // namespace

Tensor sin(const Tensor& input) { return map(MapOp::sin, {input}); }
Tensor cos(const Tensor& input) { return map(MapOp::cos, {input}); }
Tensor tan(const Tensor& input) { return map(MapOp::tan, {upcast(input)}); }
Tensor asin(const Tensor& input) { return map(MapOp::asin, {upcast(input)}); }
Tensor acos(const Tensor& input) { return map(MapOp::acos, {upcast(input)}); }
Tensor atan(const Tensor& input) { return map(MapOp::atan, {input}); }
Tensor sinh(const Tensor& input) { return map(MapOp::sinh, {upcast(input)}); }
Tensor cosh(const Tensor& input) { return map(MapOp::cosh, {upcast(input)}); }
Tensor asinh(const Tensor& input) { return map(MapOp::asinh, {input}); }
Tensor acosh(const Tensor& input) { return map(MapOp::acosh, {input}); }
Tensor atanh(const Tensor& input) { return map(MapOp::atanh, {input}); }
Tensor erf(const Tensor& input) { return map(MapOp::erf, {input}); }
Tensor erfc(const Tensor& input) { return map(MapOp::erfc, {input}); }
Tensor log1p(const Tensor& input) { return map(MapOp::log1p, {upcast(input)}); }
Tensor expm1(const Tensor& input) { return map(MapOp::expm1, {upcast(input)}); }
Tensor log2(const Tensor& input) { return map(MapOp::log2, {upcast(input)}); }
Tensor log10(const Tensor& input) { return map(MapOp::log10, {upcast(input)}); }
Tensor lgamma(const Tensor& input) { return map(MapOp::lgamma, {input}); }
Tensor rsqrt(const Tensor& input) { return map(MapOp::rsqrt, {upcast(input)}); }
Tensor addcmul(const Tensor& input, const Tensor& tensor1, const Tensor& tensor2) {
  return map(MapOp::addcmul, {input, tensor1, tensor2});
}

Tensor atan2(const Operand& input, const Operand& other) { return map(MapOp::atan2, {input, other}); }

Tensor floor(const Tensor& input) { return rounded(MapOp::floor, input); }
Tensor ceil(const Tensor& input) { return rounded(MapOp::ceil, input); }
Tensor trunc(const Tensor& input) { return rounded(MapOp::trunc, input); }
Tensor round(const Tensor& input) { return rounded(MapOp::round, input); }

Tensor minimum(const Operand& input, const Operand& other) { return map(MapOp::minimum, {input, other}); }
Tensor maximum(const Operand& input, const Operand& other) { return map(MapOp::maximum, {input, other}); }

Tensor clamp(const Tensor& input, const std::optional<Operand>& min, const std::optional<Operand>& max) {
  check(min || max, "clamp", "give at least one of min and max");
  const DType dtype = result_dtype(std::array<Operand, 3>{input, min.value_or(false), max.value_or(false)});
  check_ordered("clamp", dtype);
  return map(MapOp::clamp, {input, min.value_or(extreme_of(dtype, false)), max.value_or(extreme_of(dtype, true))});
}

Tensor lerp(const Tensor& input, const Tensor& end, const Operand& weight) {
  check_floating_point("lerp", input.dtype());
  check_same_dtype("lerp", input.dtype(), end.dtype());
  const Tensor result = map(MapOp::lerp, {input, end, weight});
  // As in PyTorch, the weight has a say in the dtype only if no operand has dimensions.
  return result.dim() > 0 ? result.to(input.dtype()) : result;
}

Tensor nan_to_num(const Tensor& input, const NanToNumOptions& options) {
  if (is_integral(input.dtype())) return input.clone();
  check_floating_point("nan_to_num", input.dtype());
  const double largest = std::ldexp(1 - std::ldexp(1.0, -info(input.dtype()).digits), info(input.dtype()).max_exponent);
  const double high = options.posinf.value_or(largest);
  const double low = options.neginf.value_or(-largest);
  Tensor result = map(MapOp::nan_to_num, {input, options.nan, high});
  if (low == -high && high != 0) return result;
  return where(input == -std::numeric_limits<double>::infinity(), low, result);
}

Tensor floor_divide(const Operand& input, const Operand& other) { return divided(MapOp::floor_divide, input, other); }
Tensor remainder(const Operand& input, const Operand& other) { return divided(MapOp::remainder, input, other); }
Tensor fmod(const Operand& input, const Operand& other) { return divided(MapOp::fmod, input, other); }

}  // namespace ebb

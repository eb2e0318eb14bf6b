#include <ebb/tensor/core/autocast.hpp>
#include <ebb/tensor/core/tensor_impl.hpp>
#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/elementwise.hpp>
#include <ebb/tensor/ops/complex_math.hpp>
#include <ebb/tensor/ops/map.hpp>

namespace ebb {

using namespace detail;

namespace {

Tensor raised_to(const Tensor& base, Scalar exponent) {
  const double power = exponent.real();
  const DType dtype = result_dtype(std::array<Operand, 2>{base, exponent});
  if (is_complex(dtype) || dtype == DType::boolean) return map(MapOp::pow, {base, exponent});
  check(power >= 0 || !is_integral(dtype), "pow", "cannot raise ", base.dtype(), " to the negative integer power ",
        power);
  if (power == 0 && !base.requires_grad()) return ones_like(base, {dtype});
  if (power == 2 && dtype == base.dtype()) return base * base;
  if (std::abs(power) == 0.5) return map(power > 0 ? MapOp::sqrt : MapOp::rsqrt, {base});
  return map(power_op(power), {base, exponent});
}

}  // namespace

Operand::Operand(Tensor tensor) : tensor_(std::move(tensor)) { check_defined("Tensor", tensor_); }

Tensor operator-(const Tensor& input) { return map(MapOp::neg, {input}); }
Tensor operator+(const Operand& a, const Operand& b) { return map(MapOp::add, {a, b}); }
Tensor operator-(const Operand& a, const Operand& b) { return map(MapOp::sub, {a, b}); }
Tensor operator*(const Operand& a, const Operand& b) { return map(MapOp::mul, {a, b}); }

Tensor operator/(const Operand& a, const Operand& b) {
  const bool is_reciprocal = !a.tensor().defined() && b.tensor().defined();
  return is_reciprocal ? map(MapOp::div, {a, upcast(b.tensor())}) : map(MapOp::div, {a, b});
}

Tensor pow(const Operand& input, const Operand& exponent) {
  if (is_autocast_enabled()) {
    const auto wide = [](const Operand& x) { return x.tensor().defined() ? Operand(upcast(x.tensor())) : x; };
    const std::array operands{wide(input), wide(exponent)};
    const Autocast off({.enabled = false});
    return pow(operands[0], operands[1]);
  }
  if (input.tensor().defined() && !exponent.tensor().defined()) return raised_to(input.tensor(), exponent.number());
  return map(MapOp::pow, {input, exponent});
}

const Tensor& operator+=(const Tensor& target, const Operand& other) { return map_in_place(MapOp::add, target, other); }
const Tensor& operator-=(const Tensor& target, const Operand& other) { return map_in_place(MapOp::sub, target, other); }
const Tensor& operator*=(const Tensor& target, const Operand& other) { return map_in_place(MapOp::mul, target, other); }
const Tensor& operator/=(const Tensor& target, const Operand& other) { return map_in_place(MapOp::div, target, other); }

Tensor operator==(const Operand& a, const Operand& b) { return map(MapOp::eq, {a, b}); }
Tensor operator!=(const Operand& a, const Operand& b) { return map(MapOp::ne, {a, b}); }
Tensor operator<(const Operand& a, const Operand& b) { return map(MapOp::lt, {a, b}); }
Tensor operator<=(const Operand& a, const Operand& b) { return map(MapOp::le, {a, b}); }
Tensor operator>(const Operand& a, const Operand& b) { return map(MapOp::gt, {a, b}); }
Tensor operator>=(const Operand& a, const Operand& b) { return map(MapOp::ge, {a, b}); }

Tensor where(const Tensor& condition, const Operand& input, const Operand& other) {
  check(condition.dtype() == DType::boolean, "where", "the condition must be bool, got ", condition.dtype());
  return map(MapOp::where, {condition, input, other});
}

Tensor abs(const Tensor& input) {
  return is_complex(input.dtype()) ? magnitude(parts_of(input)) : map(MapOp::abs, {input});
}
Tensor sign(const Tensor& input) { return map(MapOp::sign, {input}); }
Tensor relu(const Tensor& input) { return map(MapOp::relu, {input}); }
Tensor exp(const Tensor& input) { return map(MapOp::exp, {upcast(input)}); }
Tensor log(const Tensor& input) { return map(MapOp::log, {upcast(input)}); }
Tensor sqrt(const Tensor& input) { return map(MapOp::sqrt, {input}); }
Tensor tanh(const Tensor& input) { return map(MapOp::tanh, {input}); }
Tensor sigmoid(const Tensor& input) { return map(MapOp::sigmoid, {input}); }

}  // namespace ebb

#include <ebb/tensor/complex.hpp>
#include <ebb/tensor/core/backend.hpp>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/core/layout.hpp>
#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/logic.hpp>
#include <ebb/tensor/ops/map.hpp>
#include <limits>

namespace ebb {

using namespace detail;

namespace {

Tensor truth(const Tensor& input) { return input.to(DType::boolean); }

/// The truth of a value is that of its promoted form, as in PyTorch.
Tensor connected(MapOp op, const Tensor& a, const Tensor& b) {
  const DType dtype = result_dtype(std::array<Operand, 2>{a, b});
  return map(op, {truth(a.to(dtype)), truth(b.to(dtype))});
}

Tensor shifted(MapOp op, const Operand& input, const Operand& other) {
  Tensor result = map(op, {input, other});
  check_not_bool(info(op).name, result.dtype());
  return result;
}

/// The largest or the smallest truth value, which is `of_nothing` if there is none.
Tensor extreme_truth(std::string_view op, const Tensor& input, const Dims& dims, const ReduceOptions& options,
                     bool of_nothing) {
  check_dims(op, dims, input.shape());
  const Tensor mask = truth(input);
  if (mask.numel() == 0) return sum(mask, dims, options) == (of_nothing ? 0 : 1);
  return (of_nothing ? amin : amax)(mask, dims, options);
}

}  // namespace

Tensor operator~(const Tensor& input) {
  check(!is_floating_point(input.dtype()), "bitwise_not", "expected integers or bool, got ", input.dtype());
  return input.dtype() == DType::boolean ? input ^ true : input ^ -1;
}

Tensor operator&(const Operand& a, const Operand& b) { return map(MapOp::bitwise_and, {a, b}); }
Tensor operator|(const Operand& a, const Operand& b) { return map(MapOp::bitwise_or, {a, b}); }
Tensor operator^(const Operand& a, const Operand& b) { return map(MapOp::bitwise_xor, {a, b}); }

Tensor bitwise_left_shift(const Operand& input, const Operand& other) {
  return shifted(MapOp::bitwise_left_shift, input, other);
}
Tensor bitwise_right_shift(const Operand& input, const Operand& other) {
  return shifted(MapOp::bitwise_right_shift, input, other);
}

Tensor logical_not(const Tensor& input) { return input == 0; }
Tensor logical_and(const Tensor& input, const Tensor& other) { return connected(MapOp::bitwise_and, input, other); }
Tensor logical_or(const Tensor& input, const Tensor& other) { return connected(MapOp::bitwise_or, input, other); }
Tensor logical_xor(const Tensor& input, const Tensor& other) { return connected(MapOp::bitwise_xor, input, other); }

Tensor any(const Tensor& input, const Dims& dims, const ReduceOptions& options) {
  return extreme_truth("any", input, dims, options, false);
}

Tensor all(const Tensor& input, const Dims& dims, const ReduceOptions& options) {
  return extreme_truth("all", input, dims, options, true);
}

Tensor isnan(const Tensor& input) { return input != input; }  // NOLINT(misc-redundant-expression)

Tensor isinf(const Tensor& input) {
  if (is_complex(input.dtype())) return isinf(real(input)) | isinf(imag(input));
  if (!is_floating_point(input.dtype())) return zeros_like(input, {DType::boolean});
  return abs(input.detach()) == std::numeric_limits<double>::infinity();
}

Tensor isfinite(const Tensor& input) {
  if (!is_floating_point(input.dtype())) return ~(isnan(input) | isinf(input));
  return abs(input.detach()) < std::numeric_limits<double>::infinity();
}

bool equal(const Tensor& input, const Tensor& other) {
  return input.shape() == other.shape() && all(input == other).item<bool>();
}

bool allclose(const Tensor& input, const Tensor& other, const CloseOptions& options) {
  check_same_dtype("allclose", input.dtype(), other.dtype());
  broadcast_shapes("allclose", input.shape(), other.shape());
  const Tensor a = input.detach().to(promote_types(input.dtype(), widest_float(input.device())));
  const Tensor b = other.detach().to(a.dtype());
  Tensor distance = abs(a - b);
  // Large integers lose digits in the conversion. Their own difference cannot overflow if they have one sign.
  if (is_integral(input.dtype()))
    distance = where((a < 0) == (b < 0), abs(input.to(DType::i64) - other.to(DType::i64)), distance);
  const Tensor is_near = (distance <= options.atol + options.rtol * abs(b)) & isfinite(distance);
  return all((input == other) | is_near | (isnan(a) & isnan(b) & options.equal_nan)).item<bool>();
}

}  // namespace ebb

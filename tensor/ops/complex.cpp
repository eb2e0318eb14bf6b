#include <ebb/tensor/complex.hpp>
#include <ebb/tensor/core/dispatch.hpp>
#include <ebb/tensor/logic.hpp>
#include <ebb/tensor/math.hpp>
#include <ebb/tensor/ops/complex_math.hpp>
#include <ebb/tensor/ops/map.hpp>

namespace ebb {

using namespace detail;

namespace {

void check_parts(std::string_view op, const Tensor& first, const Tensor& second) {
  check_same_dtype(op, first.dtype(), second.dtype());
  check(first.dtype() == DType::f32 || first.dtype() == DType::f64, op, "expected f32 or f64, got ", first.dtype());
  if (first.device() != second.device()) fail_devices(op, {first, second});
  broadcast_shapes(op, first.shape(), second.shape());
}

}  // namespace

Tensor complex(const Tensor& real, const Tensor& imag) {
  check_parts("complex", real, imag);
  Tensor result = empty(broadcast_shapes("complex", real.shape(), imag.shape()),
                        {promote_types(real.dtype(), DType::c64), real.device()});
  store({real, imag}, result);
  dispatch(Movement{Join{}}, {real, imag}, {result});
  return result;
}

Tensor polar(const Tensor& abs, const Tensor& angle) {
  check_parts("polar", abs, angle);
  return complex(abs * cos(angle), abs * sin(angle));
}

Tensor real(const Tensor& input) { return is_complex(input.dtype()) ? parts_of(input).re : input; }

Tensor imag(const Tensor& input) {
  check(is_complex(input.dtype()), "imag", "expected a complex tensor, got ", input.dtype());
  return parts_of(input).im;
}

Tensor conj(const Tensor& input) { return is_complex(input.dtype()) ? complex(real(input), -imag(input)) : input; }

Tensor angle(const Tensor& input) {
  if (is_complex(input.dtype())) return atan2(imag(input), real(input));
  return map(MapOp::angle, {input});
}

}  // namespace ebb

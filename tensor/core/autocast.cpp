#include <ebb/tensor/core/autocast.hpp>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/core/prepared_weights.hpp>

namespace ebb {

using namespace detail;

namespace {

thread_local std::optional<DType> low_dtype;

}  // namespace

Autocast::Autocast(const AutocastOptions& options) : previous_(low_dtype) {
  check(is_half(options.dtype), "Autocast", "the dtype must be bf16 or f16, got ", options.dtype);
  low_dtype = options.enabled ? std::optional(options.dtype) : std::nullopt;
}

Autocast::~Autocast() { low_dtype = previous_; }

bool is_autocast_enabled() { return low_dtype.has_value(); }
DType get_autocast_dtype() { return low_dtype.value_or(DType::bf16); }

DType detail::downcast(DType dtype) {
  return dtype == DType::f32 || is_half(dtype) ? low_dtype.value_or(dtype) : dtype;
}

Tensor detail::downcast(const Tensor& operand) {
  if (!low_dtype || !operand.defined() || downcast(operand.dtype()) == operand.dtype()) return operand;
  return prepared_copy(operand, array(operand).order(), *low_dtype);
}

Tensor detail::upcast(const Tensor& operand) {
  return low_dtype && operand.defined() && is_half(operand.dtype()) ? operand.to(DType::f32) : operand;
}

void detail::check_same_downcast_dtype(std::string_view op, const Tensor& a, const Tensor& b) {
  if (downcast(a.dtype()) != downcast(b.dtype())) check_same_dtype(op, a.dtype(), b.dtype());
}

}  // namespace ebb

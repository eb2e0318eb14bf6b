#include <algorithm>
#include <cmath>
#include <ebb/tensor/core/backend.hpp>
#include <ebb/tensor/core/observer.hpp>
#include <ebb/tensor/core/tensor_impl.hpp>
#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/elementwise.hpp>
#include <ebb/tensor/graph_trace.hpp>

namespace ebb {

using namespace detail;

namespace {

TensorOptions with_default(const TensorOptions& options, DType dtype) {
  return {.dtype = options.dtype.value_or(dtype), .device = options.device};
}

template <class T>
Tensor progression(T start, T step, int64_t count) {
  if (is_tracing_graph())
    return trace_as("arange", {}, {{"start", start}, {"step", step}}, [&] { return progression(start, step, count); });
  Tensor result = empty({count}, {.dtype = dtype_of<T>()});
  T index = 0;
  for (T& value : std::span(static_cast<T*>(data_to_fill(result)), static_cast<size_t>(count)))
    value = start + step * index++;
  return result;
}

Tensor over_buffer(void* data, DType dtype, const Shape& shape, const BlobOptions& options, Access access) {
  refuse_while_frozen("from_blob", "call it outside, and pass the tensor as an argument");
  check_shape("from_blob", shape);
  check(data != nullptr || product(shape) == 0, "from_blob", "the buffer is null");
  check(backend(options.device).can_address(data) || product(shape) == 0, "from_blob", "the buffer is not in the ",
        options.device, " device's memory");
  const Strides steps = options.strides.value_or(contiguous_strides(shape));
  check(steps.size() == shape.size() && std::ranges::all_of(steps, [](int64_t step) { return step >= 0; }), "from_blob",
        "shape ", shape, " needs one stride of 0 or more for each dimension, got ", steps);
  return make_tensor({{}, dtype, shape, steps}, std::make_shared<Storage>(options.device, data, access));
}

}  // namespace

void* detail::data_to_fill(const Tensor& tensor) {
  if (observer != nullptr) observer->on_host_access(tensor);
  impl(tensor).storage->history().is_literal = defers_allocation();
  return elements(tensor, Access::write).data();
}

Tensor empty(const Shape& shape, const TensorOptions& options) {
  return allocate(shape, options.dtype.value_or(DType::f32), options.device.value_or(Device::cpu));
}

Tensor zeros(const Shape& shape, const TensorOptions& options) { return empty(shape, options).fill_(0); }
Tensor ones(const Shape& shape, const TensorOptions& options) { return empty(shape, options).fill_(1); }

Tensor full(const Shape& shape, Scalar fill_value, const TensorOptions& options) {
  const DType natural = fill_value.dtype() == DType::f64 ? DType::f32 : fill_value.dtype();
  return empty(shape, with_default(options, natural)).fill_(fill_value);
}

Tensor empty_like(const Tensor& input, const TensorOptions& options) {
  return allocate(input.shape(), array(input).order(), options.dtype.value_or(input.dtype()),
                  options.device.value_or(input.device()));
}

Tensor zeros_like(const Tensor& input, const TensorOptions& options) { return full_like(input, 0, options); }
Tensor ones_like(const Tensor& input, const TensorOptions& options) { return full_like(input, 1, options); }

Tensor full_like(const Tensor& input, Scalar fill_value, const TensorOptions& options) {
  return empty_like(input, options).fill_(fill_value);
}

Tensor arange(Scalar end, const TensorOptions& options) { return arange(0, end, 1, options); }
Tensor arange(Scalar start, Scalar end, const TensorOptions& options) { return arange(start, end, 1, options); }

Tensor arange(Scalar start, Scalar end, Scalar step, const TensorOptions& options) {
  const bool is_real = start.dtype() == DType::f64 || end.dtype() == DType::f64 || step.dtype() == DType::f64;
  // long double holds every i64 exactly.
  const auto exact = [](Scalar x) {
    return x.dtype() == DType::f64 ? x.real() : static_cast<long double>(x.integer());
  };
  const long double steps =
      is_real ? (end.real() - start.real()) / step.real() : (exact(end) - exact(start)) / exact(step);
  check(steps >= 0 && steps < 0x1p56L, "arange", "cannot go from ", start.real(), " to ", end.real(), " in steps of ",
        step.real());
  const auto count = static_cast<int64_t>(std::ceil(steps));
  const Tensor values =
      is_real ? progression(start.real(), step.real(), count) : progression(start.integer(), step.integer(), count);
  return values.to(options.dtype.value_or(is_real ? DType::f32 : DType::i64)).to(options.device.value_or(Device::cpu));
}

Tensor linspace(double start, double end, int64_t steps, const TensorOptions& options) {
  check(steps >= 0, "linspace", "steps must not be negative, got ", steps);
  if (is_tracing_graph())
    return trace_as("linspace", {}, {{"start", start}, {"end", end}},
                    [&] { return linspace(start, end, steps, options); });
  const Tensor values = progression(start, steps > 1 ? (end - start) / static_cast<double>(steps - 1) : 0, steps);
  if (steps > 1) values[-1] = end;
  return values.to(options.dtype.value_or(DType::f32)).to(options.device.value_or(Device::cpu));
}

Tensor logspace(double start, double end, int64_t steps, const LogspaceOptions& options) {
  check(steps >= 0, "logspace", "steps must not be negative, got ", steps);
  const Tensor values = pow(options.base, linspace(start, end, steps, {DType::f64}));
  return values.to(options.dtype.value_or(DType::f32)).to(options.device.value_or(Device::cpu));
}

Tensor eye(int64_t n, const TensorOptions& options) { return eye(n, n, options); }

Tensor detail::borrow(void* data, DType dtype, const Shape& shape, const BlobOptions& options) {
  return over_buffer(data, dtype, shape, options, Access::write);
}

Tensor detail::borrow(const void* data, DType dtype, const Shape& shape, const BlobOptions& options) {
  return over_buffer(const_cast<void*>(data), dtype, shape, options, Access::read);
}

void detail::check_literal_row(size_t length, int64_t expected) {
  check(static_cast<int64_t>(length) == expected, "tensor", "the rows differ in length: ", expected, " and ", length);
}

}  // namespace ebb

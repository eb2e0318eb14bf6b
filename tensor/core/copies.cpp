// The methods of Tensor that copy elements: conversions, in-place writes and reads.

#include <ebb/tensor/core/backend.hpp>
#include <ebb/tensor/core/dispatch.hpp>
#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/core/lost_writes.hpp>
#include <ebb/tensor/core/meta_tensors.hpp>
#include <ebb/tensor/core/observer.hpp>

namespace ebb {

using namespace detail;

namespace {

bool lacks(Device device, DType dtype) { return part_dtype(dtype) == DType::f64 && widest_float(device) != DType::f64; }

}  // namespace

Tensor detail::copy_as(const Tensor& source, const Dims& order, DType dtype) {
  Tensor result = allocate(source.shape(), order, dtype, source.device());
  inherit_reordering(source, result);
  dispatch(Copy{}, {source}, {result});
  return result;
}

bool detail::is_in_order(const Tensor& tensor, const Dims& order) {
  return same_layout(tensor.shape(), tensor.strides(), dense_strides(tensor.shape(), order));
}

Tensor detail::in_order(const Tensor& source, const Dims& order) {
  return is_in_order(source, order) ? source : copy_as(source, order, source.dtype());
}

Tensor detail::moved_as(const Tensor& source, Device device, DType dtype) {
  return lacks(source.device(), dtype) ? source.to(device).to(dtype) : source.to(dtype).to(device);
}

bool detail::could_be_overwritten(const Tensor& source, const Tensor& destination) {
  const Storage& first = *impl(source).storage;
  const Storage& second = *impl(destination).storage;
  const bool are_two = &first != &second;
  if (are_two && first.owns_memory() && second.owns_memory()) return false;
  // Offsets within one storage stay comparable even if another thread gives it its memory just now.
  const Array from = are_two ? located(source) : array(source);
  const Array to = are_two ? located(destination) : array(destination);
  const bool in_step = from.address == to.address && same_geometry(from, to);
  return Extent(from).overlaps(Extent(to)) && !in_step;
}

Tensor Tensor::to(DType dtype) const& {
  return dtype == this->dtype() ? *this : noted_as_copy("to", *this, copy_as(*this, array(*this).order(), dtype));
}

Tensor Tensor::to(Device device) const& {
  if (device == this->device()) return *this;
  const Dims order = array(*this).order();
  // A backend knows only its own kind and the host.
  const bool is_direct = device.kind() == this->device().kind() || device == Device::cpu;
  Tensor result = allocate(shape(), order, dtype(), device);
  inherit_reordering(*this, result);
  const Tensor source = in_order(is_direct ? *this : to(Device::cpu), order);
  dispatch(Transfer{source.device(), result.device()}, {source}, {result});
  return noted_as_copy("to", *this, std::move(result));
}

Tensor Tensor::contiguous() const& {
  return noted_as_copy("contiguous", *this, in_order(*this, row_major_order(dim())));
}

Tensor Tensor::clone() const { return copy_as(*this, array(*this).order(), dtype()); }

const Tensor& Tensor::copy_(const Tensor& source) const& {
  check(defined() && source.defined(), "copy",
        "a tensor is undefined; to clear or replace a gradient, call set_grad()");
  check(broadcasts_to(source.shape(), shape()), "copy", "cannot write shape ", source.shape(), " into ", shape());
  if (!is_recorded({*this, source})) prepare_for_values("copy", *this, source.device());
  const bool is_skipped = source.device() == Device::meta && skips_draws();
  const Tensor& values = lacks(device(), source.dtype()) ? source.to(dtype()) : source;
  dispatch(Copy{}, {is_skipped ? source : safe_from_writes(values.to(device()), *this)}, {*this}, Write::in_place);
  return *this;
}

const Tensor& Tensor::fill_(Scalar value) const& {
  check_fits("fill", value, dtype());
  dispatch(Fill{value}, {}, {*this}, Write::in_place);
  return *this;
}

void Tensor::read_item(void* destination, DType dtype) const {
  check(numel() == 1, "item", "expected one element, got shape ", shape());
  if (is_integral(dtype) && promote_types(this->dtype(), dtype) != dtype) {
    const Scalar value = is_integral(this->dtype()) ? Scalar(item<int64_t>()) : Scalar(item<double>());
    check_fits("item", value, dtype);
  }
  read_into(destination, dtype);
}

void Tensor::read_into(void* destination, DType dtype) const {
  refuse_while_frozen("reading a tensor's value", "return the tensor and read it outside, or choose with where()");
  if (numel() == 0) return;
  const bool is_ready = dtype == this->dtype() && is_contiguous();
  if (!is_ready && lacks(device(), dtype)) return detach().to(Device::cpu).read_into(destination, dtype);
  const Tensor source = is_ready ? *this : copy_as(detach(), row_major_order(dim()), dtype);
  backend(device()).read(destination, elements(source, Access::read).address, numel() * element_size(dtype));
}

}  // namespace ebb

// A tensor's properties and its gradient. The other methods are in views.cpp, copies.cpp and temporaries.cpp.

#include <ebb/tensor/core/observer.hpp>
#include <ebb/tensor/core/small_objects.hpp>
#include <ebb/tensor/core/tensor_impl.hpp>
#include <ebb/tensor/core/write_log.hpp>
#include <ebb/tensor/grad_mode.hpp>

namespace ebb {

using namespace detail;

AutogradHooks& detail::autograd_hooks() {
  static constinit AutogradHooks hooks{};
  return hooks;
}

void detail::fail_undefined(std::string_view op) {
  fail(op, "the tensor is undefined (default-constructed, moved from, or an absent gradient)");
}

Tensor detail::make_tensor(const Array& array, std::shared_ptr<Storage> storage) {
  Tensor tensor;
  TensorAccess::pointer(tensor) = make_small<TensorImpl>(array, std::move(storage));
  return tensor;
}

Tensor detail::make_view(const Array& array, const Tensor& source) {
  Tensor view = make_tensor(array, impl(source).storage);
  TensorImpl& own = impl(view);
  own.is_unlinked_alias = impl(source).is_unlinked_alias || (slot_of(source) && !is_grad_enabled());
  if (own.is_unlinked_alias) return view;
  own.base = base_of(source);
  own.recorded_writes = impl(own.base).recorded_writes;
  return view;
}

bool detail::owns_elements_alone(const Tensor& tensor) {
  const bool is_only_view = is_view(tensor) && TensorAccess::pointer(base_of(tensor)).use_count() == 1;
  return owners_of(impl(tensor).storage) == (is_only_view ? 2 : 1);
}

Tensor detail::allocate(const Shape& shape, const Dims& order, DType dtype, Device device) {
  check_shape("Tensor", shape);
  const bool is_deferred = defers_allocation() && device != Device::meta;
  Tensor tensor =
      make_tensor({{}, dtype, shape, dense_strides(shape, order)},
                  make_small<Storage>(device, product(shape) * element_size(dtype),
                                      is_deferred ? Storage::Allocation::deferred : Storage::Allocation::now));
  if (observer != nullptr) observer->on_new_storage(tensor);
  return tensor;
}

Tensor detail::allocate(const Shape& shape, DType dtype, Device device) {
  return allocate(shape, row_major_order(shape.size()), dtype, device);
}

Array detail::elements(const Tensor& tensor, Access access) {
  if (observer != nullptr) observer->on_elements(tensor, access);
  settle(*impl(tensor).storage, access);
  return located(tensor);
}

// Inline, these four would be a good part of every caller's code, and of its time to compile.
Tensor::Tensor(const Tensor& other) = default;
Tensor::~Tensor() = default;

Tensor& Tensor::operator=(const Tensor& other) & {  // NOLINT(bugprone-unhandled-self-assignment)
  *this = Tensor(other);
  return *this;
}

// NOLINTNEXTLINE(bugprone-exception-escape): the log refuses only an undefined tensor, and this one is defined
Tensor& Tensor::operator=(Tensor&& other) & noexcept {
  if (impl_ && impl_->buffer_handle == this && other.impl_) {
    WriteLog::note_assignment(*this);
    impl_->buffer_handle = nullptr;
    other.impl_->buffer_handle = this;
    if (!other.impl_->name) other.impl_->name = impl_->name;
  }
  impl_ = std::move(other.impl_);
  return *this;
}

DType Tensor::dtype() const { return array(*this).dtype; }
Device Tensor::device() const { return impl(*this).storage->device(); }
const Shape& Tensor::shape() const { return array(*this).shape; }
const Strides& Tensor::strides() const { return array(*this).strides; }
int64_t Tensor::dim() const { return shape().size(); }
int64_t Tensor::size(int64_t dim) const { return shape()[dim]; }
int64_t Tensor::numel() const { return product(shape()); }
bool Tensor::is_contiguous() const { return same_layout(shape(), strides(), contiguous_strides(shape())); }

void* Tensor::data_ptr() const {
  if (observer != nullptr) observer->on_host_access(*this);
  const Address address = elements(*this, Access::write).address;
  check(address.buffer == nullptr, "data_ptr", "the ", device(), " device has no pointers");
  impl(*this).storage->expose();
  return address.pointer();
}

void* Tensor::contiguous_data(DType dtype) const {
  check(this->dtype() == dtype, "data", "asked for ", dtype, " elements of a tensor of ", this->dtype());
  check(device() == Device::cpu, "data", "the tensor is on ", device(), "; call to(Device::cpu) or data_ptr()");
  check(is_contiguous(), "data", "shape ", shape(), " with strides ", strides(),
        " is not contiguous; call contiguous() or to_vector()");
  return data_ptr();
}

bool Tensor::requires_grad() const { return slot_of(*this) != nullptr; }

bool Tensor::is_leaf() const { return !requires_grad() || impl(*this).grad_slot->is_leaf(); }

Tensor Tensor::detach() const& {
  Tensor detached = make_tensor(array(*this), impl(*this).storage);
  if (observer != nullptr) observer->on_detach(*this, detached);
  return detached;
}

Tensor Tensor::grad() const {
  if (observer != nullptr) observer->on_gradient(*this, true);
  return impl(*this).grad;
}

void Tensor::set_grad(const Tensor& gradient) const {
  if (gradient.defined()) {
    check(!same_tensor(*this, gradient), "set_grad", "a tensor cannot be its own gradient");
    check(gradient.shape() == shape() && gradient.dtype() == dtype() && gradient.device() == device(), "set_grad",
          "expected ", dtype(), shape(), " on ", device(), ", got ", gradient.dtype(), gradient.shape(), " on ",
          gradient.device());
  }
  if (observer != nullptr) observer->on_gradient(*this, false);
  impl(*this).grad = gradient;
}

void Tensor::backward(const Tensor& gradient, const BackwardOptions& options) const {
  check(requires_grad(), "backward",
        "the tensor does not depend on a variable() that is not frozen, or was computed under NoGrad");
  autograd_hooks().backward(*this, gradient, options);
}

}  // namespace ebb

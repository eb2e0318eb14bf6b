#include <ebb/autograd/detail/leaf.hpp>
#include <ebb/tensor/core/observer.hpp>
#include <ebb/tensor/elementwise.hpp>
#include <ebb/tensor/grad_mode.hpp>

namespace ebb::detail {

Tensor Leaf::variable() const {
  Tensor tensor;
  TensorAccess::pointer(tensor) = variable_.lock();
  return tensor;
}

void Leaf::accumulate(Tensor gradient) {
  const Tensor leaf = variable();
  if (!leaf.defined() || !leaf.requires_grad()) return;  // gone, or frozen since the forward pass
  const std::scoped_lock lock(mutex_);
  const Array& values = array(leaf);
  gradient =
      std::move(gradient).to(leaf.device()).to(values.dtype);  // the module may have moved since the forward pass
  if (observer != nullptr) observer->on_gradient(leaf, true);
  Tensor& total = impl(leaf).grad;
  if (!total.defined()) {
    const Dims order = values.order();
    const bool is_usable = is_disposable(gradient) && is_in_order(gradient, order);
    total = is_usable ? std::move(gradient) : copy_as(gradient, order, values.dtype);
  } else if (is_grad_enabled() || is_expanded(total.shape(), total.strides())) {
    total = total + gradient;
  } else {
    total += gradient;
  }
}

}  // namespace ebb::detail

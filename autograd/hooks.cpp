#include <ebb/autograd/detail/node.hpp>
#include <ebb/autograd/hooks.hpp>
#include <ebb/tensor/elementwise.hpp>

namespace ebb {

using namespace detail;

HookHandle register_hook(const Tensor& tensor, Hook<Tensor> hook) {
  check(tensor.requires_grad(), "register_hook", "the tensor does not require a gradient");
  const Edge edge = edge_of(tensor);
  return edge.node->hooks().add({edge.output, std::move(hook)});
}

void retain_grad(const Tensor& tensor) {
  check(tensor.requires_grad(), "retain_grad", "the tensor does not require a gradient");
  if (tensor.is_leaf()) return;
  TensorImpl& own = impl(tensor);
  const Edge edge = edge_of(tensor);
  for (const auto& hook : edge.node->hooks().current()) {
    if (hook->keeper.lock().get() == &own) return;
  }
  edge.node->hooks().add({edge.output, {}, TensorAccess::pointer(tensor)});
}

void Node::run_hooks(std::span<Tensor> gradients, bool fills_grads) const {
  const auto hooks = hooks_.current();
  for (const auto& hook : hooks) {
    Tensor& gradient = gradients[hook->output];
    const Tensor other = hook->change && gradient.defined() ? hook->change(gradient) : Tensor();
    if (!other.defined()) continue;
    check(other.shape() == gradient.shape() && other.dtype() == gradient.dtype() && other.device() == gradient.device(),
          "register_hook", "the hook got ", gradient.dtype(), gradient.shape(), " on ", gradient.device(),
          ", and returned ", other.dtype(), other.shape(), " on ", other.device());
    gradient = other;
  }
  for (const auto& hook : hooks) {
    Tensor keeper;
    TensorAccess::pointer(keeper) = hook->keeper.lock();
    if (!fills_grads || !keeper.defined() || !gradients[hook->output].defined()) continue;
    const Tensor gradient = gradients[hook->output].detach().to(keeper.dtype());
    keeper.set_grad(keeper.grad().defined() ? keeper.grad() + gradient : gradient.clone());
  }
}

}  // namespace ebb

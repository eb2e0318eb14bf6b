#include <ebb/autograd/detail/leaf.hpp>
#include <ebb/autograd/variable.hpp>

namespace ebb {

Tensor variable(const Tensor& values) {
  detail::check(!is_complex(values.dtype()), "variable", "complex tensors have no gradient; use two real ones");
  detail::check_floating_point("variable", values.dtype());
  detail::check(values.is_leaf(), "variable", "the tensor is part of a graph; detach() it to start a new one");
  if (values.requires_grad()) return values;
  Tensor leaf = values.detach();
  detail::impl(leaf).grad_slot = std::make_shared<detail::Leaf>(leaf);
  return leaf;
}

void set_requires_grad(const Tensor& leaf, bool requires_grad) {
  detail::check(leaf.is_leaf(), "set_requires_grad", "the tensor is part of a graph; detach() it instead");
  if (requires_grad == leaf.requires_grad()) return;
  detail::check_floating_point("set_requires_grad", leaf.dtype());
  detail::impl(leaf).grad_slot = requires_grad ? std::make_shared<detail::Leaf>(leaf) : nullptr;
  leaf.set_grad({});
}

}  // namespace ebb

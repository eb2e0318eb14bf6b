#include <ebb/autograd/detail/leaf.hpp>
#include <ebb/autograd/variable.hpp>

namespace ebb {

Tensor variable(const Tensor& values) {
  detail::check_floating_point("variable", values.dtype());
  detail::check(values.is_leaf(), "variable", "the tensor is part of a graph; detach() it to start a new one");
  if (values.requires_grad()) return values;
  Tensor leaf = values.detach();
  detail::impl(leaf).grad_slot = std::make_shared<detail::Leaf>(leaf);
  return leaf;
}

}  // namespace ebb

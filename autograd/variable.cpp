#include <ebb/autograd/detail/engine.hpp>
#include <ebb/autograd/detail/in_place.hpp>
#include <ebb/autograd/detail/leaf.hpp>
#include <ebb/autograd/detail/primitive_node.hpp>
#include <ebb/autograd/variable.hpp>

namespace ebb {
namespace {

/// Every graph starts here, so this is where the core learns of autograd.
std::shared_ptr<detail::Leaf> make_leaf(const Tensor& variable) {
  [[maybe_unused]] static const detail::AutogradHooks hooks = detail::autograd_hooks() = {
      [](const detail::Call& call) { detail::PrimitiveNode::create(call); }, detail::record_write, detail::renew_view,
      [](const Tensor& root, const Tensor& gradient, const BackwardOptions& options) {
        detail::accumulate_gradients({root}, {gradient}, options);
      }};
  detail::impl(variable).storage->mark_as_weight();
  return std::make_shared<detail::Leaf>(variable);
}

}  // namespace

Tensor variable(const Tensor& values) {
  detail::check(!is_complex(values.dtype()), "variable",
                "a variable cannot be complex; make complex() of two real ones");
  detail::check_floating_point("variable", values.dtype());
  detail::check(values.is_leaf(), "variable", "the tensor is part of a graph; detach() it to start a new one");
  if (values.requires_grad()) return values;
  Tensor leaf = values.detach();
  detail::impl(leaf).grad_slot = make_leaf(leaf);
  return leaf;
}

void set_requires_grad(const Tensor& leaf, bool requires_grad) {
  detail::check(leaf.is_leaf(), "set_requires_grad", "the tensor is part of a graph; detach() it instead");
  if (requires_grad == leaf.requires_grad()) return;
  detail::check_floating_point("set_requires_grad", leaf.dtype());
  detail::impl(leaf).base = Tensor();
  detail::impl(leaf).grad_slot = requires_grad ? make_leaf(leaf) : nullptr;
  leaf.set_grad({});
}

}  // namespace ebb

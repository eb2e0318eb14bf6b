#pragma once

#include <ebb/autograd/detail/node.hpp>
#include <mutex>

namespace ebb::detail {

/// The node of a variable, where gradients end.
class Leaf final : public Node {
 public:
  explicit Leaf(const Tensor& variable) : variable_(TensorAccess::pointer(variable)) {}

  std::string name() const override { return "variable"; }
  /// Undefined once the variable is gone.
  Tensor variable() const;
  bool is_leaf() const override { return true; }
  void differentiate(std::span<const Tensor> /*upstream*/, const std::vector<bool>& /*wanted*/,
                     Tensors& /*gradients*/) override {}

  /// Adds to the variable's gradient, which has the variable's layout and shares its elements with nothing else.
  void accumulate(Tensor gradient);

 private:
  std::weak_ptr<TensorImpl> variable_;  // weak, because a gradient from create_graph leads back here
  std::mutex mutex_;
};

}  // namespace ebb::detail

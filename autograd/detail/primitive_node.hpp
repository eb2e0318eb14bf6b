#pragma once

#include <ebb/autograd/detail/node.hpp>

namespace ebb::detail {

/// The node of a dispatched primitive. Its first output is the differentiable one, but all of a Linalg are.
class PrimitiveNode final : public Node {
 public:
  explicit PrimitiveNode(const Primitive& primitive)
      : primitive_(primitive) {}  // NOLINT(modernize-pass-by-value): a move is a copy

  /// Joins the outputs of `call` to the graph.
  static void create(const Call& call);

  std::string name() const override { return std::string(name_of(primitive_)); }
  void differentiate(std::span<const Tensor> upstream, const std::vector<bool>& wanted, Tensors& gradients) override;
  bool add_gradient_to(const Tensor& total, const Tensor& upstream) override;

 private:
  class Pass;

  Primitive primitive_;
};

}  // namespace ebb::detail

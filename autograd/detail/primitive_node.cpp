#include <algorithm>
#include <ebb/autograd/detail/primitive_node.hpp>
#include <ebb/autograd/detail/rules.hpp>
#include <ebb/tensor/elementwise.hpp>
#include <ebb/tensor/ops/operations.hpp>
#include <ebb/tensor/primitives/linalg_pass.hpp>

namespace ebb::detail {

void PrimitiveNode::create(const Call& call) {
  if (!is_floating_point(call.outputs[0].dtype())) return;
  const auto node = std::make_shared<PrimitiveNode>(call.primitive);
  const Keep keep = std::visit([](const auto& primitive) { return keeps(primitive); }, call.primitive);

  const auto is_variable = [](const Tensor& tensor) { return tensor.defined() && tensor.requires_grad(); };
  const auto variables = std::ranges::count_if(call.inputs, is_variable);
  node->reserve(call.inputs.size());
  for (const Tensor& input : call.inputs) {
    const bool is_kept_index = keep.indices && &input == &call.inputs[1];
    node->add_input(input,
                    keep.inputs || is_kept_index || (keep.other_inputs && variables > (is_variable(input) ? 1 : 0)));
  }
  node->add_output(call.outputs[0], keep.result);
  for (const Tensor& extra : call.outputs.subspan(1)) node->add_output(extra, true);
}

void PrimitiveNode::differentiate(std::span<const Tensor> upstream, const std::vector<bool>& wanted,
                                  Tensors& gradients) {
  std::visit(
      [&]<class P>(const P& primitive) {
        if constexpr (std::same_as<P, Linalg>) {
          LinalgPass pass{{}, {}, upstream, wanted, gradients};
          for (size_t i = 0; i < inputs().size(); ++i) pass.inputs.push_back(input(i));
          for (size_t i = 0; i < outputs().size(); ++i) pass.outputs.push_back(output(i));
          primitive.rule(primitive, pass);
        } else if constexpr (Fused<P>) {
          gradients = rule(primitive, *this, upstream[0]);
        } else {
          for (size_t i = 0; i < wanted.size(); ++i) {
            if (wanted[i]) gradients[i] = rule(primitive, *this, upstream[0], i);
          }
        }
      },
      primitive_);
}

/// Without this, the pieces of a split would each cost as much as the whole.
bool PrimitiveNode::add_gradient_to(const Tensor& total, const Tensor& upstream) {
  const auto* movement = std::get_if<Movement>(&primitive_);
  const auto* slice = movement != nullptr ? std::get_if<Slice>(&movement->how) : nullptr;
  if (slice != nullptr) take_slice(total, *slice) += upstream;
  return slice != nullptr;
}

}  // namespace ebb::detail

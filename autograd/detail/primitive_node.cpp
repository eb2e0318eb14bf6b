#include <algorithm>
#include <ebb/autograd/detail/primitive_node.hpp>
#include <ebb/autograd/detail/rules.hpp>
#include <ebb/tensor/complex.hpp>
#include <ebb/tensor/elementwise.hpp>
#include <ebb/tensor/grad_mode.hpp>
#include <ebb/tensor/ops/operations.hpp>
#include <ebb/tensor/primitives/linalg_routines.hpp>

namespace ebb::detail {

class PrimitiveNode::Pass final : public Backward {
 public:
  Pass(PrimitiveNode& node, std::span<const Tensor> upstream, const std::vector<bool>& wanted, Tensors& gradients)
      : Backward(upstream, wanted, gradients), node_(node) {}

  Tensor operator[](detail::Input input) const override {
    if (input.index >= input_count()) return {};
    const auto& [value, edge] = node_.inputs()[input.index];
    return node_.restored(value, name_of(node_.primitive_), edge);
  }
  Tensor operator[](Output output) const override {
    return node_.restored(node_.outputs()[output.index], name_of(node_.primitive_),
                          is_grad_enabled() ? node_.output_edge(output.index) : Edge());
  }
  const Array& geometry(detail::Input input) const override { return node_.inputs()[input.index].value.geometry(); }
  bool widens(detail::Input input) const override { return node_.widens(geometry(input).dtype); }

 private:
  PrimitiveNode& node_;
};

void PrimitiveNode::create(const Call& call) {
  if (is_integral(call.outputs[0].dtype())) return;
  const auto node = make_small<PrimitiveNode>(call.primitive);
  const Keep keep = std::visit([](const auto& primitive) { return keeps(primitive); }, call.primitive);

  const auto is_variable = [](const Tensor& tensor) { return tensor.defined() && tensor.requires_grad(); };
  const auto variables = std::ranges::count_if(call.inputs, is_variable);
  node->reserve(call.inputs.size(), call.outputs.size());
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    const Tensor& input = call.inputs[i];
    const bool is_kept_index = keep.index && i == keep.index->index;
    const bool is_read = keep.inputs || (keep.other_inputs && variables > (is_variable(input) ? 1 : 0));
    node->add_input(input, is_kept_index || (is_read && (!keep.except || i != keep.except->index)));
  }
  node->add_output(call.outputs[0], keep.result);
  for (size_t extra = 1; extra < call.outputs.size(); ++extra) node->add_output(call.outputs[extra], true);
}

void PrimitiveNode::differentiate(std::span<const Tensor> upstream, const std::vector<bool>& wanted,
                                  Tensors& gradients) {
  // A complex gradient is that of the real part plus i times that of the other, so it meets conjugate derivatives.
  const bool conjugates = is_complex(outputs()[0].geometry().dtype) &&
                          (std::holds_alternative<Map>(primitive_) || std::holds_alternative<Gemm>(primitive_));
  const Tensor conjugate = conjugates ? conj(upstream[0]) : Tensor();
  Pass pass(*this, conjugates ? std::span(&conjugate, 1) : upstream, wanted, gradients);
  std::visit([&](const auto& primitive) { rule(primitive, pass); }, primitive_);
  if (!conjugates) return;
  for (Tensor& gradient : gradients) gradient = gradient.defined() ? conj(gradient) : gradient;
}

/// Without this, each piece of a split and each lookup in a table would cost as much as the whole.
bool PrimitiveNode::add_gradient_to(const Tensor& total, const Tensor& upstream) {
  if (const auto* gather = std::get_if<Gather>(&primitive_); gather != nullptr && total.dtype() == upstream.dtype()) {
    const Tensor index = restored(inputs()[Gather::index.index].value, gather->name, {});
    scatter_in_place({gather->name, gather->dim, ScatterOp::add, true, gather->wraps}, total, index, upstream);
    return true;
  }
  const auto* movement = std::get_if<Movement>(&primitive_);
  const auto* slice = movement != nullptr ? std::get_if<Slice>(&movement->how) : nullptr;
  if (slice != nullptr) take_slice(total, *slice) += upstream;
  return slice != nullptr;
}

}  // namespace ebb::detail

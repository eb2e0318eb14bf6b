// The derivatives of the fused primitives: by a kernel, or through the composed form where they must be differentiable.

#include <ebb/autograd/detail/engine.hpp>
#include <ebb/autograd/detail/rules.hpp>
#include <ebb/tensor/grad_mode.hpp>
#include <ebb/tensor/ops/fused.hpp>
#include <ebb/tensor/ops/operations.hpp>
#include <ebb/tensor/reduction.hpp>

namespace ebb::detail {
namespace {

template <class Composed>
Tensors through_composed(PrimitiveNode& node, const Tensor& g, const Composed& composed) {
  const uint64_t boundary = Node::next_sequence();
  Tensors inputs;
  std::vector<Edge> edges;
  for (size_t i = 0; i < node.inputs().size(); ++i) {
    // Views of their own keep the inputs apart, should one be given twice.
    const Tensor input = node.input(i);
    inputs.push_back(input.defined() ? input.unsqueeze(0).squeeze(0) : input);
    edges.push_back(edge_of(inputs.back()));
  }
  return gradients_at({composed(inputs)}, {g}, edges, boundary, {.create_graph = true});
}

Tensor empty_as(const Array& geometry, Device device) { return allocate(geometry.shape, geometry.dtype, device); }

}  // namespace

Tensors rule(const Norm& norm, PrimitiveNode& node, const Tensor& g) {
  if (is_grad_enabled())
    return through_composed(node, g, [&](const Tensors& x) { return normalize_composed(norm, x[0], x[1], x[2]); });
  const auto per_column = [&] { return allocate({g.size(1)}, g.dtype(), g.device()); };
  Tensors gradients{empty_as(node.geometry(0), g.device()), per_column(), per_column()};
  dispatch(NormGrad{norm}, {g.contiguous(), node.input(0), node.input(1), node.output(1)}, gradients);
  return gradients;
}

Tensors rule(const Recurrent& recurrent, PrimitiveNode& node, const Tensor& g) {
  if (is_grad_enabled()) {
    return through_composed(
        node, g, [&](const Tensors& x) { return recur_composed(recurrent, {x[0], x[1], x[2], x[3], x[4]}); });
  }
  const Tensor weight = node.input(1);
  const Tensor initial = node.input(3);
  const Tensor states = node.output();
  const Tensor of_inputs = empty_as(node.geometry(0), g.device());
  const Tensor apart = recurrent.cell == Cell::gru ? empty_as(node.geometry(0), g.device()) : Tensor();
  const Tensor of_initial = empty_as(node.geometry(3), g.device());
  dispatch(RecurrentGrad{recurrent}, {g.contiguous(), weight, initial, node.input(4), states, node.output(1)},
           {of_inputs, apart, of_initial});

  // One product over all steps but the first gives the weight's gradient, and the initial state adds its own.
  const Tensor of_hidden = apart.defined() ? apart : of_inputs;
  const Tensor early = recurrent.backwards ? states.slice(0, 1) : states.slice(0, 0, -1);
  const Tensor late = recurrent.backwards ? of_hidden.slice(0, 0, -1) : of_hidden.slice(0, 1);
  const auto product = [&](const Tensor& gradients, const Tensor& state, const Tensor& addend) {
    return gemm({}, gradients.transpose(0, 1), state.slice(1, 0, weight.size(1)), addend);
  };
  const Tensor of_weight =
      product(late.flatten(0, 1), early.flatten(0, 1), product(of_hidden[recurrent.backwards ? -1 : 0], initial, {}));
  return {of_inputs, of_weight, node.inputs()[2].value.defined() ? sum(of_hidden, {0, 1}) : Tensor(), of_initial,
          Tensor()};
}

Tensors rule(const Attention& attention, PrimitiveNode& node, const Tensor& g) {
  if (is_grad_enabled()) {
    return through_composed(node, g,
                            [&](const Tensors& x) { return attend_composed(attention, x[0], x[1], x[2], x[3]); });
  }
  const Tensors operands{with_dense_rows(g), node.input(0), node.input(1), node.input(2), node.input(3)};
  Tensors gradients;
  for (size_t i = 1; i <= 3; ++i) gradients.push_back(allocate_heads(operands[i].shape(), operands[i]));
  dispatch(AttentionGrad{attention}, operands, gradients);
  gradients.emplace_back();
  return gradients;
}

}  // namespace ebb::detail

// The derivatives of the fused primitives: by a kernel, or through the composed form where they must be differentiable.

#include <ebb/autograd/detail/engine.hpp>
#include <ebb/autograd/detail/node.hpp>
#include <ebb/autograd/detail/rules.hpp>
#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/grad_mode.hpp>
#include <ebb/tensor/ops/fused.hpp>
#include <ebb/tensor/ops/operations.hpp>
#include <ebb/tensor/reduction.hpp>

namespace ebb::detail {
namespace {

template <class Composed>
void through_composed(Backward& pass, const Composed& composed) {
  const uint64_t boundary = Node::next_sequence();
  Tensors inputs;
  std::vector<Edge> edges;
  for (size_t i = 0; i < pass.input_count(); ++i) {
    // Views of their own keep the inputs apart, should one be given twice.
    const Tensor input = pass[Input{i}];
    inputs.push_back(input.defined() ? input.unsqueeze(0).squeeze(0) : input);
    edges.push_back(edge_of(inputs.back()));
  }
  const Tensor result = composed([&](Input input) {
    const Tensor& operand = inputs[input.index];
    return operand.defined() ? operand.to(widened(operand.dtype())) : operand;
  });
  const Tensors gradients = gradients_at({result}, {pass.upstream()}, edges, boundary, {.create_graph = true});
  pass.set_gradients([&](Input input) { return gradients[input.index]; });
}

Tensor empty_gradient(const Backward& pass, Input input) {
  return allocate(pass.geometry(input).shape, widened(pass.geometry(input).dtype), pass.upstream().device());
}

Tensor heads_like(const Tensor& operand) { return allocate_heads(operand.shape(), operand); }

}  // namespace

void rule(const Norm& norm, Backward& pass) {
  if (is_grad_enabled()) {
    return through_composed(
        pass, [&](const auto& x) { return normalize_composed(norm, x(Norm::source), x(Norm::weight), x(Norm::bias)); });
  }
  const Tensor& g = pass.upstream();
  const auto per_column = [&] { return allocate({g.size(1)}, widened(g.dtype()), g.device()); };
  const Tensor source = pass[Norm::source];
  const Tensors gradients{allocate(g.shape(), source.dtype(), g.device()), per_column(), per_column()};
  dispatch(NormGrad{norm, pass.wants(Norm::weight) || pass.wants(Norm::bias)},
           {g.contiguous(), source, pass[Norm::weight], pass[Norm::statistics]}, gradients);
  pass.set_gradients([&](Input input) { return gradients[input.index]; });
}

void rule(const Recurrent& recurrent, Backward& pass) {
  if (is_grad_enabled()) {
    return through_composed(pass, [&](const auto& x) {
      return recur_composed(recurrent, {x(Recurrent::inputs), x(Recurrent::weight), x(Recurrent::bias),
                                        x(Recurrent::initial), x(Recurrent::lengths)});
    });
  }
  const Tensor weight = pass[Recurrent::weight];
  const Tensor initial = pass[Recurrent::initial];
  const Tensor states = pass[Recurrent::states];
  const Tensor of_inputs = empty_gradient(pass, Recurrent::inputs);
  const Tensor apart = recurrent.cell == Cell::gru ? empty_gradient(pass, Recurrent::inputs) : Tensor();
  const Tensor of_initial = empty_gradient(pass, Recurrent::initial);
  dispatch(
      RecurrentGrad{recurrent},
      {pass.upstream().contiguous(), weight, initial, pass[Recurrent::lengths], states, pass[Recurrent::activations]},
      {of_inputs, apart, of_initial});
  pass.set_gradient(Recurrent::inputs, of_inputs);
  pass.set_gradient(Recurrent::initial, of_initial);

  const Tensor of_hidden = apart.defined() ? apart : of_inputs;
  if (pass.wants(Recurrent::weight)) {
    // One product over all steps but the first gives the weight's gradient, and the initial state adds its own.
    const Tensor early = recurrent.backwards ? states.slice(0, 1) : states.slice(0, 0, -1);
    const Tensor late = recurrent.backwards ? of_hidden.slice(0, 0, -1) : of_hidden.slice(0, 1);
    const auto product = [&](const Tensor& gradients, const Tensor& state, const Tensor& addend) {
      return gemm({.in_bf16 = recurrent.in_bf16}, gradients.transpose(0, 1), state.slice(1, 0, weight.size(1)), addend);
    };
    const Tensor of_first = product(of_hidden[recurrent.backwards ? -1 : 0], initial, {});
    pass.set_gradient(Recurrent::weight, product(late.flatten(0, 1), early.flatten(0, 1), of_first));
  }
  if (pass.wants(Recurrent::bias)) pass.set_gradient(Recurrent::bias, sum(of_hidden, {0, 1}));
}

void rule(const Attention& attention, Backward& pass) {
  if (is_grad_enabled()) {
    return through_composed(pass, [&](const auto& x) {
      return attend_composed(attention, x(Attention::queries), x(Attention::keys), x(Attention::values),
                             x(Attention::mask), x(Attention::seeds));
    });
  }
  const Tensor queries = pass[Attention::queries];
  const Tensor keys = pass[Attention::keys];
  const Tensor values = pass[Attention::values];
  const Tensors gradients{heads_like(queries), heads_like(keys), heads_like(values)};
  dispatch(AttentionGrad{attention},
           {with_dense_rows(pass.upstream()), queries, keys, values, pass[Attention::mask], pass[Attention::seeds]},
           gradients);
  pass.set_gradients([&](Input input) { return gradients.at(input.index); });
}

void rule(const FlashAttention& flash, Backward& pass) {
  using Flash = FlashAttention;
  if (is_grad_enabled()) {
    check(flash.dropout == 0, "backward",
          "attention with dropout in halves has no second derivative on this device; turn off "
          "cuda::FastPath::flash_attention");
    return through_composed(pass, [&](const auto& x) {
      const int64_t heads = pass.geometry(Flash::queries).shape[1];
      return attend_composed(flash.attention, x(Flash::queries), repeat_heads(x(Flash::keys), heads),
                             repeat_heads(x(Flash::values), heads), x(Flash::mask));
    });
  }
  const Tensors inputs{pass[Flash::queries], pass[Flash::keys],   pass[Flash::values],   pass[Flash::mask],
                       pass[Flash::seed],    pass[Flash::result], pass[Flash::log_sums], pass.upstream()};
  const Tensors gradients{heads_like(inputs[0]), heads_like(inputs[1]), heads_like(inputs[2])};
  dispatch(FlashAttentionGrad{flash}, inputs, gradients);
  pass.set_gradients([&](Input input) { return gradients.at(input.index); });
}

}  // namespace ebb::detail

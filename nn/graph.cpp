#include <ebb/nn/detail/checks.hpp>
#include <ebb/nn/graph.hpp>
#include <ebb/nn/init.hpp>
#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/indexing.hpp>
#include <ebb/tensor/joining.hpp>
#include <ebb/tensor/math.hpp>
#include <ebb/tensor/ops/operations.hpp>

namespace ebb::nn {

using namespace detail;

namespace {

constexpr std::string_view kGcnConv = "GCNConv";

struct Edges {
  Tensor sources, targets, weights;
};

/// Every node gets a new loop, which takes the weight of its old one. That stays in the list with weight 0.
Edges with_self_loops(const Edges& edges, int64_t nodes, double default_weight) {
  const auto& [sources, targets, weights] = edges;
  const Tensor is_loop = sources == targets;
  const Tensor defaults = full({nodes + 1}, default_weight, {weights.dtype(), weights.device()});
  const Tensor loop_weights = scatter(defaults, 0, where(is_loop, sources, nodes), weights).slice(0, 0, nodes);
  const Tensor all = arange(nodes, {sources.dtype(), sources.device()});
  return {cat({sources, all}), cat({targets, all}), cat({where(is_loop, 0, weights), loop_weights})};
}

Tensor normalized_weights(const Edges& edges, int64_t nodes) {
  const Tensor degrees = scatter_into_zeros({kGcnConv, 0}, edges.weights, edges.targets, {nodes}, {0});
  const Tensor is_isolated = degrees == 0;
  const Tensor scales = where(is_isolated, 0, rsqrt(where(is_isolated, 1, degrees)));
  return select_slices(kGcnConv, scales, 0, edges.sources) * edges.weights *
         select_slices(kGcnConv, scales, 0, edges.targets);
}

}  // namespace

GCNConv::GCNConv(int64_t in_channels, int64_t out_channels, const GCNConvOptions& options)
    : HookedModule(Arguments::several),
      bias(add_parameter("bias", options.bias ? zeros({out_channels}) : Tensor())),
      lin(add("lin", Linear(in_channels, out_channels, {.bias = false}))),
      options_(options) {
  init::xavier_uniform_(lin.weight);
}

Tensor GCNConv::operator()(const Tensor& x, const Tensor& edge_index, const Tensor& edge_weight) const {
  return hooked(std::bind_front(&GCNConv::propagate, this), x, edge_index, edge_weight);
}

Tensor GCNConv::propagate(const Tensor& x, const Tensor& edge_index, const Tensor& edge_weight) const {
  check(x.dim() == 2 && x.size(0) > 0, kGcnConv, "expected [nodes, channels], got shape ", x.shape());
  check(edge_index.dim() == 2 && edge_index.size(0) == 2, kGcnConv, "edge_index must have shape [2, edges], got ",
        edge_index.shape());
  check(edge_index.dtype() == DType::i32 || edge_index.dtype() == DType::i64, kGcnConv,
        "edge_index must be i32 or i64, got ", edge_index.dtype());
  check_shape_of(kGcnConv, "edge_weight", edge_weight, {edge_index.size(1)});
  const Tensor features = lin(x);
  const DType wide = widened(features.dtype());
  Edges edges{edge_index[0], edge_index[1],
              edge_weight.defined() ? edge_weight.to(wide) : ones({edge_index.size(1)}, {wide, x.device()})};
  if (options_.normalize && options_.add_self_loops)
    edges = with_self_loops(edges, x.size(0), options_.improved ? 2 : 1);
  if (options_.normalize) edges.weights = normalized_weights(edges, x.size(0));

  const Tensor messages = select_slices(kGcnConv, features, 0, edges.sources) * edges.weights.unsqueeze(1);
  const Tensor sums = scatter_into_zeros({kGcnConv, 0}, messages, edges.targets.unsqueeze(1).expand(messages.shape()),
                                         features.shape(), {0, 1});
  return (bias.defined() ? sums + bias : sums).to(features.dtype());
}

}  // namespace ebb::nn

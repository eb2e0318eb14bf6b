#pragma once

// The derivative of each primitive. A primitive without both a keeps() and a rule() does not compile.

#include <ebb/autograd/detail/primitive_node.hpp>

namespace ebb::detail {

/// The tensors that a rule reads, and that its node therefore keeps alive. Outputs past the first are always kept.
struct Keep {
  bool inputs = false;
  bool other_inputs = false;  // for each input's gradient, all inputs but that one
  bool result = false;
  bool indices = false;  // the second input
};

inline Keep keeps(const Movement& /*movement*/) { return {}; }
inline Keep keeps(const Copy& /*copy*/) { return {}; }
inline Keep keeps(const Transfer& /*transfer*/) { return {}; }
Keep keeps(const Map& map);
inline Keep keeps(const Reduce& reduce) {
  const bool picks = reduce.op == ReduceOp::max || reduce.op == ReduceOp::min;
  return {.inputs = picks || reduce.op == ReduceOp::asum || reduce.squares(), .result = picks};
}
inline Keep keeps(const Softmax& /*softmax*/) { return {.result = true}; }
inline Keep keeps(const CrossEntropy& /*loss*/) { return {.inputs = true}; }
inline Keep keeps(const Gather& /*gather*/) { return {.indices = true}; }
inline Keep keeps(const Scatter& /*scatter*/) { return {.indices = true}; }
inline Keep keeps(const Scan& scan) { return {.inputs = scan.op != ScanOp::sum, .result = scan.op != ScanOp::sum}; }
inline Keep keeps(const Norm& /*norm*/) { return {.inputs = true}; }
inline Keep keeps(const Recurrent& /*recurrent*/) { return {.inputs = true, .result = true}; }
inline Keep keeps(const Attention& /*attention*/) { return {.inputs = true}; }
inline Keep keeps(const Gemm& /*gemm*/) { return {.other_inputs = true}; }
inline Keep keeps(const Conv& /*conv*/) { return {.other_inputs = true}; }
inline Keep keeps(const MaxPool& /*pool*/) { return {}; }
inline Keep keeps(const Linalg& /*linalg*/) { return {.inputs = true, .result = true}; }

// The gradient of input `i`, given the result's gradient `g`. Rules are written in differentiable operations, so
// they have derivatives themselves. The engine sums over broadcast dimensions and converts the dtype and device.
Tensor rule(const Movement& movement, PrimitiveNode& node, const Tensor& g, size_t i);
Tensor rule(const Copy& copy, PrimitiveNode& node, const Tensor& g, size_t i);
Tensor rule(const Transfer& transfer, PrimitiveNode& node, const Tensor& g, size_t i);
Tensor rule(const Map& map, PrimitiveNode& node, const Tensor& g, size_t i);
Tensor rule(const Reduce& reduce, PrimitiveNode& node, const Tensor& g, size_t i);
Tensor rule(const Softmax& softmax, PrimitiveNode& node, const Tensor& g, size_t i);
Tensor rule(const CrossEntropy& loss, PrimitiveNode& node, const Tensor& g, size_t i);
Tensor rule(const Gather& gather, PrimitiveNode& node, const Tensor& g, size_t i);
Tensor rule(const Scatter& primitive, PrimitiveNode& node, const Tensor& g, size_t i);
Tensor rule(const Scan& primitive, PrimitiveNode& node, const Tensor& g, size_t i);
Tensor rule(const Gemm& gemm, PrimitiveNode& node, const Tensor& g, size_t i);
Tensor rule(const Conv& conv, PrimitiveNode& node, const Tensor& g, size_t i);
Tensor rule(const MaxPool& pool, PrimitiveNode& node, const Tensor& g, size_t i);

// A fused primitive gives the gradients of all its inputs at once.
template <class P>
concept Fused = std::same_as<P, Norm> || std::same_as<P, Recurrent> || std::same_as<P, Attention>;

Tensors rule(const Norm& norm, PrimitiveNode& node, const Tensor& g);
Tensors rule(const Recurrent& recurrent, PrimitiveNode& node, const Tensor& g);
Tensors rule(const Attention& attention, PrimitiveNode& node, const Tensor& g);

/// These have no inputs, give integers, write in place or run only without gradients, so they never join a graph.
template <class P>
concept NeverRecorded = std::same_as<P, Fill> || std::same_as<P, Random> || std::same_as<P, Sort> ||
                        std::same_as<P, OptimizerStep> || std::same_as<P, NormGrad> || std::same_as<P, RecurrentGrad> ||
                        std::same_as<P, AttentionGrad> || std::same_as<P, HostCode>;

template <NeverRecorded P>
Keep keeps(const P& /*primitive*/) {
  return {};
}

template <NeverRecorded P>
Tensor rule(const P& primitive, PrimitiveNode& /*node*/, const Tensor& /*g*/, size_t /*i*/) {
  fail(primitive.name, "not differentiable");
}

}  // namespace ebb::detail

#pragma once

// The derivative of each primitive. A primitive without both a keeps() and a rule() does not compile.

#include <ebb/tensor/core/dispatch.hpp>
#include <ebb/tensor/primitives/backward.hpp>

namespace ebb::detail {

/// The tensors that a rule reads, and that its node therefore keeps alive. Outputs past the first are always kept.
struct Keep {
  bool inputs = false;
  bool other_inputs = false;  // for each input's gradient, all inputs but that one
  bool result = false;
  std::optional<Input> index{};   // one more input
  std::optional<Input> except{};  // one that is never read
};

inline Keep keeps(const Movement& /*movement*/) { return {}; }
inline Keep keeps(const Copy& /*copy*/) { return {}; }
inline Keep keeps(const Flip& /*flip*/) { return {}; }
inline Keep keeps(const Transfer& /*transfer*/) { return {}; }
Keep keeps(const Map& map);
inline Keep keeps(const Reduce& reduce) {
  const bool picks = reduce.op == ReduceOp::max || reduce.op == ReduceOp::min;
  return {.inputs = picks || reduce.op == ReduceOp::asum || reduce.op == ReduceOp::prod || reduce.squares(),
          .result = picks};
}
inline Keep keeps(const Softmax& /*softmax*/) { return {.result = true}; }
inline Keep keeps(const CrossEntropy& /*loss*/) { return {.inputs = true}; }
inline Keep keeps(const MeanCrossEntropy& /*loss*/) { return {.inputs = true}; }
inline Keep keeps(const Gather& /*gather*/) { return {.index = Gather::index}; }
inline Keep keeps(const Scatter& scatter) {
  const bool is_linear = scatter.op == ScatterOp::add || scatter.op == ScatterOp::overwrite;
  return {.inputs = !is_linear, .result = !is_linear, .index = Scatter::index};
}
inline Keep keeps(const GatherSum& /*sum*/) { return {.other_inputs = true}; }
inline Keep keeps(const Fourier& /*fourier*/) { return {}; }
inline Keep keeps(const Scan& scan) { return {.inputs = scan.op != ScanOp::sum, .result = scan.op != ScanOp::sum}; }
inline Keep keeps(const Norm& /*norm*/) { return {.inputs = true}; }
inline Keep keeps(const Recurrent& /*recurrent*/) { return {.inputs = true, .result = true}; }
inline Keep keeps(const Attention& /*attention*/) { return {.inputs = true}; }
inline Keep keeps(const FlashAttention& /*flash*/) { return {.inputs = true, .result = true}; }
inline Keep keeps(const Gemm& /*gemm*/) { return {.other_inputs = true}; }
inline Keep keeps(const QuantizedLinear& /*linear*/) { return {.index = QuantizedLinear::weight}; }
inline Keep keeps(const Conv& /*conv*/) { return {.other_inputs = true}; }
inline Keep keeps(const MaxPool& /*pool*/) { return {}; }
inline Keep keeps(const Linalg& /*linalg*/) { return {.inputs = true, .result = true}; }

// A rule sets the gradients of the wanted inputs. It is written in differentiable operations, so it has derivatives
// too.
void rule(const Movement& movement, Backward& pass);
void rule(const Copy& copy, Backward& pass);
void rule(const Flip& primitive, Backward& pass);
void rule(const Transfer& transfer, Backward& pass);
void rule(const Map& map, Backward& pass);
void rule(const Reduce& reduce, Backward& pass);
void rule(const Softmax& softmax, Backward& pass);
void rule(const CrossEntropy& loss, Backward& pass);
void rule(const MeanCrossEntropy& loss, Backward& pass);
void rule(const Gather& gather, Backward& pass);
void rule(const Scatter& primitive, Backward& pass);
void rule(const GatherSum& sum, Backward& pass);
void rule(const Fourier& fourier, Backward& pass);
void rule(const Scan& primitive, Backward& pass);
void rule(const Gemm& gemm, Backward& pass);
void rule(const QuantizedLinear& linear, Backward& pass);
void rule(const Conv& conv, Backward& pass);
void rule(const MaxPool& pool, Backward& pass);
void rule(const Norm& norm, Backward& pass);
void rule(const Recurrent& recurrent, Backward& pass);
void rule(const Attention& attention, Backward& pass);
void rule(const FlashAttention& flash, Backward& pass);
inline void rule(const Linalg& linalg, Backward& pass) { linalg.rule(linalg, pass); }

/// These have no inputs, take or give integers, write in place, or run only without gradients or in a plan, so they
/// never join a graph.
template <class P>
concept NeverRecorded =
    std::same_as<P, Fill> || std::same_as<P, Random> || std::same_as<P, Sort> || std::same_as<P, SortedSearch> ||
    std::same_as<P, Nonzero> || std::same_as<P, OptimizerStep> || std::same_as<P, NormGrad> ||
    std::same_as<P, RecurrentGrad> || std::same_as<P, AttentionGrad> || std::same_as<P, HostCode> ||
    std::same_as<P, Chain> || std::same_as<P, Fusion> || std::same_as<P, MeanCrossEntropyGrad> ||
    std::same_as<P, RunningStatistics> || std::same_as<P, FlashAttentionGrad> || std::same_as<P, Dequantize>;

template <NeverRecorded P>
Keep keeps(const P& /*primitive*/) {
  return {};
}

template <NeverRecorded P>
void rule(const P& primitive, Backward& /*pass*/) {
  fail(primitive.name, "not differentiable");
}

}  // namespace ebb::detail

#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/elementwise.hpp>
#include <ebb/tensor/graph_trace.hpp>
#include <ebb/tensor/reduction.hpp>

#include "support/expect.hpp"

namespace ebb::test {
namespace {

/// Such as "exp(x)".
std::string formula_of(const TracedGraph& graph, size_t value) {
  for (const TracedNode& node : graph.nodes) {
    if (node.outputs[0] != value) continue;
    std::string operands;
    for (const size_t input : node.inputs) operands += (operands.empty() ? "" : ", ") + formula_of(graph, input);
    return node.op + "(" + operands + ")";
  }
  if (value == TracedGraph::kAbsent) return "_";
  return graph.values[value].constant.defined() ? "constant" : "x";
}

std::string traced(Tensor (*function)(const Tensor&)) {
  const TracedGraph graph = trace_graph([&](const Tensors& in) { return Tensors{function(in[0])}; }, {ones({2, 3})});
  return formula_of(graph, graph.outputs[0]);
}

TEST(GraphTrace, CopiesAndLayoutsLeaveNoNode) {
  EXPECT_EQ(traced([](const Tensor& x) { return exp(x.clone().transpose(0, 1).contiguous().detach()) * 2; }),
            "mul(exp(permute(x)), _)");
}

TEST(GraphTrace, AViewSeesLaterWrites) {
  EXPECT_EQ(traced([](const Tensor& x) {
              const Tensor flat = x.flatten();
              x.slice(0, 1).fill_(5);
              return flat;
            }),
            "reshape(slice_scatter(x, full()))");
}

TEST(GraphTrace, ConstantsAreKeptAsTheyWereWhenUsed) {
  const TracedGraph graph = trace_graph(
      [](const Tensors& in) {
        std::array numbers{1.F, 2.F};
        const Tensor borrowed = from_blob(numbers.data(), {2});
        const Tensor first = in[0] + borrowed;
        numbers[0] = 7;
        return Tensors{first + borrowed};
      },
      {zeros({2})});
  ASSERT_EQ(graph.nodes.size(), 2);
  EXPECT_MATCHES(graph.values[graph.nodes[0].inputs[1]].constant, tensor({1.F, 2.F}));
  EXPECT_MATCHES(graph.values[graph.nodes[1].inputs[1]].constant, tensor({7.F, 2.F}));
}

TEST(GraphTrace, OnlyValuesThatDoNotDependOnAnInputCanBeRead) {
  EXPECT_EQ(traced([](const Tensor& x) { return x * sum(arange(3)).item<int>(); }), "mul(x, _)");
  EXPECT_REFUSED(traced([](const Tensor& x) { return x * sum(x).item<float>(); }), "reads values");
  EXPECT_EQ(traced([](const Tensor& x) { return trace_as("mine", {x}, {}, [&] { return x * sum(x).item<float>(); }); }),
            "mine(x)");
  EXPECT_FALSE(is_tracing_graph());
}

}  // namespace
}  // namespace ebb::test

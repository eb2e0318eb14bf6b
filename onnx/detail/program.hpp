#pragma once

// A model as it runs. Every value of every graph has a number of its own, its slot, and functions are inlined.

#include <ebb/onnx/detail/file.hpp>
#include <ebb/onnx/detail/value.hpp>

namespace ebb::detail::onnx {

using Slot = size_t;
using Slots = std::vector<Slot>;
/// It stands for an input or an output that is left out, and never has a value.
inline constexpr Slot kAbsent = 0;

struct Operator;
struct Node;

struct Graph {
  Slots inputs, outputs;
  std::vector<Node> nodes;
  /// Of its inputs, for writing a subgraph again.
  std::vector<OnnxValue> declared{};
};

struct Node {
  Slot input(size_t index) const { return index < inputs.size() ? inputs[index] : kAbsent; }
  bool is(std::string_view op_type) const;
  /// Its inputs, and all that its graphs read.
  void for_each_use(const std::function<void(Slot)>& visit) const;

  const Operator* op = nullptr;
  std::string name{};
  int64_t opset = 0;
  Slots inputs{}, outputs{};
  Attributes attributes{};
  /// The body of a loop, or then and else. A fused node has the nodes that it stands for.
  std::vector<Graph> graphs{};
  /// The values that no later node reads.
  Slots released{};
  /// What Ebb lacks to run it.
  std::string lack{};
};

/// Visits the nodes of its subgraphs too.
void for_each_node(const Graph& graph, const std::function<void(const Node&)>& visit);

struct Weight {
  enum class Role : uint8_t { parameter, linear, transposed_linear, statistic, buffer };

  std::string name;
  Slot slot;
  Role role;
  Shape shape;
  DType dtype;
  /// Until the module takes it.
  Tensor values;
};

struct Program {
  /// Null if the slot is no weight's.
  const Weight* weight_at(Slot slot) const {
    const auto found = weight_indices.find(slot);
    return found != weight_indices.end() ? &weights[found->second] : nullptr;
  }

  Graph graph;
  /// For each slot. Most are empty.
  Values constants;
  std::vector<Weight> weights;
  std::map<Slot, size_t> weight_indices;
  std::vector<OnnxValue> inputs, outputs;
  std::vector<OnnxNode> listed_nodes;
  /// Of the main graph's values. Where an Identity gives one several, any of those.
  std::map<Slot, std::string> names;
  std::map<std::string, std::string> metadata;
};

}  // namespace ebb::detail::onnx

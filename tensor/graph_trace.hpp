#pragma once

// A function of tensors as a graph of values, for exporters. docs/debugging.md lists the operations.

#include <ebb/tensor/tensor.hpp>
#include <functional>
#include <string>
#include <string_view>

namespace ebb {

/// A setting of an operation: one number, a list of numbers, or a text.
struct TracedAttribute {
  TracedAttribute(std::string_view key, Scalar number);
  template <class Number>
    requires std::is_arithmetic_v<Number>
  TracedAttribute(std::string_view key, Number number) : TracedAttribute(key, Scalar(number)) {}
  TracedAttribute(std::string_view key, std::span<const int64_t> list);
  TracedAttribute(std::string_view key, std::span<const double> list);
  TracedAttribute(std::string_view key, std::string_view words);
  TracedAttribute(std::string_view key, const char* words) : TracedAttribute(key, std::string_view(words)) {}
  TracedAttribute(const TracedAttribute& other);
  TracedAttribute& operator=(const TracedAttribute& other);
  ~TracedAttribute();

  std::string name;
  std::vector<Scalar> numbers{};
  bool is_list = false;
  std::string text{};
};
using TracedAttributes = std::vector<TracedAttribute>;

/// One operation. Its inputs and outputs are positions among the graph's values.
struct TracedNode {
  std::string op;
  std::vector<size_t> inputs{}, outputs{};
  TracedAttributes attributes{};
};

/// A tensor at one moment. A write in place makes a new value.
struct TracedValue {
  DType dtype = DType::f32;
  Shape shape{};
  /// Defined if no node gives it and it is no input: a weight, or a tensor that was made of C++ values.
  Tensor constant{};
  /// Of a module's parameter or buffer, as in the state_dict() of the outermost module. Otherwise empty.
  std::string name{};
  bool is_parameter = false;
};

/// What trace_graph() gives. The nodes are in the order of running, and the outputs may not need them all.
struct TracedGraph {
  /// The first value stands for an undefined tensor.
  static constexpr size_t kAbsent = 0;

  std::vector<TracedValue> values{};
  std::vector<TracedNode> nodes{};
  std::vector<size_t> inputs{}, outputs{};
};

using TensorsFunction = std::function<Tensors(const Tensors&)>;

/// Runs `function` on copies of the inputs, without gradients, and records what it does on this thread. Sizes and C++
/// control flow are fixed as they were. It throws where the function reads a value that depends on an input, or is
/// about to write to a tensor that it has not made.
TracedGraph trace_graph(const TensorsFunction& function, const Tensors& inputs);

/// Whether trace_graph() is recording, and is not within a trace_as().
bool is_tracing_graph();

/// Runs `compute`, which a graph that is being traced gets as one node. So a function can begin with
///
///     if (is_tracing_graph()) return trace_as("mine", {x}, {{"level", level}}, [&] { return mine(x, level); });
[[nodiscard]] Tensor trace_as(std::string_view op, const Tensors& inputs, const TracedAttributes& attributes,
                              const std::function<Tensor()>& compute);
[[nodiscard]] Tensors trace_as(std::string_view op, const Tensors& inputs, const TracedAttributes& attributes,
                               const std::function<Tensors()>& compute);

}  // namespace ebb

#pragma once

#include <ebb/onnx/detail/call.hpp>

namespace ebb::detail::onnx {

using HostFunction = std::optional<Numbers> (*)(const Call&);

/// One function serves all opsets.
struct Operator {
  std::string_view name;
  size_t required_inputs;
  /// Those that it takes, between spaces. "mode=a|b" takes only those values, and "to=type" any of Ebb's dtypes.
  std::string_view attributes;
  Values (*run)(const Call&);
  /// For inputs that are all Numbers. It may decline them.
  HostFunction on_host = nullptr;
};
using Operators = std::vector<Operator>;

/// Null if Ebb lacks it.
const Operator* find_operator(std::string_view name);
/// Names an attribute that the node's operator does not take. Otherwise empty.
std::string lack_in(const Node& node);

/// Runs a node for trace_graph(). Some operators appear there as themselves, named as in "onnx::Resize".
Values run_traced(const Call& call);
/// A list of texts has spaces between them.
TracedAttribute as_traced(std::string_view name, const Attribute& attribute);

// Each file in this folder has one family.
Operators attention_operators();
Operators control_operators();
Operators elementwise_operators();
Operators indexing_operators();
Operators layer_operators();
Operators quantized_operators();
Operators recurrent_operators();
Operators reduction_operators();
Operators resampling_operators();
Operators shape_operators();
Operators signal_operators();
Operators window_operators();
HostFunction host_function_for(std::string_view name);

// What the families share.

inline constexpr std::string_view kConvAttributes = "auto_pad dilations group kernel_shape pads strides";
/// The convolution that the call's attributes describe.
Tensor convolve(const Call& call, const Tensor& input, const Tensor& weight, const Tensor& bias);

/// A layer norm, or else an RMS norm, over the axes from `axis` on. The weight and the bias broadcast, or are
/// undefined.
Tensor normalize_from(const Tensor& x, int64_t axis, const Tensor& weight, const Tensor& bias, double epsilon,
                      bool centres);

/// Unlike PyTorch's, ONNX's keeps its digits for a probability near 1.
Tensor exact_log_softmax(const Tensor& x, int64_t axis);

/// Python's `start:end:step` of `size` positions, by ONNX's rules.
struct Stride {
  Stride(int64_t start, int64_t end, int64_t by, int64_t size);
  int64_t first, step, count;
};

}  // namespace ebb::detail::onnx

#include <ebb/nn/detail/init.hpp>
#include <ebb/nn/detail/quantized_weight.hpp>
#include <ebb/nn/linear.hpp>
#include <ebb/tensor/core/autocast.hpp>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/graph_trace.hpp>
#include <ebb/tensor/ops/operations.hpp>

namespace ebb::nn {

using namespace detail;

namespace {

void check_bias(const Tensor& bias, const Tensor& like, const Tensor& weight) {
  if (!bias.defined()) return;
  check_same_downcast_dtype("linear", bias, like);
  check(broadcasts_to(bias.shape(), {weight.size(0)}), "linear", "a bias of shape ", bias.shape(),
        " does not match a weight of shape ", weight.shape());
}

/// `multiply` maps the input's rows to those of the result.
template <class Multiply>
Tensor by_rows(const Tensor& input, int64_t outputs, const Multiply& multiply) {
  if (input.dim() == 2) return multiply(input);
  Shape shape = input.shape();
  shape[-1] = outputs;
  return multiply(input.dim() == 1 ? input.unsqueeze(0) : input.flatten(0, -2)).reshape(shape);
}

Tensor quantized_linear(const Tensor& input, const Tensor& weight, const Tensor& bias) {
  check_floating_point("linear", input.dtype());
  check(input.dim() > 0 && has_columns(weight, input.size(-1)), "linear", "a quantized weight with rows of ",
        weight.size(1), " blocks of 32 does not match an input of shape ", input.shape());
  check_bias(bias, input, weight);
  return by_rows(input, weight.size(0),
                 [&](const Tensor& rows) { return multiply_quantized({}, rows, weight, bias, weight.size(0)); });
}

}  // namespace

Tensor linear(const Tensor& input, const Tensor& weight, const Tensor& bias) {
  if (is_tracing_graph() && weight.dim() > 1)
    return trace_as("linear", {input, weight, bias}, {}, [&] { return linear(input, weight, bias); });
  if (is_quantized(weight)) return quantized_linear(input, weight, bias);
  if (weight.dim() == 1) return linear(input, weight.unsqueeze(0), bias).squeeze(-1);
  check(weight.dim() == 2, "linear", "expected a weight of [out, in] or [in], got shape ", weight.shape());
  check(input.dim() > 0 && input.size(-1) == weight.size(1), "linear", "a weight of shape ", weight.shape(), " takes ",
        weight.size(1), " features, but the input has shape ", input.shape());
  check_same_downcast_dtype("linear", input, weight);
  check_not_bool("linear", input.dtype());
  check_bias(bias, weight, weight);
  return by_rows(input, weight.size(0),
                 [&](const Tensor& rows) { return gemm({.transposes_b = true}, rows, weight, bias); });
}

Tensor Linear::operator()(const Tensor& x) const {
  const auto apply = [this](const Tensor& input) {
    check_quantized_width("linear", *this, weight, input);
    return linear(input, is_transposed_ && !is_quantized(weight) ? weight.transpose(0, 1) : weight, bias);
  };
  return hooked(apply, x);
}

Linear::Linear(int64_t in_features, int64_t out_features, const LinearOptions& options)
    : weight(add_linear_weight(
          "weight",
          default_init(options.transposed ? Shape{in_features, out_features} : Shape{out_features, in_features},
                       in_features),
          {options.transposed})),
      bias(add_parameter("bias", options.bias ? default_init({out_features}, in_features) : Tensor())),
      in_features_(in_features),
      out_features_(out_features),
      is_transposed_(options.transposed) {}

}  // namespace ebb::nn

#include <ebb/nn/detail/init.hpp>
#include <ebb/nn/linear.hpp>
#include <ebb/tensor/core/autocast.hpp>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/ops/operations.hpp>

namespace ebb::nn {

using namespace detail;

Tensor linear(const Tensor& input, const Tensor& weight, const Tensor& bias) {
  if (weight.dim() == 1) return linear(input, weight.unsqueeze(0), bias).squeeze(-1);
  check(weight.dim() == 2, "linear", "expected a weight of [out, in] or [in], got shape ", weight.shape());
  check(input.dim() > 0 && input.size(-1) == weight.size(1), "linear", "a weight of shape ", weight.shape(), " takes ",
        weight.size(1), " features, but the input has shape ", input.shape());
  check_same_downcast_dtype("linear", input, weight);
  check_not_bool("linear", input.dtype());
  if (bias.defined()) {
    check_same_downcast_dtype("linear", bias, weight);
    check(broadcasts_to(bias.shape(), {weight.size(0)}), "linear", "a bias of shape ", bias.shape(),
          " does not match a weight of shape ", weight.shape());
  }
  if (input.dim() == 2) return gemm({.transposes_b = true}, input, weight, bias);
  Shape shape = input.shape();
  shape[-1] = weight.size(0);
  const Tensor rows = input.dim() == 1 ? input.unsqueeze(0) : input.flatten(0, -2);
  return gemm({.transposes_b = true}, rows, weight, bias).reshape(shape);
}

Linear::Linear(int64_t in_features, int64_t out_features, const LinearOptions& options)
    : weight(add_parameter("weight", default_init({out_features, in_features}, in_features))),
      bias(add_parameter("bias", options.bias ? default_init({out_features}, in_features) : Tensor())) {}

}  // namespace ebb::nn

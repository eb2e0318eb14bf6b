#include <cmath>
#include <ebb/optim/clip.hpp>
#include <ebb/tensor/core/backend.hpp>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/core/tensor_impl.hpp>
#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/grad_mode.hpp>
#include <ebb/tensor/joining.hpp>
#include <ebb/tensor/math.hpp>
#include <ebb/tensor/ops/squares.hpp>
#include <ebb/tensor/statistics.hpp>

namespace ebb::optim {

using namespace detail;

namespace {

Tensors gradients_of(const Tensors& parameters) {
  Tensors gradients;
  for (const Tensor& parameter : parameters) {
    if (parameter.grad().defined() && parameter.numel() > 0) gradients.push_back(parameter.grad());
  }
  return gradients;
}

}  // namespace

Tensor clip_grad_norm_(const Tensors& parameters, double max_norm, const ClipGradNormOptions& options) {
  check(max_norm >= 0 && options.norm_type > 0, "clip_grad_norm_",
        "max_norm must not be negative, and norm_type must be positive");
  const NoGrad no_grad;
  const Tensors gradients = gradients_of(parameters);
  if (gradients.empty()) return zeros({});
  // As wide as can be, since a norm may be past the range of gradients that are all finite.
  const Device device = gradients[0].device();
  Tensors norms;
  DType dtype = DType::f32;
  for (const Tensor& gradient : gradients) {
    dtype = promote_types(dtype, gradient.dtype());
    const Tensor length = options.norm_type == 2
                              ? SumOfSquares(gradient).root_over(1)
                              : norm(gradient.to(widest_float(gradient.device())), options.norm_type);
    norms.push_back(moved_as(length, device, widest_float(device)));
  }
  const Tensor total = norm(stack(norms), options.norm_type);
  check(!options.error_if_nonfinite || std::isfinite(total.item<double>()), "clip_grad_norm_",
        "the gradients' norm is not finite");
  const Tensor scale = minimum(max_norm / (total + 1e-6), 1).to(dtype);
  for (const Tensor& gradient : gradients) gradient *= scale.to(gradient.device());
  return total.to(dtype);
}

void clip_grad_value_(const Tensors& parameters, double clip_value) {
  check(clip_value >= 0, "clip_grad_value_", "clip_value must not be negative, got ", clip_value);
  const NoGrad no_grad;
  for (const Tensor& gradient : gradients_of(parameters))
    gradient.copy_(minimum(maximum(gradient, -clip_value), clip_value));
}

}  // namespace ebb::optim

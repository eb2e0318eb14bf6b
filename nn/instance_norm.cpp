#include <ebb/nn/batch_norm.hpp>
#include <ebb/nn/detail/checks.hpp>
#include <ebb/nn/detail/window.hpp>
#include <ebb/nn/instance_norm.hpp>
#include <ebb/nn/normalization.hpp>
#include <ebb/tensor/elementwise.hpp>
#include <ebb/tensor/grad_mode.hpp>
#include <ebb/tensor/statistics.hpp>

namespace ebb::nn {

using namespace detail;

Tensor instance_norm(const Tensor& input, const Tensor& running_mean, const Tensor& running_var, const Tensor& weight,
                     const Tensor& bias, const InstanceNormFuncOptions& options) {
  constexpr std::string_view kName = "instance_norm";
  check_floating_point(kName, input.dtype());
  check(input.dim() >= 2 && input.size(1) > 0, kName, "expected [batch, channels, ...], got shape ", input.shape());
  for (const auto& [role, vector] :
       {std::pair("running_mean", running_mean), {"running_var", running_var}, {"weight", weight}, {"bias", bias}}) {
    check_norm_operand(kName, role, vector, {input.size(1)}, input);
  }
  check(running_mean.defined() == running_var.defined() && (options.use_input_stats || running_mean.defined()), kName,
        "needs both running_mean and running_var, or with use_input_stats neither");
  if (!options.use_input_stats) return batch_norm(input, running_mean, running_var, weight, bias, {.eps = options.eps});

  check(product(spatial_sizes(input.shape())) != 1, kName, "needs more than one value for each channel, got shape ",
        input.shape());
  if (running_mean.defined() && input.numel() > 0) {
    const NoGrad no_grad;
    const Tensor lines = input.flatten(2).to(widened(input.dtype()));
    running_mean += (mean(lines, {0, 2}) - running_mean) * options.momentum;
    running_var += (mean(var(lines, 2), 0) - running_var) * options.momentum;
  }
  return group_norm(input, input.size(1), weight, bias, {options.eps}).to(input.dtype());
}

InstanceNorm::InstanceNorm(int64_t rank, int64_t num_features, const InstanceNormOptions& options)
    : weight(add_parameter("weight", options.affine ? ones({num_features}) : Tensor())),
      bias(add_parameter("bias", options.affine ? zeros({num_features}) : Tensor())),
      running_mean(add_statistic("running_mean", options.track_running_stats ? zeros({num_features}) : Tensor())),
      running_var(add_statistic("running_var", options.track_running_stats ? ones({num_features}) : Tensor())),
      rank_(rank),
      options_(options) {
  // PyTorch's files have it, though it stays 0.
  if (options.track_running_stats) add_buffer("num_batches_tracked", zeros({}, {DType::i64}));
}

Tensor InstanceNorm::operator()(const Tensor& x) const {
  const auto run = [this](const Tensor& input) {
    const Tensor batch = as_batch("InstanceNorm", input, rank_);
    const Tensor result = instance_norm(batch, running_mean, running_var, weight, bias,
                                        {is_training() || !running_mean.defined(), options_.momentum, options_.eps});
    return input.dim() < batch.dim() ? result.squeeze(0) : result;
  };
  return hooked(run, x);
}

}  // namespace ebb::nn

#include <ebb/nn/batch_norm.hpp>
#include <ebb/nn/detail/checks.hpp>
#include <ebb/tensor/core/backend.hpp>
#include <ebb/tensor/core/dispatch.hpp>
#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/grad_mode.hpp>
#include <ebb/tensor/graph_trace.hpp>
#include <ebb/tensor/math.hpp>
#include <ebb/tensor/ops/fused.hpp>
#include <ebb/tensor/ops/map.hpp>

namespace ebb::nn {

using namespace detail;

namespace {

constexpr std::string_view kBatchNorm = "batch_norm";

struct Channels {
  Tensor running_mean, running_var, weight, bias;
};

void check_operands(const Tensor& input, const Channels& channels, bool training) {
  check_floating_point(kBatchNorm, input.dtype());
  check(input.dim() >= 2, kBatchNorm, "expected [batch, channels, ...], got shape ", input.shape());
  const auto& [running_mean, running_var, weight, bias] = channels;
  for (const auto& [role, vector] :
       {std::pair("running_mean", running_mean), {"running_var", running_var}, {"weight", weight}, {"bias", bias}}) {
    check_norm_operand(kBatchNorm, role, vector, {input.size(1)}, input);
  }
  check(running_mean.defined() == running_var.defined() && (training || running_mean.defined()), kBatchNorm,
        "needs both running_mean and running_var, or in training neither");
  check(!training || input.numel() != input.size(1), kBatchNorm,
        "training needs more than one value for each channel, got shape ", input.shape());
}

/// The channels are the last dimension of `x`.
Tensor with_running_statistics(const Tensor& x, const Channels& channels, double eps) {
  const auto& [running_mean, running_var, weight, bias] = channels;
  const DType wide = widened(x.dtype());
  const Tensor scale = running_var.defined() ? rsqrt(running_var.to(wide) + eps) : ones({}, {wide});
  const Tensor factor = weight.defined() ? scale * weight : scale;
  Tensor shift = running_mean.defined() ? -running_mean.to(wide) * factor : zeros({}, {wide});
  if (bias.defined()) shift = shift + bias;
  return map_as(x.dtype(), MapOp::addcmul, {shift, x, factor});
}

/// How the running statistics follow the batches.
struct Tracking {
  std::optional<double> momentum;  // none gives every batch the same weight
  Tensor batches{};                // counts them, if it is defined
};

void track(const Tensor& statistics, int64_t samples, const Channels& channels, const Tracking& tracking) {
  const NoGrad no_grad;
  const auto count = static_cast<double>(samples);
  const RunningStatistics update{tracking.momentum.value_or(0), count / (count - 1)};
  Tensors operands{statistics, channels.running_mean, channels.running_var};
  if (tracking.batches.defined()) operands.push_back(tracking.batches);
  if (tracking.momentum && is_supported(update, operands))
    return dispatch(update, operands, Tensors(operands.begin() + 1, operands.end()), Write::in_place);

  if (tracking.batches.defined()) tracking.batches += 1;
  const Operand momentum =
      tracking.momentum ? Operand(*tracking.momentum) : 1 / tracking.batches.to(widest_float(statistics.device()));
  channels.running_mean += (statistics[0] - channels.running_mean) * momentum;
  channels.running_var += (statistics[1] * update.correction - channels.running_var) * momentum;
}

Tensor with_batch_statistics(const Tensor& x, const Channels& channels, const Tracking& tracking, double eps) {
  const Tensor rows = x.flatten(0, -2);
  const auto [values, statistics] = normalize({kBatchNorm, 0, eps}, rows, channels.weight, channels.bias, x.dtype());
  if (channels.running_mean.defined()) track(statistics, rows.size(0), channels, tracking);
  impl(values).storage->history().is_reordered = x.dim() > 2;  // the channels are about to move back
  return values.reshape(x.shape());
}

Tensor standardize(const Tensor& input, const Channels& channels, bool training, const Tracking& tracking, double eps) {
  if (is_tracing_graph() && !training) {
    return trace_as(kBatchNorm, {input, channels.running_mean, channels.running_var, channels.weight, channels.bias},
                    {{"eps", eps}}, [&] { return standardize(input, channels, training, tracking, eps); });
  }
  if (input.numel() == 0 && tracking.batches.defined()) tracking.batches += 1;
  Dims there = row_major_order(input.dim());
  Dims back = there;
  there.erase(1);
  there.push_back(1);
  back.erase(input.dim() - 1);
  back.insert(1, input.dim() - 1);
  const Tensor x = input.permute(there);
  return (training && x.numel() > 0 ? with_batch_statistics(x, channels, tracking, eps)
                                    : with_running_statistics(x, channels, eps))
      .permute(back);
}

}  // namespace

Tensor batch_norm(const Tensor& input, const Tensor& running_mean, const Tensor& running_var, const Tensor& weight,
                  const Tensor& bias, const BatchNormFuncOptions& options) {
  const Channels channels{running_mean, running_var, weight, bias};
  check_operands(input, channels, options.training);
  return standardize(input, channels, options.training, {options.momentum}, options.eps);
}

BatchNorm::BatchNorm(int64_t rank, int64_t num_features, const BatchNormOptions& options)
    : weight(add_parameter("weight", options.affine ? ones({num_features}) : Tensor())),
      bias(add_parameter("bias", options.affine ? zeros({num_features}) : Tensor())),
      running_mean(add_statistic("running_mean", options.track_running_stats ? zeros({num_features}) : Tensor())),
      running_var(add_statistic("running_var", options.track_running_stats ? ones({num_features}) : Tensor())),
      num_batches_tracked(
          add_buffer("num_batches_tracked", options.track_running_stats ? zeros({}, {DType::i64}) : Tensor())),
      rank_(rank),
      options_(options) {}

Tensor BatchNorm::operator()(const Tensor& x) const { return hooked(std::bind_front(&BatchNorm::normalized, this), x); }

Tensor BatchNorm::normalized(const Tensor& x) const {
  if (x.dim() != 2 + rank_ && (rank_ != 1 || x.dim() != 2))
    fail(join({"BatchNorm", rank_, "d"}), "expected ", rank_ == 1 ? "2 or " : "", 2 + rank_, " dimensions, got shape ",
         x.shape());
  const Channels channels{running_mean, running_var, weight, bias};
  const bool uses_batch = is_training() || !options_.track_running_stats;
  check_operands(x, channels, uses_batch);
  const Tracking tracking{options_.momentum, is_training() ? num_batches_tracked : Tensor()};
  return standardize(x, channels, uses_batch, tracking, options_.eps);
}

}  // namespace ebb::nn

#include <ebb/nn/detail/reduce_losses.hpp>
#include <ebb/nn/loss.hpp>
#include <ebb/tensor/core/autocast.hpp>
#include <ebb/tensor/core/layout.hpp>
#include <ebb/tensor/math.hpp>
#include <ebb/tensor/ops/squares.hpp>

namespace ebb::nn {

using namespace detail;

namespace {

void check_pair(std::string_view op, const Tensor& input, const Tensor& target) {
  check(input.shape() == target.shape(), op, "the input has shape ", input.shape(), " but the target has ",
        target.shape());
  check_floating_point(op, promote_types(input.dtype(), target.dtype()));
}

/// A half's terms can overflow where their mean does not, so losses are computed in this dtype and rounded once.
Tensor wide(const Tensor& operand) { return operand.to(widened(operand.dtype())); }

Tensor difference(std::string_view op, const Tensor& input, const Tensor& target) {
  check_pair(op, input, target);
  const auto as_number = [](const Tensor& x) { return x.dtype() == DType::boolean ? x.to(DType::u8) : wide(x); };
  return as_number(input) - as_number(target);
}

}  // namespace

Tensor mse_loss(const Tensor& input, const Tensor& target, const LossOptions& options) {
  const Tensor error = difference("mse_loss", input, target);
  const Tensor loss = options.reduction == Reduction::mean
                          ? mean_square(error)
                          : reduce_losses("mse_loss", error * error, options.reduction);
  return loss.to(loss_dtype(input, target));
}

Tensor l1_loss(const Tensor& input, const Tensor& target, const LossOptions& options) {
  return reduce_losses("l1_loss", abs(difference("l1_loss", input, target)), options.reduction)
      .to(loss_dtype(input, target));
}

Tensor huber_loss(const Tensor& input, const Tensor& target, const HuberLossOptions& options) {
  check(options.delta > 0, "huber_loss", "delta must be positive, got ", options.delta);
  const Tensor error = difference("huber_loss", input, target);
  const Tensor distance = abs(error);
  const Tensor is_small = distance < options.delta;
  const Tensor small = where(is_small, error, 0);  // keeps an infinite error out of the gradient
  const Tensor losses = where(is_small, 0.5 * small * small, options.delta * (distance - 0.5 * options.delta));
  const Tensor result = reduce_losses("huber_loss", losses, options.reduction);
  return result.to(loss_dtype(input, is_floating_point(input.dtype()) ? input : target));
}

Tensor binary_cross_entropy_with_logits(const Tensor& input, const Tensor& target,
                                        const BinaryCrossEntropyWithLogitsOptions& options) {
  constexpr std::string_view kName = "binary_cross_entropy_with_logits";
  check_floating_point(kName, input.dtype());
  check_pair(kName, input, target);
  for (const Tensor& weight : {options.weight, options.pos_weight}) {
    if (weight.defined())
      check(broadcasts_to(weight.shape(), input.shape()), kName, "a weight of shape ", weight.shape(),
            " does not fit logits of shape ", input.shape());
  }
  const DType dtype = loss_dtype(input, target);
  const Tensor x = input.to(widened(dtype));
  const Tensor y = target.to(x.dtype());
  // With where() and not abs(), so that every derivative is right at 0.
  const Tensor is_negative = x < 0;
  const Tensor size = where(is_negative, -x, x);
  const Tensor positive_share = options.pos_weight.defined() ? y * options.pos_weight.to(x.dtype()) : y;
  const Tensor losses =
      (1 - y + positive_share) * log1p(exp(-size)) + share_of_cost(where(is_negative, positive_share, 1 - y), size);
  const Tensor weighted = options.weight.defined() ? share_of_cost(options.weight.to(x.dtype()), losses) : losses;
  return reduce_losses(kName, weighted, options.reduction).to(dtype);
}

Tensor kl_div(const Tensor& input, const Tensor& target, const KlDivOptions& options) {
  check_pair("kl_div", input, target);
  const Tensor y = wide(target);
  const Tensor share = options.log_target ? exp(y) : y;
  const Tensor log_share = options.log_target ? where(isinf(y) & (share == 0), 0, y) : log(where(y == 0, 1, y));
  const Tensor losses = share_of_cost(share, log_share - wide(input));
  const Tensor loss = options.reduction == Reduction::batchmean ? sum(losses) / (input.dim() > 0 ? input.size(0) : 1)
                                                                : reduce_losses("kl_div", losses, options.reduction);
  return loss.to(loss_dtype(input, target));
}

}  // namespace ebb::nn

#include <ebb/nn/activation.hpp>
#include <ebb/nn/detail/reduce_losses.hpp>
#include <ebb/nn/loss.hpp>
#include <ebb/tensor/detail/autocast.hpp>
#include <ebb/tensor/detail/layout.hpp>

namespace ebb::nn {

using namespace detail;

namespace {

void check_pair(std::string_view op, const Tensor& input, const Tensor& target) {
  check(input.shape() == target.shape(), op, "the input has shape ", input.shape(), " but the target has ",
        target.shape());
  check_floating_point(op, promote_types(input.dtype(), target.dtype()));
}

Tensor difference(std::string_view op, const Tensor& input, const Tensor& target) {
  check_pair(op, input, target);
  return raised(input) - raised(target);
}

}  // namespace

Tensor mse_loss(const Tensor& input, const Tensor& target, const LossOptions& options) {
  return reduce_losses("mse_loss", pow(difference("mse_loss", input, target), 2), options.reduction);
}

Tensor l1_loss(const Tensor& input, const Tensor& target, const LossOptions& options) {
  return reduce_losses("l1_loss", abs(difference("l1_loss", input, target)), options.reduction);
}

Tensor huber_loss(const Tensor& input, const Tensor& target, const HuberLossOptions& options) {
  check(options.delta > 0, "huber_loss", "delta must be positive, got ", options.delta);
  const Tensor error = difference("huber_loss", input, target);
  const Tensor distance = abs(error);
  const Tensor is_small = distance < options.delta;
  const Tensor small = where(is_small, error, 0);  // keeps an infinite error out of the gradient
  const Tensor losses = where(is_small, 0.5 * small * small, options.delta * (distance - 0.5 * options.delta));
  const Tensor result = reduce_losses("huber_loss", losses, options.reduction);
  return is_floating_point(input.dtype()) ? result.to(raised(input).dtype()) : result;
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
  const Tensor x = raised(input).to(promote_types(raised(input).dtype(), target.dtype()));
  const Tensor y = target.to(x.dtype());
  const Tensor log_positive = logsigmoid(x);
  const Tensor positive_share = options.pos_weight.defined() ? y * options.pos_weight.to(x.dtype()) : y;
  const Tensor losses = (1 - y) * (x - log_positive) - positive_share * log_positive;
  return reduce_losses(kName, options.weight.defined() ? losses * options.weight.to(x.dtype()) : losses,
                       options.reduction);
}

Tensor kl_div(const Tensor& input, const Tensor& target, const KlDivOptions& options) {
  check_pair("kl_div", input, target);
  const Tensor y = raised(target);
  const Tensor losses = options.log_target ? exp(y) * (y - input) : y * (log(where(y == 0, 1, y)) - input);
  if (options.reduction != Reduction::batchmean) return reduce_losses("kl_div", losses, options.reduction);
  return sum(losses) / (input.dim() > 0 ? input.size(0) : 1);
}

}  // namespace ebb::nn

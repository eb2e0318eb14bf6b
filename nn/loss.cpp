#include <ebb/nn/detail/reduce_losses.hpp>
#include <ebb/nn/distances.hpp>
#include <ebb/nn/loss.hpp>
#include <ebb/tensor/core/autocast.hpp>
#include <ebb/tensor/core/dispatch.hpp>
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
  const auto as_number = [](const Tensor& x) { return x.dtype() == DType::boolean ? x.to(DType::u8) : x; };
  return map_as(widened(promote_types(input.dtype(), target.dtype())), MapOp::sub,
                {as_number(input), as_number(target)});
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
  return reduce_losses("l1_loss", map_onto(MapOp::abs, difference("l1_loss", input, target)), options.reduction)
      .to(loss_dtype(input, target));
}

Tensor huber_loss(const Tensor& input, const Tensor& target, const HuberLossOptions& options) {
  check(options.delta > 0, "huber_loss", "delta must be positive, got ", options.delta);
  const Tensor losses = map_onto(MapOp::huber, difference("huber_loss", input, target), {options.delta});
  const Tensor result = reduce_losses("huber_loss", losses, options.reduction);
  return result.to(loss_dtype(input, is_floating_point(input.dtype()) ? input : target));
}

Tensor smooth_l1_loss(const Tensor& input, const Tensor& target, const SmoothL1LossOptions& options) {
  constexpr std::string_view kName = "smooth_l1_loss";
  check(options.beta >= 0, kName, "beta must not be negative, got ", options.beta);
  const Tensor error = difference(kName, input, target);
  const Tensor losses = options.beta == 0
                            ? abs(error)
                            : map_onto(MapOp::div, map_onto(MapOp::huber, error, {options.beta}), {options.beta});
  return reduce_losses(kName, losses, options.reduction).to(loss_dtype(input, target));
}

Tensor binary_cross_entropy(const Tensor& input, const Tensor& target, const BinaryCrossEntropyOptions& options) {
  constexpr std::string_view kName = "binary_cross_entropy";
  check_floating_point(kName, input.dtype());
  check_pair(kName, input, target);
  const Tensor& weight = options.weight;
  if (weight.defined()) {
    check(broadcasts_to(weight.shape(), input.shape()), kName, "a weight of shape ", weight.shape(),
          " does not fit probabilities of shape ", input.shape());
  }
  const DType dtype = loss_dtype(input, target);
  const Tensor x = input.to(widened(dtype));
  const Tensor y = target.to(x.dtype());
  require(all((x >= 0) & (y >= 0) & (x <= 1) & (y <= 1)), kName,
          "the input and the target must be from 0 to 1; for logits, call binary_cross_entropy_with_logits()");
  const Tensor losses = map(MapOp::binary_cross_entropy, {x, y});
  return reduce_losses(kName, weight.defined() ? losses * weight.to(x.dtype()) : losses, options.reduction).to(dtype);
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
  const Tensor positive_share = options.pos_weight.defined() ? y * options.pos_weight.to(x.dtype()) : y;
  const Tensor losses = map(MapOp::logistic_loss, {x, positive_share, 1 - y});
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

Tensor cosine_embedding_loss(const Tensor& input1, const Tensor& input2, const Tensor& target,
                             const CosineEmbeddingLossOptions& options) {
  constexpr std::string_view kName = "cosine_embedding_loss";
  check(target.dim() <= 1 && input1.dim() == target.dim() + 1 && input2.dim() == input1.dim(), kName,
        "expected [n, features] twice and [n], or the same without n, got ", input1.shape(), ", ", input2.shape(),
        " and ", target.shape());
  const DType dtype = loss_dtype(input1, input2);
  check_floating_point(kName, dtype);
  const Tensor a = input1.to(widened(dtype));
  const Tensor b = input2.to(widened(dtype));
  const auto length = [](const Tensor& x) { return sqrt(sum(x * x, -1) + 1e-12); };
  const Tensor cosines = sum(a * b, -1) / (length(a) * length(b));
  const Tensor losses = where(target == 1, 1 - cosines, where(target == -1, relu(cosines - options.margin), 0));
  return reduce_losses(kName, losses, options.reduction).to(dtype);
}

Tensor triplet_margin_loss(const Tensor& anchor, const Tensor& positive, const Tensor& negative,
                           const TripletMarginLossOptions& options) {
  constexpr std::string_view kName = "triplet_margin_loss";
  check(anchor.dim() == positive.dim() && anchor.dim() == negative.dim(), kName,
        "the three must have the same number of dimensions, got ", anchor.shape(), ", ", positive.shape(), " and ",
        negative.shape());
  check(options.margin > 0, kName, "the margin must be positive, got ", options.margin);
  const DType dtype = promote_types(loss_dtype(anchor, positive), loss_dtype(anchor, negative));
  check_floating_point(kName, dtype);
  const std::array rows{anchor.to(widened(dtype)), positive.to(widened(dtype)), negative.to(widened(dtype))};
  const auto between = [&](size_t a, size_t b) {
    return pairwise_distance(rows.at(a), rows.at(b), {options.p, options.eps});
  };
  const Tensor apart = options.swap ? minimum(between(0, 2), between(1, 2)) : between(0, 2);
  return reduce_losses(kName, relu(options.margin + between(0, 1) - apart), options.reduction).to(dtype);
}

}  // namespace ebb::nn

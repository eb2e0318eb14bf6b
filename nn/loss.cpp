#include <ebb/nn/loss.hpp>
#include <ebb/tensor/detail/autocast.hpp>
#include <ebb/tensor/detail/dispatch.hpp>
#include <ebb/tensor/detail/element.hpp>
#include <ebb/tensor/elementwise.hpp>
#include <ebb/tensor/reduction.hpp>

namespace ebb::nn {

using namespace detail;

namespace {

/// [n, classes, ...] as a contiguous [samples, classes].
Tensor rows_of_logits(const Tensor& input) {
  if (input.dim() == 1) return input.unsqueeze(0).contiguous();
  if (input.dim() == 2) return input.contiguous();
  return input.flatten(2).transpose(1, 2).flatten(0, 1).contiguous();
}

}  // namespace

Tensor cross_entropy(const Tensor& input, const Tensor& target, const CrossEntropyOptions& options) {
  constexpr std::string_view kName = CrossEntropy::name;
  check_floating_point(kName, input.dtype());
  check(input.dim() > 0, kName, "the logits need a dimension of classes, got shape []");
  Shape samples = input.shape();
  samples.erase(input.dim() == 1 ? 0 : 1);
  check(!is_floating_point(target.dtype()) && target.dtype() != DType::boolean, kName,
        "the labels must be integers, got ", target.dtype());
  check(target.shape() == samples, kName, "logits of shape ", input.shape(), " need labels of shape ", samples,
        ", got ", target.shape());

  const Tensor logits = rows_of_logits(raised(input));
  const Tensor labels = target.to(DType::i64).flatten().contiguous();
  const Tensor losses = allocate(labels.shape(), logits.dtype(), logits.device());
  const Tensor slopes = is_recorded({logits}) ? allocate(logits.shape(), logits.dtype(), logits.device()) : Tensor();
  dispatch(CrossEntropy{options.ignore_index}, {logits, labels}, {losses, slopes});

  if (options.reduction == Reduction::none) return losses.reshape(samples);
  if (options.reduction == Reduction::sum) return sum(losses);
  // In f16, the total and the count can overflow where the mean does not. where() keeps a count of 0 out of the
  // gradient.
  const Tensor counted = labels != options.ignore_index;
  const Tensor total = sum(where(counted, is_half(losses.dtype()) ? losses.to(DType::f32) : losses, 0));
  return (total / sum(counted)).to(losses.dtype());
}

Tensor mse_loss(const Tensor& input, const Tensor& target, const MseLossOptions& options) {
  check(input.shape() == target.shape(), "mse_loss", "the input has shape ", input.shape(), " but the target has ",
        target.shape());
  check_floating_point("mse_loss", promote_types(input.dtype(), target.dtype()));
  Tensor losses = pow(raised(input) - raised(target), 2);
  if (options.reduction == Reduction::none) return losses;
  return options.reduction == Reduction::sum ? sum(losses) : mean(losses);
}

}  // namespace ebb::nn

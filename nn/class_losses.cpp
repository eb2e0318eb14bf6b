// The losses of loss.hpp over classes.

#include <ebb/nn/detail/checks.hpp>
#include <ebb/nn/detail/reduce_losses.hpp>
#include <ebb/tensor/core/autocast.hpp>
#include <ebb/tensor/core/dispatch.hpp>
#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/elementwise.hpp>
#include <ebb/tensor/ops/operations.hpp>
#include <ebb/tensor/softmax.hpp>

namespace ebb::nn {

using namespace detail;

namespace {

/// [n, classes, ...] as a contiguous [samples, classes].
Tensor rows_of(const Tensor& input) {
  if (input.dim() == 1) return input.unsqueeze(0).contiguous();
  if (input.dim() == 2) return input.contiguous();
  return input.flatten(2).transpose(1, 2).flatten(0, 1).contiguous();
}

/// What the losses need to know of an input's samples.
struct Samples {
  Samples(std::string_view name, const Tensor& input, const Tensor& class_weight) : op(name), shape(input.shape()) {
    check_floating_point(op, input.dtype());
    check(input.dim() > 0, op, "the logits need a dimension of classes, got shape []");
    shape.erase(input.dim() == 1 ? 0 : 1);
    check_shape_of(op, "weight", class_weight, {input.size(input.dim() == 1 ? 0 : 1)});
    if (class_weight.defined()) weight = class_weight.to(input.dtype());
  }

  Tensor labels_of(const Tensor& input, const Tensor& target) const {
    check(!is_floating_point(target.dtype()) && target.dtype() != DType::boolean, op,
          "the labels must be integers, got ", target.dtype());
    check(target.shape() == shape || (shape.empty() && target.shape() == Shape{1}), op, "logits of shape ",
          input.shape(), " need labels of shape ", shape, ", got ", target.shape());
    return target.to(DType::i64).flatten().contiguous();
  }

  Tensor weighted(const Tensor& per_class) const {
    return weight.defined() ? share_of_cost(weight, per_class) : per_class;
  }

  /// What each sample counts for: whether it is counted, or its class's weight.
  Tensor shares_of(const Tensor& labels, const Tensor& is_counted) const {
    return weight.defined() ? where(is_counted, select_slices(op, weight, 0, where(is_counted, labels, 0)), 0)
                            : is_counted;
  }

  Tensor reduce(const Tensor& losses, const Tensor& is_counted, const Tensor& shares, Reduction reduction) const {
    // In f16, the total and the count can overflow where the mean does not. where() keeps a count of 0 out of the
    // gradient.
    const auto wide = [](const Tensor& values) { return is_half(values.dtype()) ? values.to(DType::f32) : values; };
    const Tensor kept = where(is_counted, reduction == Reduction::mean ? wide(losses) : losses, 0);
    if (reduction != Reduction::mean) return reduce_losses(op, kept.reshape(shape), reduction);
    return (sum(kept) / sum(wide(shares))).to(losses.dtype());
  }

  std::string_view op;
  Shape shape;
  Tensor weight;
};

Tensor fused_losses(const Tensor& logits, const Tensor& labels, int64_t ignore_index) {
  Tensor losses = allocate(labels.shape(), logits.dtype(), logits.device());
  const Tensor slopes = is_recorded({logits}) ? allocate(logits.shape(), logits.dtype(), logits.device()) : Tensor();
  dispatch(CrossEntropy{ignore_index}, {logits, labels}, {losses, slopes});
  return losses;
}

bool is_plain_mean(const Tensor& input, const Tensor& target, const CrossEntropyOptions& options) {
  return options.reduction == Reduction::mean && options.label_smoothing == 0 && !options.weight.defined() &&
         !is_floating_point(target.dtype()) && input.numel() > 0 &&
         is_supported(MeanCrossEntropy{options.ignore_index}, {input, target});
}

/// The kernel computes in f32, so autocast needs no wider copy of the logits.
Tensor mean_loss(const Tensor& input, const Tensor& target, int64_t ignore_index) {
  const Samples samples(CrossEntropy::name, input, {});
  const Tensor labels = samples.labels_of(input, target);
  Tensor loss = allocate({}, loss_dtype(input, input), input.device());
  const Tensor statistics = allocate({labels.numel() + 1, 2}, widened(input.dtype()), input.device());
  dispatch(MeanCrossEntropy{ignore_index}, {rows_of(input), labels}, {loss, statistics});
  return loss;
}

}  // namespace

Tensor nll_loss(const Tensor& input, const Tensor& target, const NllLossOptions& options) {
  const Tensor given = upcast(input);
  const Samples samples("nll_loss", given, options.weight);
  const Tensor labels = samples.labels_of(input, target);
  const Tensor is_counted = labels != options.ignore_index;
  const Tensor shares = samples.shares_of(labels, is_counted);
  const Tensor logs = given.dim() == 1 ? given.unsqueeze(0) : given;
  Shape one_class = logs.shape();
  one_class[1] = 1;
  const Tensor picked = gather_as({samples.op, 1}, logs, where(is_counted, labels, 0).reshape(one_class)).flatten();
  const Tensor losses = -where(is_counted, picked, 0);
  return samples.reduce(samples.weight.defined() ? share_of_cost(shares, losses) : losses, is_counted, shares,
                        options.reduction);
}

Tensor cross_entropy(const Tensor& input, const Tensor& target, const CrossEntropyOptions& options) {
  if (is_plain_mean(input, target, options)) return mean_loss(input, target, options.ignore_index);
  const Tensor logits = upcast(input);
  const Samples samples(CrossEntropy::name, logits, options.weight);
  const Tensor rows = rows_of(logits);
  const double smoothing = options.label_smoothing;
  check(smoothing >= 0 && smoothing <= 1, samples.op, "label_smoothing must be in [0, 1], got ", smoothing);

  if (is_floating_point(target.dtype()) && target.shape() == input.shape()) {
    check(options.ignore_index < 0, samples.op, "ignore_index needs labels, not probabilities");
    const DType dtype = loss_dtype(input, target);
    const Tensor wanted =
        rows_of(target.to(widened(dtype))) * (1 - smoothing) + smoothing / static_cast<double>(rows.size(1));
    const Tensor terms = samples.weighted(share_of_cost(wanted, log_softmax(rows.to(widened(dtype)), 1)));
    if (input.numel() == 0 && options.reduction == Reduction::mean) return mean(terms).to(dtype);  // NaN
    return reduce_losses(samples.op, -sum(terms, 1).reshape(samples.shape), options.reduction).to(dtype);
  }

  const Tensor labels = samples.labels_of(input, target);
  Tensor losses = fused_losses(rows, labels, options.ignore_index);
  const Tensor is_counted = labels != options.ignore_index;
  const Tensor shares = samples.shares_of(labels, is_counted);
  if (samples.weight.defined()) losses = share_of_cost(shares, losses);
  if (smoothing > 0) {
    // A mean, since the sum over many classes is past the range of f16.
    const Tensor of_all_classes = -smoothing * mean(samples.weighted(log_softmax(rows, 1)), 1);
    losses = smoothing < 1 ? (1 - smoothing) * losses + of_all_classes : of_all_classes;
  }
  return samples.reduce(losses, is_counted, shares, options.reduction);
}

}  // namespace ebb::nn

// The gradients are computed along with the loss, a few rows at a time, so the logits are neither kept nor computed
// twice.

#include <ebb/autograd/checkpoint.hpp>
#include <ebb/autograd/function.hpp>
#include <ebb/autograd/grad.hpp>
#include <ebb/autograd/variable.hpp>
#include <ebb/nn/detail/reduce_losses.hpp>
#include <ebb/nn/linear.hpp>
#include <ebb/nn/loss.hpp>
#include <ebb/tensor/autocast.hpp>
#include <ebb/tensor/core/dispatch.hpp>
#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/grad_mode.hpp>
#include <ebb/tensor/graph_trace.hpp>
#include <ebb/tensor/joining.hpp>
#include <ebb/tensor/logic.hpp>

namespace ebb::nn {

using namespace detail;

namespace {

constexpr std::string_view kLinearLoss = "linear_cross_entropy";

/// The input, the weight and the bias.
using LinearOperands = std::array<Tensor, 3>;

/// Calls `visit(rows of the input, their labels)`. Each part reads the whole weight, so it needs enough rows.
template <class Visit>
void for_each_part(const Tensor& input, const Tensor& labels, int64_t classes, const Visit& visit) {
  constexpr int64_t kFewestRows = 128;
  const int64_t most_logits = int64_t{1} << (input.device() == Device::cpu ? 22 : 26);
  const int64_t parts = ceil_div(input.size(0), std::max(kFewestRows, most_logits / std::max<int64_t>(classes, 1)));
  for (int64_t part = 0; part < std::max<int64_t>(parts, 1); ++part) {
    const int64_t rows = parts > 0 ? ceil_div(input.size(0), parts) : 0;
    visit(input.slice(0, part * rows, (part + 1) * rows), labels.slice(0, part * rows, (part + 1) * rows));
  }
}

Tensor joined(const Tensors& parts) { return parts.size() == 1 ? parts[0] : cat(parts); }

/// Each row's loss, in ordinary operations.
Tensor composed_losses(const LinearOperands& operands, const Tensor& labels, int64_t ignore_index) {
  const auto part_losses = [ignore_index](const Tensor& rows, const Tensor& weight, const Tensor& bias,
                                          const Tensor& own) {
    const Tensor logits = linear(rows, weight, bias);
    return cross_entropy(logits.to(widened(logits.dtype())), own, {{}, ignore_index, Reduction::none});
  };
  Tensors parts;
  for_each_part(operands[0], labels, operands[1].size(0), [&](const Tensor& rows, const Tensor& own) {
    parts.push_back(ebb::checkpoint(part_losses, rows, operands[1], operands[2], own));
  });
  return joined(parts);
}

/// The sum of the losses, in f32 at least.
class SummedLinearLoss : public Function {
 public:
  SummedLinearLoss(int64_t ignore_index, bool needs_gradients)
      : ignore_index_(ignore_index), needs_gradients_(needs_gradients) {}

  Tensors forward(const Tensors& inputs) override {
    Tensors losses;
    std::array<Tensors, 3> gradients;
    for_each_part(inputs[0], inputs[3], inputs[1].size(0), [&](const Tensor& rows, const Tensor& labels) {
      losses.push_back(add_part(inputs, rows, labels, gradients));
    });
    Tensors saved = inputs;
    for (const Tensors& parts : gradients) saved.push_back(parts.empty() ? Tensor() : joined(parts));
    save_for_backward(saved);
    return {sum(cat(losses))};
  }

  Tensors backward(const Tensors& grad_outputs) override {
    Tensors saved = saved_tensors();
    // Views, since one operand may have been computed from another.
    for (size_t i = 0; i < 3; ++i) saved[i] = needs_input_grad(i) ? saved[i].unsqueeze(0).squeeze(0) : saved[i];
    Tensors gradients(4);
    // The saved gradients have no history, which a second derivative needs.
    const Tensor again =
        is_grad_enabled() ? sum(composed_losses({saved[0], saved[1], saved[2]}, saved[3], ignore_index_)) : Tensor();
    for (size_t i = 0; i < 3; ++i) {
      if (!needs_input_grad(i)) continue;
      const Tensor own = again.defined() ? grad(again, {saved[i]}, {.create_graph = true})[0] : saved[4 + i];
      gradients[i] = own.to(widened(own.dtype())) * grad_outputs[0];
    }
    return gradients;
  }

  std::string name() const override { return std::string(kLinearLoss); }

 private:
  /// Lists the gradient of the input part by part, and adds up the other two.
  Tensor add_part(const Tensors& inputs, const Tensor& rows, const Tensor& labels,
                  std::array<Tensors, 3>& gradients) const {
    const GradMode recording(needs_gradients_);
    LinearOperands operands{rows, inputs[1], inputs[2]};
    Tensors variables;
    std::vector<size_t> wanted;
    for (size_t i = 0; i < operands.size(); ++i) {
      if (!needs_gradients_ || !inputs[i].defined() || !inputs[i].requires_grad()) continue;
      variables.push_back(operands[i] = variable(operands[i].detach()));
      wanted.push_back(i);
    }
    const Tensor logits = linear(operands[0], operands[1], operands[2]);
    Tensor losses = allocate(labels.shape(), widened(logits.dtype()), logits.device());
    const Tensor slopes = needs_gradients_ ? allocate(logits.shape(), logits.dtype(), logits.device()) : Tensor();
    dispatch(CrossEntropy{ignore_index_}, {logits.detach().contiguous(), labels}, {losses, slopes});
    if (!needs_gradients_) return losses;
    const Tensors own = grad(logits, variables, {.grad_outputs = {slopes}});
    for (size_t i = 0; i < own.size(); ++i) {
      Tensors& parts = gradients[wanted[i]];
      if (wanted[i] == 0 || parts.empty()) {
        parts.push_back(wanted[i] == 0 ? own[i] : own[i].to(widened(own[i].dtype())));
      } else {
        parts[0] += own[i];
      }
    }
    return losses;
  }

  int64_t ignore_index_;
  bool needs_gradients_;
};

}  // namespace

Tensor linear_cross_entropy(const Tensor& input, const Tensor& linear_weight, const Tensor& target,
                            const LinearCrossEntropyOptions& options) {
  check_floating_point(kLinearLoss, input.dtype());
  check(input.dim() == 2 && linear_weight.dim() >= 2 && target.shape() == Shape{input.size(0)}, kLinearLoss,
        "expected [n, features], [classes, features] and [n], got ", input.shape(), ", ", linear_weight.shape(),
        " and ", target.shape());
  check(is_integral(target.dtype()) && target.dtype() != DType::boolean, kLinearLoss,
        "the labels must be integers, got ", target.dtype());
  const Tensor labels = target.to(DType::i64).contiguous();
  const Tensor& bias = options.linear_bias;
  const bool is_plain = options.reduction == Reduction::mean || options.reduction == Reduction::sum;
  const Tensor losses =
      is_plain && !is_tracing_graph()
          ? Function::apply<SummedLinearLoss>({input, linear_weight, bias, labels}, options.ignore_index,
                                              is_recorded({input, linear_weight, bias}))[0]
          : composed_losses({input, linear_weight, bias}, labels, options.ignore_index);
  if (options.reduction != Reduction::mean) return reduce_losses(kLinearLoss, losses, options.reduction);
  // With nothing to count, the mean is NaN and its gradient 0, as for cross_entropy().
  const Tensor count = sum(labels != options.ignore_index);
  return where(count > 0, sum(losses), 0) / count;
}

}  // namespace ebb::nn

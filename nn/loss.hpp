#pragma once

#include <ebb/tensor/tensor.hpp>

namespace ebb::nn {

/// How the losses of the elements or samples are combined. batchmean, which only kl_div takes, divides the sum by the
/// size of the first dimension.
enum class Reduction : uint8_t { none, mean, sum, batchmean };

/// For nll_loss().
struct NllLossOptions {
  /// For each class. The mean then divides by the sum of the samples' weights.
  Tensor weight{};
  /// Samples with this label have no loss and no gradient, and do not count towards the mean.
  int64_t ignore_index = -100;
  Reduction reduction = Reduction::mean;
};

/// -input[target]. The log-probabilities are [classes], [n, classes] or [n, classes, ...]; the target has their shape
/// without the classes, and holds integer labels.
[[nodiscard]] Tensor nll_loss(const Tensor& input, const Tensor& target, const NllLossOptions& options = {});

/// For cross_entropy().
struct CrossEntropyOptions {
  Tensor weight{};
  int64_t ignore_index = -100;
  Reduction reduction = Reduction::mean;
  /// The share of the target that is spread over all classes.
  double label_smoothing = 0;
};

/// nll_loss of log_softmax(input). The target may also be probabilities, in the shape of the logits.
[[nodiscard]] Tensor cross_entropy(const Tensor& input, const Tensor& target, const CrossEntropyOptions& options = {});

// In the others the two shapes must be equal: broadcasting there is nearly always a mistake.

/// For mse_loss() and l1_loss().
struct LossOptions {
  Reduction reduction = Reduction::mean;
};

/// (input - target)².
[[nodiscard]] Tensor mse_loss(const Tensor& input, const Tensor& target, const LossOptions& options = {});
/// |input - target|.
[[nodiscard]] Tensor l1_loss(const Tensor& input, const Tensor& target, const LossOptions& options = {});

/// For huber_loss().
struct HuberLossOptions {
  Reduction reduction = Reduction::mean;
  double delta = 1;
};

/// Half the squared difference up to delta, and a straight line from there.
[[nodiscard]] Tensor huber_loss(const Tensor& input, const Tensor& target, const HuberLossOptions& options = {});

/// For binary_cross_entropy_with_logits().
struct BinaryCrossEntropyWithLogitsOptions {
  /// Both broadcast. The first scales each loss, and the second its term for a target of 1.
  Tensor weight{};
  Reduction reduction = Reduction::mean;
  Tensor pos_weight{};
};

/// The cross-entropy of sigmoid(input) with targets in [0, 1], for logits of any size.
[[nodiscard]] Tensor binary_cross_entropy_with_logits(const Tensor& input, const Tensor& target,
                                                      const BinaryCrossEntropyWithLogitsOptions& options = {});

/// For kl_div().
struct KlDivOptions {
  /// The divergence itself is batchmean.
  Reduction reduction = Reduction::mean;
  bool log_target = false;
};

/// target (log(target) - input), where `input` holds log-probabilities.
[[nodiscard]] Tensor kl_div(const Tensor& input, const Tensor& target, const KlDivOptions& options = {});

}  // namespace ebb::nn

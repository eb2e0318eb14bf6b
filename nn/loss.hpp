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

/// For linear_cross_entropy().
struct LinearCrossEntropyOptions {
  Tensor linear_bias{};
  int64_t ignore_index = -100;
  Reduction reduction = Reduction::mean;
};

/// cross_entropy(linear(input, linear_weight), target) for an input [n, features] and integer labels [n], in f32 at
/// least. Only a few rows' logits exist at a time, so it suits a large vocabulary. The weight may be quantized.
[[nodiscard]] Tensor linear_cross_entropy(const Tensor& input, const Tensor& linear_weight, const Tensor& target,
                                          const LinearCrossEntropyOptions& options = {});

// In the losses of an input and a target, the two shapes must be equal: broadcasting there is nearly always a mistake.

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

/// For smooth_l1_loss().
struct SmoothL1LossOptions {
  Reduction reduction = Reduction::mean;
  double beta = 1;
};

/// huber_loss() with a delta of beta, divided by beta. At 0 it is l1_loss().
[[nodiscard]] Tensor smooth_l1_loss(const Tensor& input, const Tensor& target, const SmoothL1LossOptions& options = {});

/// For binary_cross_entropy().
struct BinaryCrossEntropyOptions {
  /// It broadcasts, and scales each loss.
  Tensor weight{};
  Reduction reduction = Reduction::mean;
};

/// The cross-entropy of probabilities with targets in [0, 1]. A logarithm counts as -100 at least. Checking the
/// probabilities waits for the GPU. The next function is more accurate, and does not wait.
[[nodiscard]] Tensor binary_cross_entropy(const Tensor& input, const Tensor& target,
                                          const BinaryCrossEntropyOptions& options = {});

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

/// For cosine_embedding_loss().
struct CosineEmbeddingLossOptions {
  double margin = 0;
  Reduction reduction = Reduction::mean;
};

/// For pairs of rows [n, features] with targets [n], or for one pair: 1 - cosine where the target is 1, and what the
/// cosine has above the margin where it is -1.
[[nodiscard]] Tensor cosine_embedding_loss(const Tensor& input1, const Tensor& input2, const Tensor& target,
                                           const CosineEmbeddingLossOptions& options = {});

/// For triplet_margin_loss().
struct TripletMarginLossOptions {
  double margin = 1;
  double p = 2;
  double eps = 1e-6;
  /// Takes the negative's distance from the positive, where that is less than from the anchor.
  bool swap = false;
  Reduction reduction = Reduction::mean;
};

/// max(d(anchor, positive) - d(anchor, negative) + margin, 0), with pairwise_distance() as d.
[[nodiscard]] Tensor triplet_margin_loss(const Tensor& anchor, const Tensor& positive, const Tensor& negative,
                                         const TripletMarginLossOptions& options = {});

/// For ctc_loss().
struct CtcLossOptions {
  int64_t blank = 0;
  /// The mean first divides each loss by the length of its target.
  Reduction reduction = Reduction::mean;
  /// A target that is too long for its input then has a loss of 0, in place of infinity.
  bool zero_infinity = false;
};

/// Connectionist temporal classification, of log-probabilities [steps, batch, classes] or [steps, classes]. The targets
/// are padded [batch, longest], or lie end to end in one vector, whose lengths are then read. The lengths are integers
/// [batch].
[[nodiscard]] Tensor ctc_loss(const Tensor& log_probs, const Tensor& targets, const Tensor& input_lengths,
                              const Tensor& target_lengths, const CtcLossOptions& options = {});

}  // namespace ebb::nn

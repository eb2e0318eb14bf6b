#pragma once

// Probability distributions, as in torch.distributions. Parameters broadcast. sample() and rsample() put their shape in
// front of the parameters', and only rsample() passes gradients back to those.

#include <ebb/tensor/elementwise.hpp>

namespace ebb::distributions {

/// For Normal and Uniform.
struct DistributionOptions {
  /// Checks the parameters, and the values of log_prob(). That waits for the GPU.
  bool validate_args = true;
};

/// For Bernoulli and Categorical. Give one of the two tensors.
struct Chances {
  Tensor probs{};
  Tensor logits{};
  bool validate_args = true;
};

/// The normal distribution. Either parameter may be a number.
class Normal {
 public:
  Normal(const Operand& mean, const Operand& stddev, const DistributionOptions& options = {});

  [[nodiscard]] Tensor sample(const Shape& shape = {}) const;
  [[nodiscard]] Tensor rsample(const Shape& shape = {}) const;
  [[nodiscard]] Tensor log_prob(const Tensor& value) const;
  [[nodiscard]] Tensor entropy() const;

  Tensor loc, scale;

 private:
  bool validates_;
};

/// Uniform in [low, high). Either may be a number.
class Uniform {
 public:
  Uniform(const Operand& from, const Operand& to, const DistributionOptions& options = {});

  [[nodiscard]] Tensor sample(const Shape& shape = {}) const;
  [[nodiscard]] Tensor rsample(const Shape& shape = {}) const;
  [[nodiscard]] Tensor log_prob(const Tensor& value) const;
  [[nodiscard]] Tensor entropy() const;

  Tensor low, high;

 private:
  bool validates_;
};

/// 1 or 0, in the dtype of the chances.
class Bernoulli {
 public:
  explicit Bernoulli(const Chances& chances);

  [[nodiscard]] Tensor sample(const Shape& shape = {}) const;
  [[nodiscard]] Tensor log_prob(const Tensor& value) const;
  [[nodiscard]] Tensor entropy() const;

  Tensor probs, logits;

 private:
  bool validates_;
};

/// An i64 position along the last dimension. The probabilities need not add up to 1, and a logit may be -infinity.
class Categorical {
 public:
  explicit Categorical(const Chances& chances);

  [[nodiscard]] Tensor sample(const Shape& shape = {}) const;
  [[nodiscard]] Tensor log_prob(const Tensor& value) const;
  [[nodiscard]] Tensor entropy() const;

  /// Normalized, so that the logits are the logarithms of the probabilities.
  Tensor probs, logits;
};

/// The Kullback-Leibler divergence of p from q.
[[nodiscard]] Tensor kl_divergence(const Normal& p, const Normal& q);
[[nodiscard]] Tensor kl_divergence(const Uniform& p, const Uniform& q);
[[nodiscard]] Tensor kl_divergence(const Uniform& p, const Normal& q);
[[nodiscard]] Tensor kl_divergence(const Bernoulli& p, const Bernoulli& q);
[[nodiscard]] Tensor kl_divergence(const Categorical& p, const Categorical& q);

}  // namespace ebb::distributions

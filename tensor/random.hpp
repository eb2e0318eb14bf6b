#pragma once

#include <ebb/tensor/creation.hpp>

namespace ebb {

/// Restarts the random stream that all threads share. Until then the seed is 0.
/// One seed gives the same numbers on any thread count, but not PyTorch's numbers.
void manual_seed(uint64_t seed);

/// Uniform in [0, 1).
Tensor rand(const Shape& shape, const TensorOptions& options = {});
/// Normal with mean 0 and variance 1.
Tensor randn(const Shape& shape, const TensorOptions& options = {});
/// Uniform integers in [low, high), by default as i64.
Tensor randint(int64_t low, int64_t high, const Shape& shape, const TensorOptions& options = {});
/// 0 to n - 1 in random order, by default as i64.
Tensor randperm(int64_t n, const TensorOptions& options = {});

/// These take the shape of `input`, and by default its dtype and device.
Tensor rand_like(const Tensor& input, const TensorOptions& options = {});
Tensor randn_like(const Tensor& input, const TensorOptions& options = {});

/// 1 with each element's probability, and otherwise 0.
Tensor bernoulli(const Tensor& input);

struct MultinomialOptions {
  bool replacement = false;
};

/// Draws i64 positions from a vector of weights, or from each row of a matrix. The weights need not add up to 1.
/// Checking them waits for the GPU.
Tensor multinomial(const Tensor& input, int64_t num_samples, const MultinomialOptions& options = {});

}  // namespace ebb

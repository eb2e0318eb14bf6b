#pragma once

#include <ebb/tensor/creation.hpp>

namespace ebb {

namespace detail {
class ProcessStreams;
struct RandomStream {
  Tensor state;
  /// While processes train together.
  std::weak_ptr<ProcessStreams> processes{};
  /// From a checkpoint that was loaded before that: the saver's state, and then each process's.
  Tensor loaded{};
};
}  // namespace detail

/// Restarts the random stream that all threads share. Until then the seed is 0.
/// One seed gives the same numbers on any thread count, but not PyTorch's numbers. Under DataParallel, each
/// process makes another stream of it.
void manual_seed(uint64_t seed);

/// Where the stream stands, as i64 [2], and the way back there.
[[nodiscard]] Tensor get_rng_state();
void set_rng_state(const Tensor& state);

/// For its scope, this thread draws from a stream of its own. The shared one stays where it is.
class LocalSeed {
 public:
  [[nodiscard]] explicit LocalSeed(uint64_t seed);
  ~LocalSeed();
  LocalSeed(const LocalSeed&) = delete;
  LocalSeed& operator=(const LocalSeed&) = delete;

 private:
  detail::RandomStream stream_;
  detail::RandomStream* outer_;
};

/// Uniform in [0, 1).
[[nodiscard]] Tensor rand(const Shape& shape, const TensorOptions& options = {});
/// Normal with mean 0 and variance 1.
[[nodiscard]] Tensor randn(const Shape& shape, const TensorOptions& options = {});
/// Uniform integers in [low, high), by default as i64.
[[nodiscard]] Tensor randint(int64_t low, int64_t high, const Shape& shape, const TensorOptions& options = {});
/// 0 to n - 1 in random order, by default as i64.
[[nodiscard]] Tensor randperm(int64_t n, const TensorOptions& options = {});

/// These take the shape of `input`, and by default its dtype and device.
[[nodiscard]] Tensor rand_like(const Tensor& input, const TensorOptions& options = {});
[[nodiscard]] Tensor randn_like(const Tensor& input, const TensorOptions& options = {});

/// 1 with each element's probability, and otherwise 0. Checking the probabilities waits for the GPU.
[[nodiscard]] Tensor bernoulli(const Tensor& input);

/// For multinomial().
struct MultinomialOptions {
  bool replacement = false;
};

/// Draws i64 positions from a vector of weights, or from each row of a matrix. The weights need not add up to 1.
/// Checking them waits for the GPU.
[[nodiscard]] Tensor multinomial(const Tensor& input, int64_t num_samples, const MultinomialOptions& options = {});

}  // namespace ebb

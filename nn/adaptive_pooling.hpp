#pragma once

// Pooling to a given size, over windows that cover the input evenly and may overlap.

#include <ebb/nn/module.hpp>

namespace ebb::nn {

/// The mean or the maximum of each window of [batch, channels, ...], or of one such item.
[[nodiscard]] Tensor adaptive_avg_pool1d(const Tensor& input, int64_t output_size);
[[nodiscard]] Tensor adaptive_avg_pool2d(const Tensor& input, Size2d output_size);
[[nodiscard]] Tensor adaptive_avg_pool3d(const Tensor& input, Size3d output_size);
[[nodiscard]] Tensor adaptive_max_pool1d(const Tensor& input, int64_t output_size);
[[nodiscard]] Tensor adaptive_max_pool2d(const Tensor& input, Size2d output_size);
[[nodiscard]] Tensor adaptive_max_pool3d(const Tensor& input, Size3d output_size);

/// adaptive_avg_pool1d() as a layer.
class AdaptiveAvgPool1d : public HookedModule {
 public:
  explicit AdaptiveAvgPool1d(int64_t output_size) : size_(output_size) {}
  [[nodiscard]] Tensor operator()(const Tensor& x) const { return hooked(adaptive_avg_pool1d, x, size_); }

 private:
  int64_t size_;
};

/// adaptive_avg_pool2d() as a layer.
class AdaptiveAvgPool2d : public HookedModule {
 public:
  explicit AdaptiveAvgPool2d(Size2d output_size) : size_(output_size) {}
  [[nodiscard]] Tensor operator()(const Tensor& x) const { return hooked(adaptive_avg_pool2d, x, size_); }

 private:
  Size2d size_;
};

/// adaptive_max_pool1d() as a layer.
class AdaptiveMaxPool1d : public HookedModule {
 public:
  explicit AdaptiveMaxPool1d(int64_t output_size) : size_(output_size) {}
  [[nodiscard]] Tensor operator()(const Tensor& x) const { return hooked(adaptive_max_pool1d, x, size_); }

 private:
  int64_t size_;
};

/// adaptive_max_pool2d() as a layer.
class AdaptiveMaxPool2d : public HookedModule {
 public:
  explicit AdaptiveMaxPool2d(Size2d output_size) : size_(output_size) {}
  [[nodiscard]] Tensor operator()(const Tensor& x) const { return hooked(adaptive_max_pool2d, x, size_); }

 private:
  Size2d size_;
};

/// adaptive_avg_pool3d() as a layer.
class AdaptiveAvgPool3d : public HookedModule {
 public:
  explicit AdaptiveAvgPool3d(Size3d output_size) : size_(output_size) {}
  [[nodiscard]] Tensor operator()(const Tensor& x) const { return hooked(adaptive_avg_pool3d, x, size_); }

 private:
  Size3d size_;
};

/// adaptive_max_pool3d() as a layer.
class AdaptiveMaxPool3d : public HookedModule {
 public:
  explicit AdaptiveMaxPool3d(Size3d output_size) : size_(output_size) {}
  [[nodiscard]] Tensor operator()(const Tensor& x) const { return hooked(adaptive_max_pool3d, x, size_); }

 private:
  Size3d size_;
};

}  // namespace ebb::nn

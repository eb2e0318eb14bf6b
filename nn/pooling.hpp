#pragma once

#include <ebb/nn/module.hpp>

namespace ebb::nn {

/// For max_pool2d() and MaxPool2d.
struct MaxPool2dOptions {
  /// 0 stands for the kernel size.
  Size2d stride = 0;
  Size2d padding = 0;
  Size2d dilation = 1;
  /// Keeps a last window that hangs over the edge.
  bool ceil_mode = false;
};

/// The maximum of each window of input [batch, channels, height, width], or of one such image. NaN wins, and the
/// first of tied maxima takes the gradient. The result lies channels-last in memory.
[[nodiscard]] Tensor max_pool2d(const Tensor& input, Size2d kernel_size, const MaxPool2dOptions& options = {});

/// max_pool2d() as a layer.
class MaxPool2d : public HookedModule {
 public:
  explicit MaxPool2d(Size2d kernel_size, const MaxPool2dOptions& options = {})
      : kernel_size_(kernel_size), options_(options) {}

  [[nodiscard]] Tensor operator()(const Tensor& x) const { return hooked(max_pool2d, x, kernel_size_, options_); }

 private:
  Size2d kernel_size_;
  MaxPool2dOptions options_;
};

/// For max_pool1d() and MaxPool1d.
struct MaxPool1dOptions {
  int64_t stride = 0;
  int64_t padding = 0;
  int64_t dilation = 1;
  bool ceil_mode = false;
};

/// The same over [batch, channels, length].
[[nodiscard]] Tensor max_pool1d(const Tensor& input, int64_t kernel_size, const MaxPool1dOptions& options = {});

/// max_pool1d() as a layer.
class MaxPool1d : public HookedModule {
 public:
  explicit MaxPool1d(int64_t kernel_size, const MaxPool1dOptions& options = {})
      : size_(kernel_size), options_(options) {}
  [[nodiscard]] Tensor operator()(const Tensor& x) const { return hooked(max_pool1d, x, size_, options_); }

 private:
  int64_t size_;
  MaxPool1dOptions options_;
};

/// For max_pool3d() and MaxPool3d.
struct MaxPool3dOptions {
  Size3d stride = 0;
  Size3d padding = 0;
  Size3d dilation = 1;
  bool ceil_mode = false;
};

/// The same over [batch, channels, depth, height, width].
[[nodiscard]] Tensor max_pool3d(const Tensor& input, Size3d kernel_size, const MaxPool3dOptions& options = {});

/// max_pool3d() as a layer.
class MaxPool3d : public HookedModule {
 public:
  explicit MaxPool3d(Size3d kernel_size, const MaxPool3dOptions& options = {})
      : size_(kernel_size), options_(options) {}
  [[nodiscard]] Tensor operator()(const Tensor& x) const { return hooked(max_pool3d, x, size_, options_); }

 private:
  Size3d size_;
  MaxPool3dOptions options_;
};

}  // namespace ebb::nn

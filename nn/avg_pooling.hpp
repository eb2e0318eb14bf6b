#pragma once

#include <ebb/nn/module.hpp>

namespace ebb::nn {

/// For avg_pool1d() and AvgPool1d.
struct AvgPool1dOptions {
  /// 0 stands for the kernel size.
  int64_t stride = 0;
  int64_t padding = 0;
  /// Keeps a last window that hangs over the edge. The overhang never counts.
  bool ceil_mode = false;
  bool count_include_pad = true;
};

/// The mean of each window of input [batch, channels, length], or of one such item.
[[nodiscard]] Tensor avg_pool1d(const Tensor& input, int64_t kernel_size, const AvgPool1dOptions& options = {});

/// avg_pool1d() as a layer.
class AvgPool1d : public HookedModule {
 public:
  explicit AvgPool1d(int64_t kernel_size, const AvgPool1dOptions& options = {})
      : size_(kernel_size), options_(options) {}
  [[nodiscard]] Tensor operator()(const Tensor& x) const { return hooked(avg_pool1d, x, size_, options_); }

 private:
  int64_t size_;
  AvgPool1dOptions options_;
};

/// For avg_pool2d() and AvgPool2d.
struct AvgPool2dOptions {
  /// 0 stands for the kernel size.
  Size2d stride = 0;
  Size2d padding = 0;
  /// Keeps a last window that hangs over the edge. The overhang never counts.
  bool ceil_mode = false;
  bool count_include_pad = true;
};

/// The mean of each window of input [batch, channels, height, width], or of one such item.
[[nodiscard]] Tensor avg_pool2d(const Tensor& input, Size2d kernel_size, const AvgPool2dOptions& options = {});

/// avg_pool2d() as a layer.
class AvgPool2d : public HookedModule {
 public:
  explicit AvgPool2d(Size2d kernel_size, const AvgPool2dOptions& options = {})
      : size_(kernel_size), options_(options) {}
  [[nodiscard]] Tensor operator()(const Tensor& x) const { return hooked(avg_pool2d, x, size_, options_); }

 private:
  Size2d size_;
  AvgPool2dOptions options_;
};

/// For avg_pool3d() and AvgPool3d.
struct AvgPool3dOptions {
  Size3d stride = 0;
  Size3d padding = 0;
  bool ceil_mode = false;
  bool count_include_pad = true;
};

/// The same over [batch, channels, depth, height, width].
[[nodiscard]] Tensor avg_pool3d(const Tensor& input, Size3d kernel_size, const AvgPool3dOptions& options = {});

/// avg_pool3d() as a layer.
class AvgPool3d : public HookedModule {
 public:
  explicit AvgPool3d(Size3d kernel_size, const AvgPool3dOptions& options = {})
      : size_(kernel_size), options_(options) {}
  [[nodiscard]] Tensor operator()(const Tensor& x) const { return hooked(avg_pool3d, x, size_, options_); }

 private:
  Size3d size_;
  AvgPool3dOptions options_;
};

}  // namespace ebb::nn

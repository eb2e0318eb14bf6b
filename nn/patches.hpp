#pragma once

// Moving the pixels of patches into channels, and back.

#include <ebb/nn/module.hpp>

namespace ebb::nn {

/// For unfold(), fold() and their layers.
struct FoldOptions {
  Size2d dilation = 1;
  Size2d padding = 0;
  Size2d stride = 1;
};

/// From [batch, channels, height, width], or one such image, to [batch, channels × kh × kw, windows].
[[nodiscard]] Tensor unfold(const Tensor& input, Size2d kernel_size, const FoldOptions& options = {});
/// The way back, to images of `output_size`. Where windows overlap, they add up.
[[nodiscard]] Tensor fold(const Tensor& input, Size2d output_size, Size2d kernel_size, const FoldOptions& options = {});

/// From [..., channels × r², height, width] to [..., channels, height × r, width × r], and the way back.
[[nodiscard]] Tensor pixel_shuffle(const Tensor& input, int64_t upscale_factor);
[[nodiscard]] Tensor pixel_unshuffle(const Tensor& input, int64_t downscale_factor);

/// unfold() as a layer.
class Unfold : public HookedModule {
 public:
  explicit Unfold(Size2d kernel_size, const FoldOptions& options = {}) : size_(kernel_size), options_(options) {}
  [[nodiscard]] Tensor operator()(const Tensor& x) const { return hooked(unfold, x, size_, options_); }

 private:
  Size2d size_;
  FoldOptions options_;
};

/// fold() as a layer.
class Fold : public HookedModule {
 public:
  explicit Fold(Size2d output_size, Size2d kernel_size, const FoldOptions& options = {})
      : output_size_(output_size), size_(kernel_size), options_(options) {}
  [[nodiscard]] Tensor operator()(const Tensor& x) const { return hooked(fold, x, output_size_, size_, options_); }

 private:
  Size2d output_size_, size_;
  FoldOptions options_;
};

/// pixel_shuffle() as a layer.
class PixelShuffle : public HookedModule {
 public:
  explicit PixelShuffle(int64_t upscale_factor) : factor_(upscale_factor) {}
  [[nodiscard]] Tensor operator()(const Tensor& x) const { return hooked(pixel_shuffle, x, factor_); }

 private:
  int64_t factor_;
};

/// pixel_unshuffle() as a layer.
class PixelUnshuffle : public HookedModule {
 public:
  explicit PixelUnshuffle(int64_t downscale_factor) : factor_(downscale_factor) {}
  [[nodiscard]] Tensor operator()(const Tensor& x) const { return hooked(pixel_unshuffle, x, factor_); }

 private:
  int64_t factor_;
};

}  // namespace ebb::nn

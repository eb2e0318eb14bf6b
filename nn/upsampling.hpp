#pragma once

#include <ebb/nn/module.hpp>

namespace ebb::nn {

/// `linear` is for sequences, `bilinear` and `bicubic` are for images, and `trilinear` is for volumes.
enum class InterpolateMode : uint8_t { nearest, linear, bilinear, bicubic, trilinear };

/// `2.0`, or `{2.0, 1.5}`.
struct ScaleFactors : std::vector<double> {
  ScaleFactors() = default;
  ScaleFactors(double all) : vector{all} {}
  ScaleFactors(std::initializer_list<double> each) : vector(each) {}
};

/// Give either the size or the scale factor: one number for all axes after the channels, or one for each.
struct InterpolateOptions {
  Dims size{};
  ScaleFactors scale_factor{};
  InterpolateMode mode = InterpolateMode::nearest;
  /// Whether the centres of the corner pixels coincide, and not their outer edges.
  bool align_corners = false;
};

/// Resizes input [batch, channels, ...], up or down.
[[nodiscard]] Tensor interpolate(const Tensor& input, const InterpolateOptions& options);

/// interpolate() as a layer.
class Upsample : public HookedModule {
 public:
  explicit Upsample(InterpolateOptions options) : options_(std::move(options)) {}
  [[nodiscard]] Tensor operator()(const Tensor& x) const { return hooked(interpolate, x, options_); }

 private:
  InterpolateOptions options_;
};

}  // namespace ebb::nn

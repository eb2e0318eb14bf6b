#pragma once

#include <ebb/nn/module.hpp>

namespace ebb::detail {
struct Sliding;
}

namespace ebb::nn {

/// For the three functions below. `Size` is int64_t, Size2d or Size3d.
template <class Size>
struct ConvTransposeFuncOptions {
  Size stride = 1;
  Size padding = 0;
  /// Extra positions at the end, fewer than the stride or the dilation.
  Size output_padding = 0;
  int64_t groups = 1;
  Size dilation = 1;
};
using ConvTranspose1dFuncOptions = ConvTransposeFuncOptions<int64_t>;
using ConvTranspose2dFuncOptions = ConvTransposeFuncOptions<Size2d>;
using ConvTranspose3dFuncOptions = ConvTransposeFuncOptions<Size3d>;

/// The transposes of the convolutions, with weight [in, out / groups, kernel size...]. The result lies channels-last in
/// memory.
[[nodiscard]] Tensor conv_transpose1d(const Tensor& input, const Tensor& weight, const Tensor& bias = {},
                                      const ConvTranspose1dFuncOptions& options = {});
[[nodiscard]] Tensor conv_transpose2d(const Tensor& input, const Tensor& weight, const Tensor& bias = {},
                                      const ConvTranspose2dFuncOptions& options = {});
[[nodiscard]] Tensor conv_transpose3d(const Tensor& input, const Tensor& weight, const Tensor& bias = {},
                                      const ConvTranspose3dFuncOptions& options = {});

/// For the three layers.
template <class Size>
struct ConvTransposeOptions {
  Size stride = 1;
  Size padding = 0;
  Size output_padding = 0;
  int64_t groups = 1;
  bool bias = true;
  Size dilation = 1;
};
using ConvTranspose1dOptions = ConvTransposeOptions<int64_t>;
using ConvTranspose2dOptions = ConvTransposeOptions<Size2d>;
using ConvTranspose3dOptions = ConvTransposeOptions<Size3d>;

/// The base of those layers.
class ConvTranspose : public HookedModule {
 public:
  [[nodiscard]] Tensor operator()(const Tensor& x) const;

  /// [in, out / groups, kernel size...], and [out] or undefined.
  const Tensor& weight;
  const Tensor& bias;

 protected:
  ConvTranspose(int64_t in_channels, int64_t out_channels, const IntList& kernel_size, bool has_bias,
                const detail::Sliding& sliding);

 private:
  std::shared_ptr<const detail::Sliding> sliding_;
};

/// conv_transpose1d() as a layer, with its parameters.
struct ConvTranspose1d : ConvTranspose {
  ConvTranspose1d(int64_t in_channels, int64_t out_channels, int64_t kernel_size,
                  const ConvTranspose1dOptions& options = {});
};

/// conv_transpose2d() as a layer, with its parameters.
struct ConvTranspose2d : ConvTranspose {
  ConvTranspose2d(int64_t in_channels, int64_t out_channels, Size2d kernel_size,
                  const ConvTranspose2dOptions& options = {});
};

/// conv_transpose3d() as a layer, with its parameters.
struct ConvTranspose3d : ConvTranspose {
  ConvTranspose3d(int64_t in_channels, int64_t out_channels, Size3d kernel_size,
                  const ConvTranspose3dOptions& options = {});
};

}  // namespace ebb::nn

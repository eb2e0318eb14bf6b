#pragma once

#include <ebb/datasets/image.hpp>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/tensor.hpp>

namespace ebb::detail {

inline Size2d image_size(std::string_view op, const Tensor& image) {
  check(image.dim() >= 2, op, "expected [..., height, width], got shape ", image.shape());
  return {image.size(-2), image.size(-1)};
}

inline void check_image_options(std::string_view context, const datasets::LoadImageOptions& options) {
  const int channels = options.channels.value_or(1);
  check(channels >= 1 && channels <= 4, context, "channels must be 1 to 4, got ", channels);
  check(options.dtype == DType::u8 || is_floating_point(options.dtype), context,
        "the dtype must be u8 or floating-point, got ", options.dtype);
}

}  // namespace ebb::detail

#pragma once

#include <ebb/tensor/detail/check.hpp>
#include <ebb/tensor/tensor.hpp>

namespace ebb::detail {

inline Size2d image_size(std::string_view op, const Tensor& image) {
  check(image.dim() >= 2, op, "expected [..., height, width], got shape ", image.shape());
  return {image.size(-2), image.size(-1)};
}

}  // namespace ebb::detail

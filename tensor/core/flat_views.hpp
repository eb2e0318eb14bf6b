#pragma once

#include <ebb/tensor/tensor.hpp>

namespace ebb::detail {

inline int64_t total_numel(const Tensors& tensors) {
  int64_t count = 0;
  for (const Tensor& tensor : tensors) count += tensor.numel();
  return count;
}

/// Cuts the start of the vector `flat` into views with the shapes of `models`.
inline Tensors views_like(const Tensor& flat, const Tensors& models) {
  Tensors views;
  int64_t start = 0;
  for (const Tensor& model : models) {
    views.push_back(flat.slice(0, start, start + model.numel()).reshape(model.shape()));
    start += model.numel();
  }
  return views;
}

}  // namespace ebb::detail

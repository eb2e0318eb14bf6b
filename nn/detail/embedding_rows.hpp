#pragma once

#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/core/layout.hpp>
#include <ebb/tensor/random.hpp>

namespace ebb::detail {

inline int64_t padding_row(std::string_view op, int64_t index, int64_t rows) {
  check(index >= -rows && index < rows, op, "padding_idx ", index, " is out of range for ", rows, " embeddings");
  return index < 0 ? index + rows : index;
}

inline Tensor initial_embeddings(std::string_view op, int64_t count, int64_t size, std::optional<int64_t> padding_idx) {
  check_shape(op, {count, size});
  Tensor weight = randn({count, size});
  if (padding_idx) weight[padding_row(op, *padding_idx, count)] = 0;
  return weight;
}

}  // namespace ebb::detail

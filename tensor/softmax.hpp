#pragma once

#include <ebb/tensor/tensor.hpp>

namespace ebb {

/// exp(input), scaled to sum to 1 along `dim`. Large inputs do not overflow.
[[nodiscard]] Tensor softmax(const Tensor& input, int64_t dim);
/// log(softmax(input, dim)), accurate where the softmax would underflow.
[[nodiscard]] Tensor log_softmax(const Tensor& input, int64_t dim);

}  // namespace ebb

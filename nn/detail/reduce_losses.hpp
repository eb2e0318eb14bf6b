#pragma once

#include <ebb/nn/loss.hpp>
#include <ebb/tensor/core/autocast.hpp>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/logic.hpp>
#include <ebb/tensor/ops/map.hpp>
#include <ebb/tensor/reduction.hpp>

namespace ebb::detail {

/// The dtype of a loss of two tensors.
inline DType loss_dtype(const Tensor& input, const Tensor& target) {
  const DType dtype = promote_types(input.dtype(), target.dtype());
  return is_autocast_enabled() ? widened(dtype) : dtype;
}

/// `share * cost`, where a share of 0 makes even an infinite cost count for nothing.
inline Tensor share_of_cost(const Tensor& share, const Tensor& cost) { return map(MapOp::share_of, {cost, share}); }

inline Tensor reduce_losses(std::string_view op, const Tensor& losses, nn::Reduction reduction) {
  check(reduction != nn::Reduction::batchmean, op, "batchmean is only for kl_div");
  if (reduction == nn::Reduction::none) return losses;
  return reduction == nn::Reduction::sum ? sum(losses) : mean(losses);
}

}  // namespace ebb::detail

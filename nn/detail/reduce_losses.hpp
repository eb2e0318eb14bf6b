#pragma once

#include <ebb/nn/loss.hpp>
#include <ebb/tensor/detail/check.hpp>
#include <ebb/tensor/reduction.hpp>

namespace ebb::detail {

inline Tensor reduce_losses(std::string_view op, const Tensor& losses, nn::Reduction reduction) {
  check(reduction != nn::Reduction::batchmean, op, "batchmean is only for kl_div");
  if (reduction == nn::Reduction::none) return losses;
  return reduction == nn::Reduction::sum ? sum(losses) : mean(losses);
}

}  // namespace ebb::detail

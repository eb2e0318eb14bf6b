#include <algorithm>
#include <cmath>
#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/cuda/context_lock.hpp>
#include <ebb/tensor/cuda/kernels.hpp>
#include <ebb/tensor/cuda/relu_probe.hpp>

namespace ebb::detail::cuda {

bool relu_keeps_non_finite(const Array& bias, const Array& result, const std::function<void(const Array&)>& queue) {
  Workspace workspace(backend(Device(Device::cuda, context().gpu())));
  const Array other = reserve_array(workspace, bias.dtype, {bias.numel()}, {0});
  const auto comes_through = [&](double value) {
    fill(value, other);
    queue(other);
    return visit_dtype(result.dtype, [&]<class T>(T first) {
      context().peek(reinterpret_cast<std::byte*>(&first), result.data(), sizeof(T));
      return !std::isfinite(detail::convert<double>(first));
    });
  };
  using Limits = std::numeric_limits<double>;
  return comes_through(Limits::quiet_NaN()) && comes_through(Limits::infinity());
}

}  // namespace ebb::detail::cuda

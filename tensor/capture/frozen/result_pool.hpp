#pragma once

#include <ebb/tensor/core/tensor_impl.hpp>

namespace ebb::detail::planning {

/// The tensors for one result. One is used again once the caller has let go of it.
class ResultPool {
 public:
  /// Outside any graph, with the dtype, shape and dense strides of `geometry`.
  Tensor take(const Array& geometry, Device device);
  void add(const Tensor& tensor);

 private:
  std::array<Tensor, 2> tensors_;  // `loss = step(x)` still holds one during the next call
};

}  // namespace ebb::detail::planning

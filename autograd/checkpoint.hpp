#pragma once

#include <ebb/tensor/tensor.hpp>
#include <functional>

namespace ebb {

namespace detail {
Tensors checkpoint(std::function<Tensors()> function, const Tensors& arguments);
}

/// `function(arguments...)`, which gives a Tensor or Tensors, without keeping what it computes on the way: backward()
/// runs it again, with the same random numbers and autocast. It may use parameters. It is copied, so pass a module as
/// `std::ref(module)`, and pass as arguments the tensors whose variables will be reassigned.
template <class F, std::same_as<Tensor>... Arguments>
auto checkpoint(F function, const Arguments&... arguments) {
  if constexpr (std::same_as<std::invoke_result_t<F&, const Arguments&...>, Tensors>) {
    return detail::checkpoint([=]() mutable { return function(arguments...); }, {arguments...});
  } else {
    return Tensor(detail::checkpoint([=]() mutable { return Tensors{function(arguments...)}; }, {arguments...})[0]);
  }
}

}  // namespace ebb

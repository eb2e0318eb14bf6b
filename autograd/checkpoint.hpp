#pragma once

#include <ebb/tensor/tensor.hpp>
#include <functional>

namespace ebb {

namespace detail {
[[nodiscard]] Tensors checkpoint(std::function<Tensors()> function, const Tensors& arguments);
}

/// `function(arguments...)`, which gives a Tensor or Tensors, without keeping what it computes on the way: backward()
/// runs it again, with the same random numbers and autocast. It may use parameters. It is copied, so pass a module as
/// `std::ref(module)`, and pass as arguments the tensors whose variables will be reassigned.
template <class F, std::same_as<Tensor>... Arguments>
[[nodiscard]] auto checkpoint(const F& function, const Arguments&... arguments) {
  using Result = std::remove_cvref_t<std::invoke_result_t<const F&, const Arguments&...>>;
  static_assert(std::same_as<Result, Tensor> || std::same_as<Result, Tensors>,
                "wrap the call in a lambda that returns Tensors");
  if constexpr (std::same_as<Result, Tensors>) {
    return detail::checkpoint([call = std::decay_t<F>(function), arguments...] { return call(arguments...); },
                              {arguments...});
  } else {
    return Tensor(detail::checkpoint(
        [call = std::decay_t<F>(function), arguments...] { return Tensors{call(arguments...)}; }, {arguments...})[0]);
  }
}

}  // namespace ebb

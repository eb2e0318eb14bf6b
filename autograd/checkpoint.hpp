#pragma once

#include <ebb/tensor/tensor.hpp>
#include <functional>

namespace ebb {

namespace detail {
[[nodiscard]] Tensors checkpoint(std::function<Tensors()> function, const Tensors& arguments);
/// The same elements and history under another identity. A later write in place to the argument then makes no cycle.
[[nodiscard]] Tensor kept_argument(const Tensor& argument);
}  // namespace detail

/// `function(arguments...)`, which gives a Tensor or Tensors, without keeping what it computes on the way: backward()
/// runs it again, with the same random numbers and autocast. It may use parameters. It is copied, so pass a module as
/// `std::ref(module)`, and pass as arguments the tensors whose variables will be reassigned.
template <class F, std::derived_from<Tensor>... Arguments>
[[nodiscard]] auto checkpoint(const F& function, const Arguments&... arguments) {
  using Result = std::remove_cvref_t<std::invoke_result_t<const F&, const Arguments&...>>;
  static_assert(std::derived_from<Result, Tensor> || std::same_as<Result, Tensors>,
                "wrap the call in a lambda that returns Tensors");
  const auto run = [call = std::decay_t<F>(function), ... kept = detail::kept_argument(arguments)] {
    return Tensors{call(kept...)};
  };
  if constexpr (std::same_as<Result, Tensors>) {
    return detail::checkpoint(run, {arguments...});
  } else {
    return Tensor(detail::checkpoint(run, {arguments...})[0]);
  }
}

}  // namespace ebb

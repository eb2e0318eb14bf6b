#pragma once

#include <ebb/tensor/tensor.hpp>
#include <functional>

namespace ebb {

/// A function of tensors that returns a replacement for the last of them. To leave that as it is, it returns nothing,
/// or an undefined tensor.
template <class... Arguments>
struct Hook : std::function<Tensor(const Arguments&...)> {
  template <std::invocable<const Arguments&...> F>
    requires(!std::same_as<F, Hook>)
  Hook(F function)
      : std::function<Tensor(const Arguments&...)>([function](const Arguments&... arguments) mutable -> Tensor {
          if constexpr (std::is_void_v<std::invoke_result_t<F&, const Arguments&...>>) {
            function(arguments...);
            return {};
          } else {
            return function(arguments...);
          }
        }) {}
};

/// The way to take a hook off again. Dropping the handle leaves the hook in place.
class HookHandle {
 public:
  HookHandle() = default;
  explicit HookHandle(std::function<void()> removal) : removal_(std::move(removal)) {}

  /// It may be called twice, from within the hook, or after the hook's tensor or module has ended.
  void remove() const {
    if (removal_) removal_();
  }

 private:
  std::function<void()> removal_;
};

/// Calls `hook(gradient)` in each backward pass, once the gradient of `tensor` is complete. A replacement must have the
/// gradient's shape, dtype and device. The hook must not write to the gradient, or capture `tensor`, which would then
/// never be freed.
HookHandle register_hook(const Tensor& tensor, Hook<Tensor> hook);

/// Has backward() fill the grad() of a tensor that is no variable.
void retain_grad(const Tensor& tensor);

}  // namespace ebb

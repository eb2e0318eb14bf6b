#pragma once

#include <ebb/nn/module.hpp>
#include <ebb/nn/skip_init.hpp>

namespace ebb::detail {
void copy_module(const nn::Module& source, nn::Module& copy);
}

namespace ebb::nn {

/// A second model with copies of the parameters and buffers, and the same devices, dtypes, ties, frozen parameters and
/// modes. Gradients and hooks are not copied. `make()` must build a model like this one; it draws no random weights.
template <class Make>
[[nodiscard]] std::invoke_result_t<const Make&> deep_copy(const Module& model, const Make& make) {
  auto copy = skip_init(make);
  detail::copy_module(model, copy);
  return copy;
}

/// The same for a model whose constructor takes no arguments.
template <std::derived_from<Module> Model>
[[nodiscard]] Model deep_copy(const Model& model) {
  return deep_copy(model, [] { return Model(); });
}

}  // namespace ebb::nn

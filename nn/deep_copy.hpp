#pragma once

#include <ebb/nn/module.hpp>
#include <ebb/nn/skip_init.hpp>

namespace ebb::detail {
void copy_module(const nn::Module& source, nn::Module& copy, bool is_made_by_default);
}

namespace ebb::nn {

/// A second model with copies of the parameters and buffers, and the same devices, dtypes, ties, frozen parameters and
/// modes. Gradients and hooks are not copied. `make()` must build a model like this one, since the layers' options and
/// functions come from there. It draws no random weights.
template <class Make>
[[nodiscard]] std::invoke_result_t<const Make&> deep_copy(const Module& model, const Make& make) {
  auto copy = skip_init(make);
  detail::copy_module(model, copy, false);
  return copy;
}

/// The same for a model whose constructor takes no arguments, and whose layers have not been replaced.
template <std::derived_from<Module> Model>
[[nodiscard]] Model deep_copy(const Model& model) {
  Model copy = skip_init([] { return Model(); });
  detail::copy_module(model, copy, true);
  return copy;
}

}  // namespace ebb::nn

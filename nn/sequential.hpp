#pragma once

#include <ebb/nn/module.hpp>

namespace ebb::nn {

/// Layers applied one after another, and named "0", "1" and so on.
class Sequential : public Module {
 public:
  template <std::derived_from<Module>... Layers>
  explicit Sequential(Layers... layers) {
    (append(std::move(layers)), ...);
  }

  /// Any module that maps a tensor to a tensor.
  template <std::derived_from<Module> Layer>
  Layer& append(Layer layer) {
    Layer& added = add(std::to_string(steps_.size()), std::move(layer));
    steps_.emplace_back(std::ref(added));
    return added;
  }

  Tensor operator()(Tensor x) const {
    for (const auto& step : steps_) x = step(x);
    return x;
  }

 private:
  std::vector<std::function<Tensor(const Tensor&)>> steps_;
};

}  // namespace ebb::nn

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
    steps_.push_back({&added, std::ref(added)});
    return added;
  }

  size_t size() const { return steps_.size(); }

  /// The layer at `index`, which must be a `Layer`.
  template <std::derived_from<Module> Layer = Module>
  Layer& at(size_t index) const {
    auto* layer = index < size() ? dynamic_cast<Layer*>(steps_[index].layer) : nullptr;
    if (layer == nullptr) throw Error("Sequential: there is no layer of that type at index " + std::to_string(index));
    return *layer;
  }

  Tensor operator()(Tensor x) const {
    for (const Step& step : steps_) x = step.call(x);
    return x;
  }

 private:
  struct Step {
    Module* layer;
    std::function<Tensor(const Tensor&)> call;
  };

  std::vector<Step> steps_;
};

}  // namespace ebb::nn

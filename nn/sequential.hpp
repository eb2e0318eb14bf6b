#pragma once

#include <ebb/nn/module.hpp>

namespace ebb::nn {

/// A function as a layer. Tensors that it captures are no parameters of it.
class Lambda : public HookedModule {
 public:
  explicit Lambda(std::function<Tensor(const Tensor&)> function) : function_(std::move(function)) {
    if (!function_) throw Error("Lambda: the function is empty");
  }
  [[nodiscard]] Tensor operator()(const Tensor& x) const { return hooked(function_, x); }

 private:
  std::function<Tensor(const Tensor&)> function_;
};

/// Layers applied one after another, and named "0", "1" and so on.
class Sequential : public HookedModule {
 public:
  template <class... Layers>
  explicit Sequential(Layers... layers) {
    (append(std::move(layers)), ...);
  }

  /// Any module or function that maps a tensor to a tensor. A function becomes a Lambda.
  template <class Layer>
  std::conditional_t<std::derived_from<Layer, Module>, Layer, Lambda>& append(Layer layer) {
    static_assert(MapsTensor<Layer>, "each step of a Sequential needs `Tensor operator()(const Tensor&)`");
    if constexpr (!MapsTensor<Layer>) {
      throw Error("unreachable");  // so that the assertion is the only message
    } else if constexpr (std::derived_from<Layer, Module>) {
      Layer& added = add(std::to_string(size()), std::move(layer));
      steps_.push_back(caller_of(added));
      return added;
    } else {
      return append(Lambda(std::move(layer)));
    }
  }

  size_t size() const { return steps_.size(); }

  /// The layer at `index`, which must be a `Layer`.
  template <std::derived_from<Module> Layer = Module>
  Layer& at(size_t index) const {
    auto* layer = index < size() ? dynamic_cast<Layer*>(&get_submodule(std::to_string(index))) : nullptr;
    if (layer == nullptr) throw Error("Sequential: there is no layer of that type at index " + std::to_string(index));
    return *layer;
  }

  Tensor operator()(const Tensor& x) const {
    const auto run = [this](Tensor y) {
      for (const Forward& step : steps_) y = step(y);
      return y;
    };
    return hooked(run, x);
  }

 private:
  std::vector<Forward> steps_;
};

}  // namespace ebb::nn

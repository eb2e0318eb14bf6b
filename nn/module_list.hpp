#pragma once

#include <ebb/nn/module.hpp>

namespace ebb::nn {

/// Layers of one type, named "0", "1" and so on, for a model to call as it likes.
template <std::derived_from<Module> Layer>
class ModuleList : public Module {
 public:
  ModuleList() = default;
  /// Calls `make()` for each layer.
  ModuleList(size_t count, const std::function<Layer()>& make) {
    while (size() < count) append(make());
  }

  /// Takes a layer in. The reference lasts as long as the list.
  Layer& append(Layer layer) { return layers_.emplace_back(add(std::to_string(size()), std::move(layer))); }

  size_t size() const { return layers_.size(); }
  Layer& operator[](size_t index) const {
    if (index >= size()) throw Error("ModuleList: there is no layer at index " + std::to_string(index));
    return layers_[index];
  }

  /// For `for (auto& layer : list)`.
  class Iterator {
   public:
    Iterator(const ModuleList& list, size_t index) : list_(&list), index_(index) {}
    Layer& operator*() const { return (*list_)[index_]; }
    Iterator& operator++() {
      ++index_;
      return *this;
    }
    bool operator==(const Iterator&) const = default;

   private:
    const ModuleList* list_;
    size_t index_;
  };
  Iterator begin() const { return {*this, 0}; }
  Iterator end() const { return {*this, size()}; }

 private:
  std::vector<std::reference_wrapper<Layer>> layers_;
};

}  // namespace ebb::nn

#pragma once

#include <ebb/tensor/tensor.hpp>
#include <iterator>
#include <utility>

namespace ebb::detail {

/// A reference that a temporary can bind to, for as long as its statement lasts.
struct TensorRef {
  TensorRef(const Tensor& referred) : tensor(&referred) {}

  const Tensor* tensor;
};

/// A function argument that takes `{a, b}`, or a sequence of tensors or of references. It copies no handle, since
/// counting them would be a good part of a small operation's time.
class TensorList {
 public:
  class Iterator {
   public:
    using value_type = Tensor;
    using difference_type = ptrdiff_t;
    using reference = const Tensor&;
    using pointer = const Tensor*;
    using iterator_category = std::forward_iterator_tag;

    Iterator() = default;
    Iterator(const TensorList& list, size_t index) : tensors_(list.tensors_), refs_(list.refs_), index_(index) {}

    const Tensor& operator*() const { return refs_ != nullptr ? *refs_[index_].tensor : tensors_[index_]; }
    const Tensor* operator->() const { return &**this; }
    Iterator& operator++() { return ++index_, *this; }
    Iterator operator++(int) { return std::exchange(*this, ++Iterator(*this)); }
    bool operator==(const Iterator& other) const { return index_ == other.index_; }

   private:
    const Tensor* tensors_ = nullptr;
    const TensorRef* refs_ = nullptr;
    size_t index_ = 0;
  };

  TensorList() = default;
  TensorList(std::initializer_list<TensorRef> refs) : TensorList(std::span(refs.begin(), refs.size())) {}
  TensorList(std::span<const TensorRef> refs) : refs_(refs.data()), size_(refs.size()) {}
  TensorList(std::span<const Tensor> tensors) : tensors_(tensors.data()), size_(tensors.size()) {}
  TensorList(const Tensors& tensors) : TensorList(std::span(tensors)) {}

  size_t size() const { return size_; }
  const Tensor& operator[](size_t index) const { return *Iterator(*this, index); }
  Iterator begin() const { return {*this, 0}; }
  Iterator end() const { return {*this, size_}; }

 private:
  const Tensor* tensors_ = nullptr;
  const TensorRef* refs_ = nullptr;
  size_t size_ = 0;
};

}  // namespace ebb::detail

#pragma once

// Your own C++ functions over the elements of CPU tensors. T is the element type, and must be the tensor's.
// They run on the calling thread, in row-major order, and have no gradient: detach() a tensor that requires one.

#include <ebb/tensor/creation.hpp>
#include <iterator>
#include <string_view>
#include <type_traits>

namespace ebb {

namespace detail {

/// Checks that `tensor` can be iterated as `dtype`, and counts a write if there may be one.
void begin_iteration(std::string_view op, const Tensor& tensor, DType dtype, bool writes);
Shape broadcast_for_iteration(const Tensor& a, const Tensor& b);
/// `tensor` with `dim` moved last.
[[nodiscard]] Tensor lines_for_iteration(const Tensor& tensor, int64_t dim);

}  // namespace detail

/// A range over the elements of a tensor with any strides. It keeps them alive.
template <class T>
class ElementRange {
 public:
  class Iterator {
   public:
    using value_type = std::remove_const_t<T>;
    using difference_type = std::ptrdiff_t;

    Iterator() = default;
    Iterator(const Tensor& tensor, int64_t position)
        : data_(static_cast<T*>(tensor.data_ptr())),
          shape_(tensor.shape()),
          strides_(tensor.strides()),
          position_(position) {
      for (int64_t dim = 0; dim < shape_.size(); ++dim) index_.push_back(0);
    }

    T& operator*() const { return data_[offset_]; }
    /// The coordinates of the element.
    const IntList& index() const { return index_; }

    Iterator& operator++() {
      ++position_;
      for (int64_t dim = shape_.size() - 1; dim >= 0; --dim) {
        offset_ += strides_[dim];
        if (++index_[dim] < shape_[dim]) break;
        offset_ -= index_[dim] * strides_[dim];
        index_[dim] = 0;
      }
      return *this;
    }
    Iterator operator++(int) {
      Iterator before = *this;
      ++*this;
      return before;
    }
    bool operator==(const Iterator& other) const { return position_ == other.position_; }

   private:
    T* data_ = nullptr;
    Shape shape_;
    Strides strides_;
    IntList index_;
    int64_t position_ = 0;
    int64_t offset_ = 0;
  };

  ElementRange(std::string_view op, Tensor tensor) : tensor_(std::move(tensor)) {
    detail::begin_iteration(op, tensor_, dtype_of<std::remove_const_t<T>>(), !std::is_const_v<T>);
  }

  Iterator begin() const { return {tensor_, 0}; }
  Iterator end() const { return {tensor_, tensor_.numel()}; }

 private:
  Tensor tensor_;
};

/// `for (float& x : elements<float>(t))` may write, and `elements<const float>(t)` only reads.
/// For the slices along an axis, see unbind().
template <class T>
ElementRange<T> elements(const Tensor& tensor) {
  return {"elements", tensor};
}

/// A new tensor of `f(x)`, whose type gives the dtype.
template <Element T, std::invocable<T> F>
[[nodiscard]] Tensor map(const Tensor& input, F f) {
  using Result = std::remove_cvref_t<std::invoke_result_t<F, T>>;
  const ElementRange<const T> values("map", input);
  Tensor result = empty(input.shape(), {dtype_of<Result>()});
  Result* next = result.data<Result>().data();
  for (const T value : values) *next++ = f(value);
  return result;
}

/// A new tensor of `f(x, y)`. The two broadcast, and the second has elements of U.
template <Element T, Element U = T, std::invocable<T, U> F>
[[nodiscard]] Tensor map(const Tensor& input, const Tensor& other, F f) {
  const Shape shape = detail::broadcast_for_iteration(input, other);
  const ElementRange<const U> others("map", other.expand(shape));
  auto next = others.begin();
  return map<T>(input.expand(shape), [&](T value) {
    const U partner = *next;
    ++next;
    return f(value, partner);
  });
}

/// Replaces each element x by `f(x)`, in place.
template <Element T, std::invocable<T> F>
const Tensor& apply(const Tensor& target, F f) {
  for (T& value : ElementRange<T>("apply", target)) value = static_cast<T>(f(T{value}));
  return target;
}

/// `f(... f(f(initial, x0), x1) ..., xn)` over all elements.
template <Element T, class Total, std::invocable<Total, T> F>
Total fold(const Tensor& input, Total initial, F f) {
  for (const T value : ElementRange<const T>("fold", input)) initial = f(std::move(initial), value);
  return initial;
}

/// The same along each line of `dim`, as a tensor of Total without that dimension.
template <Element T, Element Total, std::invocable<Total, T> F>
[[nodiscard]] Tensor fold(const Tensor& input, int64_t dim, Total initial, F f) {
  const Tensor lines = detail::lines_for_iteration(input, dim);
  const ElementRange<const T> values("fold", lines);
  Shape shape = lines.shape();
  const int64_t length = shape[-1];
  shape.erase(shape.size() - 1);
  Tensor result = empty(shape, {dtype_of<Total>()});
  auto next = values.begin();
  for (Total& total : result.data<Total>()) {
    total = initial;
    for (int64_t i = 0; i < length; ++i, ++next) total = f(total, *next);
  }
  return result;
}

}  // namespace ebb

#pragma once

#include <algorithm>
#include <cstddef>
#include <ebb/tensor/core/address.hpp>
#include <ebb/tensor/core/layout.hpp>
#include <ebb/tensor/dtype.hpp>

namespace ebb::detail {

/// A tensor as a kernel sees it: typed, strided memory that someone else owns.
struct Array {
  Address address{};
  DType dtype = DType::f32;
  Shape shape{};
  Strides strides{};

  int64_t rank() const { return shape.size(); }
  int64_t numel() const { return product(shape); }
  /// Of the element that is `offset` past the first.
  Address address_at(int64_t offset) const { return address + offset * element_size(dtype); }

  // For the host, and for the kernels of a device with pointers.
  std::byte* data() const { return address.pointer(); }
  std::byte* at(int64_t offset) const { return address_at(offset).pointer(); }
  template <class T>
  T* as() const {
    return reinterpret_cast<T*>(data());
  }

  Strides strides_for(const Shape& broadcast_shape) const { return broadcast_strides(shape, strides, broadcast_shape); }
  /// The dimensions from outermost to innermost. An expanded array has no order of its own, and counts as row-major.
  Dims order() const { return is_expanded(shape, strides) ? row_major_order(rank()) : memory_order(shape, strides); }
};

inline bool same_geometry(const Array& a, const Array& b) {
  return a.dtype == b.dtype && a.shape == b.shape && a.strides == b.strides;
}

/// A function argument that takes `{&a, &b}` or a span. Absent operands are null.
struct ArrayList : std::span<const Array* const> {
  ArrayList() = default;
  ArrayList(std::initializer_list<const Array*> arrays) : span(arrays.begin(), arrays.size()) {}
  ArrayList(span arrays) : span(arrays) {}
};

/// The elements of an operand that may be absent.
template <class T>
T* data_or_null(const Array* array) {
  return array != nullptr ? array->as<T>() : nullptr;
}

/// The bytes that an array's elements lie between.
struct Extent {
  Extent() = default;
  explicit Extent(const Array& array);

  int64_t bytes() const { return end.offset - begin.offset; }
  /// `other` is in the same buffer.
  void include(const Extent& other) {
    if (other.begin == other.end) return;
    begin = begin == end ? other.begin : std::min(begin, other.begin);
    end = std::max(end, other.end);
  }
  bool overlaps(const Extent& other) const { return std::max(begin, other.begin) < std::min(end, other.end); }

  Address begin, end;
};

}  // namespace ebb::detail

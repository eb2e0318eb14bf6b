#pragma once

#include <ebb/tensor/tensor.hpp>
#include <initializer_list>

namespace ebb {

/// For the functions that make a tensor.
struct TensorOptions {
  /// Defaults to f32, unless the function says otherwise.
  std::optional<DType> dtype{};
  /// Defaults to the CPU.
  std::optional<Device> device{};
};

/// A tensor of uninitialized elements.
[[nodiscard]] Tensor empty(const Shape& shape, const TensorOptions& options = {});
/// A tensor of zeros, or of ones.
[[nodiscard]] Tensor zeros(const Shape& shape, const TensorOptions& options = {});
[[nodiscard]] Tensor ones(const Shape& shape, const TensorOptions& options = {});
/// The dtype defaults to bool, i64 or f32, whichever kind `fill_value` is.
[[nodiscard]] Tensor full(const Shape& shape, Scalar fill_value, const TensorOptions& options = {});

/// These take the shape and layout of `input`, and by default its dtype and device.
[[nodiscard]] Tensor empty_like(const Tensor& input, const TensorOptions& options = {});
[[nodiscard]] Tensor zeros_like(const Tensor& input, const TensorOptions& options = {});
[[nodiscard]] Tensor ones_like(const Tensor& input, const TensorOptions& options = {});
[[nodiscard]] Tensor full_like(const Tensor& input, Scalar fill_value, const TensorOptions& options = {});

/// start, start + step, ... up to but without `end`. The dtype defaults to i64 for integers, else f32.
[[nodiscard]] Tensor arange(Scalar end, const TensorOptions& options = {});
[[nodiscard]] Tensor arange(Scalar start, Scalar end, const TensorOptions& options = {});
[[nodiscard]] Tensor arange(Scalar start, Scalar end, Scalar step, const TensorOptions& options = {});

/// `steps` evenly spaced values from `start` to `end`, both included.
[[nodiscard]] Tensor linspace(double start, double end, int64_t steps, const TensorOptions& options = {});

/// For logspace().
struct LogspaceOptions {
  double base = 10;
  std::optional<DType> dtype{};
  std::optional<Device> device{};
};

/// The base to the power of each value of linspace().
[[nodiscard]] Tensor logspace(double start, double end, int64_t steps, const LogspaceOptions& options = {});

/// The identity matrix.
[[nodiscard]] Tensor eye(int64_t n, const TensorOptions& options = {});
/// Ones on the diagonal of [n, m].
[[nodiscard]] Tensor eye(int64_t n, std::integral auto m, const TensorOptions& options = {}) {
  const int64_t side = std::min<int64_t>(n, m);
  Tensor result = zeros({n, static_cast<int64_t>(m)}, options);
  result.slice(0, 0, side).flatten().slice(0, 0, {}, static_cast<int64_t>(m) + 1) = 1;
  return result;
}

/// For from_blob().
struct BlobOptions {
  /// In elements. Defaults to row-major.
  std::optional<Strides> strides{};
  /// Where the buffer is.
  Device device = Device::cpu;
};

namespace detail {

[[nodiscard]] Tensor borrow(void* data, DType dtype, const Shape& shape, const BlobOptions& options);
[[nodiscard]] Tensor borrow(const void* data, DType dtype, const Shape& shape, const BlobOptions& options);
/// The memory of a new tensor, for filling it once. Unlike data(), it leaves Ebb free to assume that nobody writes
/// there later.
void* data_to_fill(const Tensor& tensor);
void check_literal_row(size_t length, int64_t expected);

template <Element T, class Row>
[[nodiscard]] Tensor from_literal(const Row& literal, const TensorOptions& options);

}  // namespace detail

/// A tensor over the caller's buffer, without a copy. The buffer must outlive the tensor, its views, any graph that
/// uses them and, on a GPU, the queued work. If the buffer is const, operations refuse to write to the tensor.
template <class T>
  requires Element<std::remove_const_t<T>>
[[nodiscard]] Tensor from_blob(T* data, const Shape& shape, const BlobOptions& options = {}) {
  return detail::borrow(data, dtype_of<std::remove_const_t<T>>(), shape, options);
}

/// A copy of a number, a vector, or a literal such as `{{1.f, 2.f}, {3.f, 4.f}}`. The dtype defaults to that of T.
template <Element T>
[[nodiscard]] Tensor tensor(T value, const TensorOptions& options = {}) {
  return detail::from_literal<T>(value, options);
}
template <Element T>
[[nodiscard]] Tensor tensor(const std::vector<T>& values, const TensorOptions& options = {}) {
  return detail::from_literal<T>(values, options);
}
template <Element T>
[[nodiscard]] Tensor tensor(std::initializer_list<T> values, const TensorOptions& options = {}) {
  return detail::from_literal<T>(values, options);
}
template <Element T>
[[nodiscard]] Tensor tensor(std::initializer_list<std::initializer_list<T>> values, const TensorOptions& options = {}) {
  return detail::from_literal<T>(values, options);
}
template <Element T>
[[nodiscard]] Tensor tensor(std::initializer_list<std::initializer_list<std::initializer_list<T>>> values,
                            const TensorOptions& options = {}) {
  return detail::from_literal<T>(values, options);
}

namespace detail {

template <class Row>
void measure_literal(const Row& row, Shape& shape) {
  if constexpr (requires { row.size(); }) {
    shape.push_back(static_cast<int64_t>(row.size()));
    if (row.size() > 0) measure_literal(*row.begin(), shape);
  }
}

template <class Row, class T>
void copy_literal(const Row& row, const int64_t* sizes, T*& next) {
  if constexpr (requires { row.size(); }) {
    check_literal_row(row.size(), *sizes);
    for (const auto& item : row) copy_literal(item, sizes + 1, next);
  } else {
    *next++ = row;
  }
}

template <Element T, class Row>
[[nodiscard]] Tensor from_literal(const Row& literal, const TensorOptions& options) {
  Shape shape;
  measure_literal(literal, shape);
  const Tensor result = empty(shape, {.dtype = dtype_of<T>()});
  T* next = static_cast<T*>(data_to_fill(result));
  copy_literal(literal, shape.begin(), next);
  return result.to(options.dtype.value_or(dtype_of<T>())).to(options.device.value_or(Device::cpu));
}

}  // namespace detail

}  // namespace ebb

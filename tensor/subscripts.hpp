#pragma once

// What Tensor::index() and index_put_() take: `x.index({rows, Slice(1, None), None, Ellipsis, -1})` is Python's
// `x[rows, 1:, None, ..., -1]`.

#include <ebb/tensor/elementwise.hpp>
#include <variant>

namespace ebb::indexing {

/// As a subscript, a new dimension of size 1. In a Slice, a part that is left out.
inline constexpr std::nullopt_t None = std::nullopt;  // NOLINT(readability-identifier-naming)

/// The type of Ellipsis.
struct EllipsisType {};
/// As many whole dimensions as the other subscripts leave.
inline constexpr EllipsisType Ellipsis;  // NOLINT(readability-identifier-naming)

/// Python's `start:stop:step`. The step is positive.
struct Slice {
  explicit Slice(std::optional<int64_t> first = None, std::optional<int64_t> end = None,
                 std::optional<int64_t> stride = None)
      : start(first.value_or(0)), stop(end), step(stride.value_or(1)) {}

  int64_t start;
  std::optional<int64_t> stop;
  int64_t step;
};

/// One subscript: an integer, a Slice, None, Ellipsis, a tensor of i32 or i64 positions, or a bool mask.
struct TensorIndex {
  template <std::integral T>
    requires(!std::same_as<T, bool>)
  TensorIndex(T position) : value(static_cast<int64_t>(position)) {}
  TensorIndex(const Slice& slice) : value(slice) {}
  TensorIndex(std::nullopt_t none) : value(none) {}
  TensorIndex(EllipsisType ellipsis) : value(ellipsis) {}
  TensorIndex(Tensor tensor) : value(std::move(tensor)) {}

  std::variant<int64_t, Slice, std::nullopt_t, EllipsisType, Tensor> value;
};

}  // namespace ebb::indexing

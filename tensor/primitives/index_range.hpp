#pragma once

#include <ebb/tensor/core/array.hpp>

namespace ebb::detail {

/// The indices that are valid along a dimension.
struct IndexRange {
  IndexRange(int64_t size, bool wraps) : low(wraps ? -size : 0), high(size) {}

  /// The first value of an i32 or i64 array on the CPU that is neither valid nor the exception.
  std::optional<int64_t> first_outside(Array index, std::optional<int64_t> exception = {}) const;

  int64_t low, high;
};

}  // namespace ebb::detail

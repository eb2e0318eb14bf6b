#pragma once

#include <ebb/tensor/detail/array.hpp>
#include <ebb/tensor/detail/loop.hpp>
#include <ebb/tensor/detail/primitives.hpp>

namespace ebb::detail {

/// The two loops of a Reduce. Both follow the source's memory, but a position counts in row-major order.
struct ReducePlan {
  enum Operand : uint8_t { kSource, kResult };

  ReducePlan(const Reduce& reduce, const Array& source);

  Loop kept;     // over the results
  Loop reduced;  // over the elements of each, in the source
};

}  // namespace ebb::detail

#pragma once

#include <ebb/tensor/core/array.hpp>
#include <ebb/tensor/core/loop.hpp>
#include <ebb/tensor/primitives/primitives.hpp>

namespace ebb::detail {

/// The two loops of a Reduce. Both follow the source's memory, but a position counts in row-major order.
struct ReducePlan {
  enum Operand : uint8_t { kSource, kResult };

  ReducePlan(const Reduce& reduce, const Array& source);

  Loop kept;     // over the results
  Loop reduced;  // over the elements of each, in the source
};

}  // namespace ebb::detail

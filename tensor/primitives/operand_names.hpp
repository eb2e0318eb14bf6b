#pragma once

// A primitive names its operands with constants of these types, as in `operands[Gemm::addend]`.

#include <cstddef>

namespace ebb::detail {

struct Input {
  size_t index;
};
struct Output {
  size_t index;
};

// A kernel gets these as pointers, which are null if the operand is absent.
struct OptionalInput {
  constexpr operator Input() const { return {index}; }
  size_t index;
};
struct OptionalOutput {
  constexpr operator Output() const { return {index}; }
  size_t index;
};

}  // namespace ebb::detail

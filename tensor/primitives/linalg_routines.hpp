#pragma once

// The operands of each Linalg. The inputs have the batch of the outputs.

#include <ebb/tensor/primitives/operand_names.hpp>

namespace ebb::detail::routine {

struct Lu {
  static constexpr Input a{0};
  static constexpr Output factors{0}, pivots{1}, status{2};  // the last two are i32
};

struct LuSolve {
  static constexpr Input b{0};
  static constexpr Input factors{1};    // column-major
  static constexpr Input pivots{2};     // with a last stride of 1
  static constexpr OptionalInput a{3};  // only to get the gradient
  static constexpr Output x{0};
};

struct SolveTriangular {
  static constexpr Input b{0}, a{1};  // A is column-major
  static constexpr Output x{0};
};

struct Cholesky {
  static constexpr Input a{0};
  static constexpr Output l{0};
};

struct Qr {
  static constexpr Input a{0};
  static constexpr Output r{0};
  static constexpr OptionalOutput q{1};
};

struct Eigh {
  static constexpr Input a{0};
  static constexpr Output values{0};
  static constexpr OptionalOutput vectors{1};
};

struct Svd {
  static constexpr Input a{0};
  static constexpr Output s{0};
  static constexpr OptionalOutput u{1}, vh{2};
};

/// Copies a value that has been computed from A outside the graph, and gives A its gradient by a rule of its own.
struct WithRule {
  static constexpr Input value{0}, a{1};
  static constexpr OptionalInput factors{2}, pivots{3};  // of A, for the rule
  static constexpr Output result{0};
};

}  // namespace ebb::detail::routine

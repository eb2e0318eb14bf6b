#pragma once

#include <ebb/tensor/core/loop.hpp>
#include <ebb/tensor/primitives/operands.hpp>

namespace ebb::detail::opencl {

/// A batch of products, result = alpha A B + beta result + bias, whose matrices are given by loops. A may be the
/// patches of a padded image. So this is each pass of a convolution, and any product that CLBlast lacks.
struct Contraction {
  struct Axis {
    int64_t size = 1;
    int64_t a = 0, b = 0, result = 0;  // the strides
  };

  Array a, b, result;
  /// Each gives an offset in A, one in the result or in B, and a distance down and across the image.
  Loop rows{}, depth{};
  Axis columns{}, batch{};
  /// The loops start at the `corner`, which lies at the offset `first`.
  Size2d image{1, 1}, corner{0, 0};
  int64_t first = 0;
  /// Whether A is 0 outside the image. If not, it has no terms there, which matters if B is not finite.
  bool is_padded = true;
  /// For each column of each batch.
  const Array* bias = nullptr;
  /// A beta of 0 reads no result.
  Scalar alpha = 1, beta = 0;
};

/// Halves are summed in f32, and rounded once.
void contract(const Contraction& work, Workspace& workspace);

}  // namespace ebb::detail::opencl

#pragma once

#include <ebb/tensor/tensor.hpp>
#include <string_view>

namespace ebb {

/// Sums of products in Einstein's notation: `einsum("bij,bjk->bik", {a, b})`.
///
/// A letter names a dimension, and `...` those that are left, which broadcast, as does a size of 1. A letter that
/// repeats within an operand takes its diagonal. Without `->`, the result has `...` and then the letters that occur
/// once, in ASCII order. Dtypes promote, and the result may be a view of a lone operand.
[[nodiscard]] Tensor einsum(std::string_view equation, const Tensors& operands);

}  // namespace ebb

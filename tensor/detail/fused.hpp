#pragma once

// The fused primitives, and the same in plain operations. Those forms give the second derivatives, and are the oracles
// of the tests. Operands may have any layout and floating-point dtype, but must have elements.

#include <ebb/tensor/detail/primitives.hpp>
#include <ebb/tensor/tensor.hpp>

namespace ebb::detail {

struct Normalized {
  Tensor values;
  Tensor statistics;
};

Normalized normalize(const Norm& primitive, const Tensor& source, const Tensor& weight, const Tensor& bias);
Tensor normalize_composed(const Norm& primitive, const Tensor& source, const Tensor& weight, const Tensor& bias);

struct RecurrentOperands {
  Tensor inputs, weight, bias, initial, lengths;
};

Tensor recur(const Recurrent& primitive, const RecurrentOperands& operands);
Tensor recur_composed(const Recurrent& primitive, const RecurrentOperands& operands);

}  // namespace ebb::detail

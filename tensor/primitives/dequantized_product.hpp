#pragma once

#include <ebb/tensor/primitives/operands.hpp>

namespace ebb::detail {

/// A QuantizedLinear for any backend: it dequantizes a part of the weight at a time, and multiplies by that.
void multiply_dequantized(const QuantizedLinear& linear, const Operands& operands, Workspace& workspace,
                          void (*dequantize)(const Dequantize&, const Operands&, Workspace&),
                          void (*gemm)(const Gemm&, const Operands&, Workspace&), int64_t part_size);

}  // namespace ebb::detail

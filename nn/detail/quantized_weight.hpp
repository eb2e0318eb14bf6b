#pragma once

#include <ebb/nn/detail/interception.hpp>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/core/layout.hpp>
#include <ebb/tensor/primitives/quantized_blocks.hpp>
#include <ebb/tensor/tensor.hpp>

namespace ebb::detail {

inline bool is_quantized(const Tensor& weight) {
  return weight.dtype() == DType::i8 && weight.dim() == 3 && weight.size(0) > 0 && weight.size(1) > 0 &&
         (weight.size(2) == block_bytes(8) || weight.size(2) == block_bytes(4));
}

/// Whether its rows can have so many values.
inline bool has_columns(const Tensor& quantized, int64_t columns) {
  return columns > (quantized.size(1) - 1) * kBlockValues && columns <= quantized.size(1) * kBlockValues;
}

/// The blocks do not tell the exact number of a weight's columns, but its layer knows it.
inline void check_quantized_width(std::string_view op, const nn::Module& layer, const Tensor& weight,
                                  const Tensor& input) {
  const int64_t columns = ModuleSurgery::quantized_columns(layer, weight);
  check(columns == 0 || (input.dim() > 0 && input.size(-1) == columns), op, "the quantized weight takes ", columns,
        " features, but the input has shape ", input.shape());
}

/// An Embedding has no input to take its result's dtype from. So it keeps a number of that dtype under this name, which
/// is converted, saved and copied like any buffer.
inline constexpr std::string_view kDtypeSample = "weight_dtype";

/// The blocks of a contiguous f32 matrix on the CPU. False if a value is not finite, or too large for a scale in f16.
bool round_to_blocks(const Tensor& values, const Tensor& blocks);

}  // namespace ebb::detail

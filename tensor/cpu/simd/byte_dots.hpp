#pragma once

// The innermost loops of a product with a quantized weight. Each block's dot product is exact, in integers.

#include <array>
#include <ebb/tensor/primitives/quantized_blocks.hpp>

namespace ebb::detail::cpu {

/// 32 values of the source, rounded to 8 bits.
struct SourceBlock {
  std::array<int8_t, kBlockValues> values;
  float scale;
  /// What a dot product starts from. It makes up for weights that the instructions take as unsigned.
  int32_t start;
};

/// Some rows of a quantized weight, over some of their blocks.
struct WeightRows {
  const uint8_t* first;
  int64_t rows, blocks, row_stride;
  bool has_nibbles;
};

struct ByteDotKernels {
  int64_t panel_width;
  /// Rounds whole blocks. Their `start` suits only weights with, or only those without, nibbles.
  void (*round_source)(const float* values, int64_t blocks, bool for_nibbles, SourceBlock* result);
  /// The product of each row with one row of the source.
  void (*dot_rows)(const WeightRows& weight, const SourceBlock* source, float* results);
  /// Writes each row as 32 bytes to a block, in the form that the instructions take.
  void (*unpack)(const WeightRows& weight, uint8_t* bytes, int64_t stride);
  /// Adds to [rows, panel_width] sums. The panel has those bytes as [blocks × 8, panel_width] words, and its scales as
  /// [blocks, panel_width].
  using AddPanel = void (*)(const SourceBlock* source, int64_t source_stride, int64_t rows, const int32_t* words,
                            const float* scales, int64_t blocks, float* sums);
  AddPanel add_panel, add_nibble_panel;
};

/// Null without VNNI, AVX2 or Arm's dot products.
const ByteDotKernels* byte_dot_kernels();

}  // namespace ebb::detail::cpu

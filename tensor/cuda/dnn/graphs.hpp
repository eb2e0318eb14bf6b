#pragma once

// Ebb's primitives as graphs. Making one needs no GPU.

#include <ebb/tensor/cuda/conv_roles.hpp>
#include <ebb/tensor/cuda/dnn/operation_graph.hpp>

namespace ebb::detail::cuda::dnn {

/// How much of what follows a forward pass is in its graph.
enum class ConvTail : uint8_t { none, bias, bias_relu };

/// Its operands are the input, the weight, the output and the bias. The first three are dense in one order.
OperationGraph convolution_graph(const Conv& conv, const ConvRoles<Array>& arrays, ConvTail tail);

/// The operands of attention's two graphs.
struct FlashArrays {
  enum Place : uint8_t {
    // clang-format off
    kQueries, kKeys, kValues, kMask, kSeed, kResult, kLogSums,
    kUpstream, kQueriesGrad, kKeysGrad, kValuesGrad,
    kOffset,                      // i64 0, with a seed
    kQueryLengths, kKeyLengths,  // i32 [batch, 1, 1, 1]
    kPlaces,
    // clang-format on
  };

  /// For an attention over these four, of which the mask may be null. The layouts are the usual ones, and an operand
  /// that cuDNN could not read where it lies is dense.
  static FlashArrays usual(const FlashAttention& flash, ArrayList inputs, bool is_backward);
  /// Whether cuDNN can take an array of four dimensions where it lies.
  static bool suits(const Array& array);

  const Array& operator[](size_t place) const {
    return at[place].value();
  }  // NOLINT(bugprone-unchecked-optional-access)

  std::array<std::optional<Array>, kPlaces> at;
};

/// It is the backward pass if there is an upstream gradient. The scale follows the arrays, as a float on the host.
OperationGraph attention_graph(const FlashAttention& flash, const FlashArrays& arrays, bool is_deterministic);

}  // namespace ebb::detail::cuda::dnn

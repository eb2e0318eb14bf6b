#pragma once

#include <ebb/nn/module.hpp>

namespace ebb::nn {

/// For quantize().
struct QuantizeOptions {
  /// 8 or 4.
  int bits = 8;
  /// Dotted names of submodules that stay as they are, with all below them.
  std::vector<std::string> exclude{};
};

/// Rounds the weights of the model's Linear, Embedding and MultiheadAttention layers in place, with a scale for each 32
/// values of a row. They become buffers of i8, and no longer train. Gradients still pass through to the inputs.
/// Weights from Module::add_linear_weight() count too.
/// To load a model that was saved so, build it under skip_init() and quantize it before load_state_dict().
void quantize(Module& model, const QuantizeOptions& options = {});

/// One floating-point matrix [rows, columns] as i8 [rows, ceil(columns / 32), 34 or 18]. linear() takes that as a
/// weight.
[[nodiscard]] Tensor quantize(const Tensor& weight, const QuantizeOptions& options = {});

/// The numbers [rows, columns] that a quantized weight stands for.
[[nodiscard]] Tensor dequantize(const Tensor& weight, int64_t columns, DType dtype = DType::f32);

}  // namespace ebb::nn

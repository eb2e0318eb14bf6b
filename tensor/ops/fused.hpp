#pragma once

// The fused primitives, and the same in plain operations. Those composed forms run where a backend lacks the
// kernel, give the second derivatives, and are the oracles of the tests. Operands may have any layout and
// floating-point dtype, but must have elements.

#include <ebb/tensor/primitives/primitives.hpp>
#include <ebb/tensor/tensor.hpp>

namespace ebb::detail {

struct Normalized {
  Tensor values;
  Tensor statistics;
};

/// The values have `dtype`, which is the source's, or f32 for a half.
Normalized normalize(const Norm& primitive, const Tensor& source, const Tensor& weight, const Tensor& bias,
                     DType dtype);
/// The same where the backend supports it.
Normalized run_norm(const Norm& primitive, const Tensor& source, const Tensor& weight, const Tensor& bias, DType dtype);
Tensor normalize_composed(const Norm& primitive, const Tensor& source, const Tensor& weight, const Tensor& bias);

struct RecurrentOperands {
  Tensor inputs, weight, bias, initial, lengths;
};

/// Under autocast, halves give f32.
Tensor recur(Recurrent primitive, const RecurrentOperands& operands);
Tensor recur_composed(const Recurrent& primitive, const RecurrentOperands& operands);

/// For a primitive with dropout, one for each row of `scores` [..., queries, keys]. Otherwise undefined.
Tensor draw_seeds(double dropout, Shape scores, Device device);
/// Where the backend supports it. The operands have four dimensions and one batch, but for the mask, which is added and
/// gets no gradient.
Tensor attend(const Attention& primitive, const Tensor& queries, const Tensor& keys, const Tensor& values,
              const Tensor& mask, const Tensor& seeds = {});
/// The same for FlashAttention. The mask is bool, or has any values in f32.
bool supports_flash(const FlashAttention& primitive, const Tensor& queries, const Tensor& keys, const Tensor& values,
                    const Tensor& mask);
Tensor attend_in_halves(const FlashAttention& primitive, const Tensor& queries, const Tensor& keys,
                        const Tensor& values, const Tensor& mask);
/// Keys or values [..., groups, rows, columns] in a form that broadcasts to `heads`, which is a multiple of `groups`.
Tensor repeat_heads(const Tensor& operand, int64_t heads);
/// The weights [..., queries, keys] of operands that broadcast, after dropout.
Tensor attention_weights(const Attention& primitive, const Tensor& queries, const Tensor& keys, const Tensor& mask,
                         const Tensor& seeds);
Tensor attend_composed(const Attention& primitive, const Tensor& queries, const Tensor& keys, const Tensor& values,
                       const Tensor& mask, const Tensor& seeds = {});
/// [queries, keys], and true where causal attention may look.
Tensor causal_pattern(const Tensor& queries, const Tensor& keys, int64_t first_query);
/// Uninitialized [batch, heads, rows, columns], with the heads within the rows if `model` has them so.
Tensor allocate_heads(const Shape& shape, const Tensor& model);
/// `operand`, or a copy whose last stride is 1.
Tensor with_dense_rows(const Tensor& operand);

}  // namespace ebb::detail

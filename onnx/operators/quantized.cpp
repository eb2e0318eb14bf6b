#include <ebb/onnx/operators/table.hpp>
#include <ebb/tensor/autocast.hpp>
#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/math.hpp>
#include <ebb/tensor/matmul.hpp>
#include <ebb/tensor/rearranging.hpp>
#include <ebb/tensor/reduction.hpp>

namespace ebb::detail::onnx {
namespace {

/// A scale or a zero point, so that it broadcasts with `x`: one for all, for each position of the axis, or for each
/// block.
Tensor spread_over(const Call& call, const Tensor& given, const Tensor& x) {
  if (!given.defined() || given.numel() == 1) return given.defined() ? given.reshape({}) : given;
  const int64_t axis = call.axis(x, 1);
  const int64_t block = call.integer("block_size");
  return block == 0 ? along(given, axis, x.dim())
                    : repeat_interleave(given, std::min(block, x.size(axis)), axis).slice(axis, 0, x.size(axis));
}

Tensor less_zero(const Tensor& x, const Tensor& zero, DType dtype) {
  return zero.defined() ? x.to(dtype) - zero.to(dtype) : x.to(dtype);
}

Tensor saturated(const Tensor& steps, const Tensor& zero, DType dtype) {
  expect(dtype == DType::u8 || dtype == DType::i8, "it cannot quantize to ", dtype);
  const Tensor whole = zero.defined() ? round(steps) + zero : round(steps);
  return (dtype == DType::u8 ? clamp(whole, 0, 255) : clamp(whole, -128, 127)).to(dtype);
}

Values run_quantize(const Call& call) {
  const Tensor x = call[0];
  const DType dtype = call.has(2) ? call[2].dtype() : call.dtype("output_dtype", DType::u8);
  const DType precision = call.dtype("precision", call[1].dtype());
  return {
      saturated(x.to(precision) / spread_over(call, call[1], x).to(precision), spread_over(call, call[2], x), dtype)};
}

Values run_dequantize(const Call& call) {
  const Tensor x = call[0];
  const Tensor steps = less_zero(x, spread_over(call, call[2], x), DType::f32);
  return {(steps * spread_over(call, call[1], x)).to(call.dtype("output_dtype", call[1].dtype()))};
}

Values run_dynamic_quantize(const Call& call) {
  const Tensor x = call[0].detach();
  const Tensor low = clamp(amin(x), {}, 0);
  const Tensor range = clamp(amax(x), 0) - low;
  const Tensor scale = where(range == 0, 1, range / 255);
  const Tensor zero = saturated(-low / scale, {}, DType::u8);
  return {saturated(x / scale, zero, DType::u8), scale, zero};
}

/// A vector has one number for each row.
Tensor by_rows(const Tensor& given) {
  return given.defined() && given.dim() == 1 && given.numel() > 1 ? given.unsqueeze(1) : given;
}

/// The sums are exact: in f32 while they stay below 2²⁴, and in integers from there.
Tensor integer_product(const Tensor& a, const Tensor& a_zero, const Tensor& b, const Tensor& b_zero) {
  constexpr int64_t kExactDepth = 256;
  const Autocast off({.enabled = false});
  const Tensor left = less_zero(a, by_rows(a_zero), DType::f32);
  const Tensor right = less_zero(b, b_zero, DType::f32);
  const int64_t depth = b.dim() > 1 ? -2 : 0;
  expect(left.size(-1) == right.size(depth), "cannot multiply ", a.shape(), " by ", b.shape());
  Tensor sums;
  for (int64_t k = 0; k == 0 || k < left.size(-1); k += kExactDepth) {
    const Tensor part =
        matmul(left.slice(-1, k, k + kExactDepth), right.slice(depth, k, k + kExactDepth)).to(DType::i32);
    sums = k == 0 ? part : sums + part;
  }
  return sums;
}

Tensor integer_convolution(const Call& call, const Tensor& x, const Tensor& x_zero, const Tensor& w,
                           const Tensor& w_zero) {
  const Tensor filters = less_zero(w, w_zero.defined() ? along(w_zero, 0, w.dim()) : w_zero, DType::f64);
  return round(convolve(call, less_zero(x, x_zero, DType::f64), filters, {}));
}

Values run_linear_matmul(const Call& call) {
  const Tensor scale = by_rows(call[1]).to(DType::f32) * call[4].to(DType::f32) / call[6].to(DType::f32);
  return {
      saturated(integer_product(call[0], call[2], call[3], call[5]).to(DType::f32) * scale, call[7], call[7].dtype())};
}

Values run_linear_conv(const Call& call) {
  Tensor sums = integer_convolution(call, call[0], call[2], call[3], call[5]);
  if (call.has(8)) sums = sums + along(call[8], 1, sums.dim());
  return {saturated(sums.to(DType::f32) * along(call[1] * call[4] / call[6], 1, sums.dim()), call[7], call[7].dtype())};
}

}  // namespace

Operators quantized_operators() {
  return {
      {"ConvInteger", 2, kConvAttributes,
       [](const Call& c) -> Values { return {integer_convolution(c, c[0], c[2], c[1], c[3]).to(DType::i32)}; }},
      {"DequantizeLinear", 2, "axis block_size output_dtype=type", run_dequantize},
      {"DynamicQuantizeLinear", 1, "", run_dynamic_quantize},
      {"MatMulInteger", 2, "", [](const Call& c) -> Values { return {integer_product(c[0], c[2], c[1], c[3])}; }},
      {"QLinearConv", 8, kConvAttributes, run_linear_conv},
      {"QLinearMatMul", 8, "", run_linear_matmul},
      {"QuantizeLinear", 2, "axis block_size output_dtype=type precision=type saturate", run_quantize},
  };
}

}  // namespace ebb::detail::onnx

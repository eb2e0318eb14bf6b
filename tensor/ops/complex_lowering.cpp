#include <cmath>
#include <ebb/tensor/autocast.hpp>
#include <ebb/tensor/complex.hpp>
#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/grad_mode.hpp>
#include <ebb/tensor/logic.hpp>
#include <ebb/tensor/ops/complex_math.hpp>
#include <ebb/tensor/ops/operations.hpp>

namespace ebb::detail {
namespace {

[[noreturn]] void refuse(std::string_view op) {
  fail(op, "not defined for complex tensors; take real(), imag() or abs() first");
}

Parts number(Scalar value, DType complex_dtype) {
  const TensorOptions options{part_dtype(complex_dtype)};
  return {full({}, value, options), zeros({}, options)};
}

void copy_parts(const Tensor& source, const Tensor& result) {
  if (result.dtype() == DType::boolean) return dispatch(Copy{}, {source != 0}, {result});
  check(is_complex(result.dtype()), "to", source.dtype(), " as ", result.dtype(),
        " would lose the imaginary part; take real() or abs() first");
  store(is_complex(source.dtype()) ? parts_of(source) : Parts{source, zeros({})}, result);
}

void run_map(const Map& map, TensorList inputs, const Tensor& result) {
  const auto in = [&](size_t i) { return inputs[i].defined() ? parts_of(inputs[i]) : number(map.constant, map.dtype); };
  switch (map.op) {
    case MapOp::neg: return store({-in(0).re, -in(0).im}, result);
    case MapOp::add: return store(in(0) + in(1), result);
    case MapOp::sub: return store(in(0) - in(1), result);
    case MapOp::mul: return store(in(0) * in(1), result);
    case MapOp::div: return store(in(0) / in(1), result);
    case MapOp::addcmul: return store(in(0) + in(1) * in(2), result);
    case MapOp::exp: return store(exponential(in(0)), result);
    case MapOp::log: return store(logarithm(in(0)), result);
    case MapOp::sqrt: return store(square_root(in(0)), result);
    case MapOp::where: return store(choose(inputs[0], in(1), in(2)), result);
    case MapOp::eq: return dispatch(Copy{}, {(in(0).re == in(1).re) & (in(0).im == in(1).im)}, {result});
    case MapOp::ne: return dispatch(Copy{}, {(in(0).re != in(1).re) | (in(0).im != in(1).im)}, {result});
    case MapOp::pow: {
      constexpr double kMostFactors = 100;
      const double exponent = map.constant.real();
      const bool is_product =
          !inputs[1].defined() && exponent == std::round(exponent) && std::abs(exponent) <= kMostFactors;
      return store(is_product ? power(in(0), static_cast<int64_t>(exponent)) : power(in(0), in(1)), result);
    }
    default: refuse(info(map.op).name);
  }
}

void multiply(const Gemm& product, const Call& call) {
  const auto dense = [](const Tensor& factor) { return Parts{real(factor).clone(), imag(factor).clone()}; };
  const Parts a = dense(call[Gemm::a]);
  const Parts b = dense(call[Gemm::b]);
  const Parts addend = call[Gemm::addend].defined() ? parts_of(call[Gemm::addend]) : Parts{};
  const auto scaled_by = [&](Scalar alpha) {
    return Gemm{.alpha = alpha, .transposes_a = product.transposes_a, .transposes_b = product.transposes_b};
  };
  store({gemm(scaled_by(-product.alpha.real()), a.im, b.im, gemm(product, a.re, b.re, addend.re)),
         gemm(scaled_by(product.alpha), a.im, b.re, gemm(product, a.re, b.im, addend.im))},
        call[Gemm::result]);
}

/// Whether the primitive treats each part as it would a real tensor. Of reductions, only sums get this far.
bool is_linear(const Primitive& primitive) {
  if (const auto* scan = std::get_if<Scan>(&primitive)) return scan->op == ScanOp::sum;
  if (const auto* scatter = std::get_if<Scatter>(&primitive))
    return scatter->op == ScatterOp::add || scatter->op == ScatterOp::overwrite;
  return std::holds_alternative<Reduce>(primitive) || std::holds_alternative<Gather>(primitive) ||
         std::holds_alternative<Flip>(primitive);
}

/// Whether it does the same to both parts, element by element, so that they need not be taken apart.
bool works_on_pairs(const Call& call) {
  const auto* map = std::get_if<Map>(&call.primitive);
  const bool adds = map != nullptr && (map->op == MapOp::add || map->op == MapOp::sub || map->op == MapOp::neg);
  const auto is_alike = [&](const Tensor& x) { return x.defined() && x.dtype() == call.outputs[0].dtype(); };
  return (adds || std::holds_alternative<Copy>(call.primitive)) && call.outputs[0].dim() < kMaxRank &&
         std::ranges::all_of(call.inputs, is_alike);
}

void run_on_pairs(const Call& call) {
  Primitive primitive = call.primitive;
  if (auto* map = std::get_if<Map>(&primitive)) map->dtype = part_dtype(map->dtype);
  Tensors inputs;
  for (const Tensor& input : call.inputs) inputs.push_back(as_pairs(input));
  dispatch(primitive, inputs, {as_pairs(call.outputs[0])});
}

Tensor run_on_part(const Call& call, Tensor (*part)(const Tensor&)) {
  Tensors inputs;
  for (const Tensor& input : call.inputs)
    inputs.push_back(input.defined() && is_complex(input.dtype()) ? part(input).contiguous() : input);
  Tensor result = empty_like(part(call.outputs[0]));
  dispatch(call.primitive, inputs, {result});
  return result;
}

}  // namespace

void run_on_parts(const Call& call) {
  const auto& [primitive, inputs, outputs] = call;
  const NoGrad no_grad;  // the call as a whole gets a node
  const Autocast off({.enabled = false});
  const Tensor& result = outputs[0];
  if (std::holds_alternative<Fourier>(primitive) || works_on_pairs(call)) return run_on_pairs(call);
  if (const auto* fill = std::get_if<Fill>(&primitive)) return store(number(fill->value, result.dtype()), result);
  if (std::holds_alternative<Copy>(primitive)) return copy_parts(call[Copy::source], result);
  if (const auto* map = std::get_if<Map>(&primitive)) return run_map(*map, inputs, result);
  if (const auto* product = std::get_if<Gemm>(&primitive)) return multiply(*product, call);
  if (!is_linear(primitive)) refuse(name_of(primitive));
  store({run_on_part(call, real), run_on_part(call, imag)}, result);
}

}  // namespace ebb::detail

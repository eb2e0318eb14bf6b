#pragma once

#include <array>
#include <concepts>
#include <cstdint>
#include <numbers>
#include <string_view>

namespace ebb::detail {

/// The elementwise operations. Each has a row below, a line in formulas.inl and a derivative rule.
enum class MapOp : uint8_t {
  // clang-format off
  neg, abs, sign, relu, exp, log, sqrt, tanh, sigmoid, add, sub, mul, div, pow, eq, ne, lt, le, gt, ge, where,
  // (upstream gradient, the function's result)
  relu_grad, tanh_grad, sigmoid_grad,
  rsqrt, minimum, maximum, leaky_relu, addcmul,
  clamp, whole_pow,
  // The gradients from here on take (upstream gradient, the function's arguments).
  gelu, gelu_grad, gelu_tanh, gelu_tanh_grad, silu, silu_grad, leaky_relu_grad,
  relu6, relu6_grad, hardsigmoid, hardsigmoid_grad, hardswish, hardswish_grad,
  // The rest are less common.
  elu, elu_grad, selu, logsigmoid, softplus, mish, lerp, nan_to_num, huber, binary_cross_entropy, share_of, logaddexp3,
  angle, logistic_loss, logistic_slope,
  // These are functions of the C library, or like them.
  sin, cos, tan, asin, acos, atan, sinh, cosh, asinh, acosh, atanh, erf, erfc, log1p, expm1, log2, log10, lgamma,
  digamma, trigamma, floor, ceil, trunc, round, atan2, hypot, remainder, fmod, floor_divide, bitwise_and, bitwise_or,
  bitwise_xor, bitwise_left_shift, bitwise_right_shift,
  // clang-format on
};

/// Those that a backend with a limit on its size spends most code on.
inline constexpr auto kCommonOps = static_cast<size_t>(MapOp::elu);
constexpr bool is_common(MapOp op) { return static_cast<size_t>(op) < kCommonOps; }

enum class MapKind : uint8_t {
  any,        // keeps the operands' common dtype
  numeric,    // the same, and refuses bool
  real,       // turns integers into f32
  integral,   // refuses floating point
  predicate,  // gives bool
};

struct MapInfo {
  MapOp op;
  std::string_view name;
  size_t arity;
  MapKind kind;
};

inline constexpr double kNormalPeak = std::numbers::inv_sqrtpi / std::numbers::sqrt2;
inline constexpr double kGeluLinear = 4 * kNormalPeak;
inline constexpr double kGeluCubic = 0.044715 * kGeluLinear;
inline constexpr double kSeluAlpha = 1.6732632423543772;
inline constexpr double kSeluScale = 1.0507009873554805;
/// What a logarithm in binary_cross_entropy stops at.
inline constexpr double kLeastLog = -100;

inline constexpr size_t kMaxArity = 3;

inline constexpr auto kMapOps = std::to_array<MapInfo>({
    {MapOp::neg, "neg", 1, MapKind::numeric},
    {MapOp::abs, "abs", 1, MapKind::numeric},
    {MapOp::sign, "sign", 1, MapKind::any},
    {MapOp::relu, "relu", 1, MapKind::numeric},
    {MapOp::exp, "exp", 1, MapKind::real},
    {MapOp::log, "log", 1, MapKind::real},
    {MapOp::sqrt, "sqrt", 1, MapKind::real},
    {MapOp::tanh, "tanh", 1, MapKind::real},
    {MapOp::sigmoid, "sigmoid", 1, MapKind::real},
    {MapOp::add, "add", 2, MapKind::any},
    {MapOp::sub, "sub", 2, MapKind::numeric},
    {MapOp::mul, "mul", 2, MapKind::any},
    {MapOp::div, "div", 2, MapKind::real},
    {MapOp::pow, "pow", 2, MapKind::any},
    {MapOp::eq, "eq", 2, MapKind::predicate},
    {MapOp::ne, "ne", 2, MapKind::predicate},
    {MapOp::lt, "lt", 2, MapKind::predicate},
    {MapOp::le, "le", 2, MapKind::predicate},
    {MapOp::gt, "gt", 2, MapKind::predicate},
    {MapOp::ge, "ge", 2, MapKind::predicate},
    {MapOp::where, "where", 3, MapKind::any},
    {MapOp::relu_grad, "relu_grad", 2, MapKind::real},
    {MapOp::tanh_grad, "tanh_grad", 2, MapKind::real},
    {MapOp::sigmoid_grad, "sigmoid_grad", 2, MapKind::real},
    {MapOp::rsqrt, "rsqrt", 1, MapKind::real},
    {MapOp::minimum, "minimum", 2, MapKind::any},
    {MapOp::maximum, "maximum", 2, MapKind::any},
    {MapOp::leaky_relu, "leaky_relu", 2, MapKind::real},
    {MapOp::addcmul, "addcmul", 3, MapKind::numeric},
    {MapOp::clamp, "clamp", 3, MapKind::any},
    {MapOp::whole_pow, "pow", 2, MapKind::any},
    {MapOp::gelu, "gelu", 1, MapKind::real},
    {MapOp::gelu_grad, "gelu_grad", 2, MapKind::real},
    {MapOp::gelu_tanh, "gelu_tanh", 1, MapKind::real},
    {MapOp::gelu_tanh_grad, "gelu_tanh_grad", 2, MapKind::real},
    {MapOp::silu, "silu", 1, MapKind::real},
    {MapOp::silu_grad, "silu_grad", 2, MapKind::real},
    {MapOp::leaky_relu_grad, "leaky_relu_grad", 3, MapKind::real},
    {MapOp::relu6, "relu6", 1, MapKind::numeric},
    {MapOp::relu6_grad, "relu6_grad", 2, MapKind::real},
    {MapOp::hardsigmoid, "hardsigmoid", 1, MapKind::real},
    {MapOp::hardsigmoid_grad, "hardsigmoid_grad", 2, MapKind::real},
    {MapOp::hardswish, "hardswish", 1, MapKind::real},
    {MapOp::hardswish_grad, "hardswish_grad", 2, MapKind::real},
    {MapOp::elu, "elu", 2, MapKind::real},
    {MapOp::elu_grad, "elu_grad", 3, MapKind::real},
    {MapOp::selu, "selu", 1, MapKind::real},
    {MapOp::logsigmoid, "logsigmoid", 1, MapKind::real},
    {MapOp::softplus, "softplus", 3, MapKind::real},
    {MapOp::mish, "mish", 1, MapKind::real},
    {MapOp::lerp, "lerp", 3, MapKind::real},
    {MapOp::nan_to_num, "nan_to_num", 3, MapKind::real},
    {MapOp::huber, "huber", 2, MapKind::real},
    {MapOp::binary_cross_entropy, "binary_cross_entropy", 2, MapKind::real},
    {MapOp::share_of, "share_of", 2, MapKind::real},
    {MapOp::logaddexp3, "logaddexp3", 3, MapKind::real},
    {MapOp::angle, "angle", 1, MapKind::real},
    {MapOp::logistic_loss, "binary_cross_entropy_with_logits", 3, MapKind::real},
    {MapOp::logistic_slope, "logistic_slope", 3, MapKind::real},
    {MapOp::sin, "sin", 1, MapKind::real},
    {MapOp::cos, "cos", 1, MapKind::real},
    {MapOp::tan, "tan", 1, MapKind::real},
    {MapOp::asin, "asin", 1, MapKind::real},
    {MapOp::acos, "acos", 1, MapKind::real},
    {MapOp::atan, "atan", 1, MapKind::real},
    {MapOp::sinh, "sinh", 1, MapKind::real},
    {MapOp::cosh, "cosh", 1, MapKind::real},
    {MapOp::asinh, "asinh", 1, MapKind::real},
    {MapOp::acosh, "acosh", 1, MapKind::real},
    {MapOp::atanh, "atanh", 1, MapKind::real},
    {MapOp::erf, "erf", 1, MapKind::real},
    {MapOp::erfc, "erfc", 1, MapKind::real},
    {MapOp::log1p, "log1p", 1, MapKind::real},
    {MapOp::expm1, "expm1", 1, MapKind::real},
    {MapOp::log2, "log2", 1, MapKind::real},
    {MapOp::log10, "log10", 1, MapKind::real},
    {MapOp::lgamma, "lgamma", 1, MapKind::real},
    {MapOp::digamma, "digamma", 1, MapKind::real},
    {MapOp::trigamma, "trigamma", 1, MapKind::real},
    {MapOp::floor, "floor", 1, MapKind::real},
    {MapOp::ceil, "ceil", 1, MapKind::real},
    {MapOp::trunc, "trunc", 1, MapKind::real},
    {MapOp::round, "round", 1, MapKind::real},
    {MapOp::atan2, "atan2", 2, MapKind::real},
    {MapOp::hypot, "hypot", 2, MapKind::real},
    {MapOp::remainder, "remainder", 2, MapKind::numeric},
    {MapOp::fmod, "fmod", 2, MapKind::numeric},
    {MapOp::floor_divide, "floor_divide", 2, MapKind::numeric},
    {MapOp::bitwise_and, "bitwise_and", 2, MapKind::integral},
    {MapOp::bitwise_or, "bitwise_or", 2, MapKind::integral},
    {MapOp::bitwise_xor, "bitwise_xor", 2, MapKind::integral},
    {MapOp::bitwise_left_shift, "bitwise_left_shift", 2, MapKind::integral},
    {MapOp::bitwise_right_shift, "bitwise_right_shift", 2, MapKind::integral},
});

constexpr const MapInfo& info(MapOp op) { return kMapOps[static_cast<size_t>(op)]; }

static_assert(
    [] {
      for (const MapInfo& row : kMapOps) {
        if (&info(row.op) != &row) return false;
      }
      return true;
    }(),
    "kMapOps must follow the order of MapOp");

/// Whether `op` can meet values of T. Integers reach a real operation as f32.
template <MapOp op, class T>
inline constexpr bool kApplies = info(op).kind != (std::floating_point<T> ? MapKind::integral : MapKind::real);

}  // namespace ebb::detail

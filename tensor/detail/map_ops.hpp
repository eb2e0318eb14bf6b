#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace ebb::detail {

/// The elementwise operations. Each has a row below, a line in formulas.inl and a derivative rule.
enum class MapOp : uint8_t {
  neg,
  abs,
  sign,
  relu,
  exp,
  log,
  sqrt,
  tanh,
  sigmoid,
  add,
  sub,
  mul,
  div,
  pow,
  eq,
  ne,
  lt,
  le,
  gt,
  ge,
  where,
  relu_grad,
  tanh_grad,
  sigmoid_grad,  // (upstream gradient, the function's result)
};

enum class MapKind : uint8_t {
  any,        // keeps the operands' common dtype
  numeric,    // the same, and refuses bool
  real,       // turns integers into f32
  predicate,  // gives bool
};

struct MapInfo {
  MapOp op;
  std::string_view name;
  size_t arity;
  MapKind kind;
};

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

/// A negative power is 0 unless the base is 1 or -1, as in PyTorch.
constexpr int64_t integer_power(int64_t base, int64_t exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  if (exponent < 0) return exponent % 2 == 0 ? 1 : base;
  uint64_t result = 1;
  for (auto square = static_cast<uint64_t>(base); exponent > 0; exponent /= 2, square *= square) {
    if (exponent % 2 == 1) result *= square;
  }
  return static_cast<int64_t>(result);
}

}  // namespace ebb::detail

#pragma once

// How the rows of the table are written. Each rows_*.cpp has those of one family.

#include <ebb/ebb.hpp>

#include "operations/table.hpp"

namespace ebb::test {

inline Input real(const Shape& shape) { return {shape}; }
inline Input positive(const Shape& shape) { return {shape, Input::Kind::positive}; }
inline Input index(const Shape& shape, int64_t limit) { return {shape, Input::Kind::index, limit}; }
inline Input mask(const Shape& shape) { return {shape, Input::Kind::mask}; }

/// For a row of several operations, which would round a half several times.
inline Tensor wide(const Tensor& x) {
  return x.dtype() == DType::f16 || x.dtype() == DType::bf16 ? x.to(DType::f32) : x;
}
inline Tensor rounded_as(const Tensor& x, const Tensor& result) {
  return wide(x).dtype() != x.dtype() && result.dtype() == DType::f32 ? result.to(x.dtype()) : result;
}

inline constexpr auto kAll = Operation::Dtypes::all;
inline constexpr auto kFloats = Operation::Dtypes::floats;

#define OP(...)                                                                                       \
  [](const Tensor& a, [[maybe_unused]] const Tensor& b, [[maybe_unused]] const Tensor& c) -> Tensor { \
    return __VA_ARGS__;                                                                               \
  }

/// For a row with statements. They change `y`, which starts as a copy of `a`, and is the result.
#define WRITES(...)                                                                                   \
  [](const Tensor& a, [[maybe_unused]] const Tensor& b, [[maybe_unused]] const Tensor& c) -> Tensor { \
    Tensor y = a.clone();                                                                             \
    __VA_ARGS__;                                                                                      \
    return y;                                                                                         \
  }

std::vector<Operation> view_rows();
std::vector<Operation> subscript_rows();
std::vector<Operation> elementwise_rows();
std::vector<Operation> reduction_rows();
std::vector<Operation> product_rows();
std::vector<Operation> layer_rows();
std::vector<Operation> loss_rows();
std::vector<Operation> toolbox_rows();
std::vector<Operation> spectrum_rows();
std::vector<Operation> distribution_rows();

}  // namespace ebb::test

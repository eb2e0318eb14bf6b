#pragma once

// How the rows of the table are written. Each rows_*.cpp has those of one family.

#include <ebb/ebb.hpp>

#include "operations/table.hpp"

namespace ebb::test {

inline Input real(const Shape& shape) { return {shape}; }
inline Input positive(const Shape& shape) { return {shape, Input::Kind::positive}; }
inline Input index(const Shape& shape, int64_t limit) { return {shape, Input::Kind::index, limit}; }
inline Input mask(const Shape& shape) { return {shape, Input::Kind::mask}; }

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

}  // namespace ebb::test

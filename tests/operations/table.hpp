#pragma once

// The table of operations. One row gives an operation all the checks of table_test.cpp.
// After changing a row, run tests/fixtures/generate.py, which has PyTorch evaluate it.

#include <ebb/tensor/tensor.hpp>
#include <string>

namespace ebb::test {

/// Stands for a size in a shape. Each row is tried with 3, 1 and 0 for it.
inline constexpr int64_t N = -1;

struct Input {
  enum class Kind : uint8_t { real, positive, index, mask };

  Shape shape;
  Kind kind = Kind::real;
  int64_t limit = 0;  // of an index
};

struct Operation {
  enum class Dtypes : uint8_t { all, floats };

  std::string name;
  std::vector<Input> inputs;
  /// A Python expression in a, b and c, with the names of fixtures/expressions.py. Or statements that change y, which
  /// starts as a copy of a.
  std::string pytorch;
  Tensor (*ebb)(const Tensor& a, const Tensor& b, const Tensor& c);
  Dtypes dtypes = Dtypes::all;
  /// Such an operation cannot be captured.
  bool shape_depends_on_values = false;

  Tensor operator()(Tensors arguments) const {
    arguments.resize(3);
    return ebb(arguments[0], arguments[1], arguments[2]);
  }
};

const std::vector<Operation>& operations();

/// One way to call a row. PyTorch's results for it are in the fixture under key().
struct Variant {
  int64_t n;
  DType dtype;

  std::string key(const Operation& operation) const {
    return operation.name + "/" + to_string(dtype) + "/" + std::to_string(n);
  }
};

std::vector<Variant> variants(const Operation& operation);
/// Always the same values, distinct and away from 0, on the tested device.
Tensors arguments_for(const Operation& operation, const Variant& variant);
/// The gradient that is sent back into a result.
Tensor upstream_for(const Tensor& result);

}  // namespace ebb::test

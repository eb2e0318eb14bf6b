#pragma once

#include <map>
#include <regex>

#include "operations/table.hpp"

namespace benchmarks {

/// Makes the arguments of the cases from a long vector of uniform numbers. peers/operations.py makes the same ones.
class Values {
 public:
  explicit Values(ebb::Tensor uniform) : uniform_(std::move(uniform)) {}

  ebb::Tensors arguments_for(const ebb::test::Operation& operation, ebb::DType dtype);

 private:
  const ebb::Tensor& pool(ebb::DType dtype, bool has_signs);

  ebb::Tensor uniform_;
  std::map<std::pair<ebb::DType, bool>, ebb::Tensor> pools_;
};

/// Every row of the tests' table at a realistic size, and a few common calls that are no row.
std::vector<ebb::test::Operation> operation_cases(const std::regex& names, Values& values);

}  // namespace benchmarks

#include <algorithm>
#include <cmath>
#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/elementwise.hpp>
#include <numbers>

#include "operations/table.hpp"
#include "support/device.hpp"

namespace ebb::test {
namespace {

/// Well spread over [0, 1), without the library's own random numbers.
double fraction(int64_t index) { return std::fmod(static_cast<double>(index) * std::numbers::phi, 1); }

double value_for(const Input& input, DType dtype, int64_t index) {
  const double uniform = fraction(index);
  if (input.kind == Input::Kind::index) return std::floor(uniform * static_cast<double>(input.limit));
  if (input.kind == Input::Kind::mask || dtype == DType::boolean) return std::round(uniform);
  const bool is_negative = input.kind == Input::Kind::real && dtype != DType::u8 && uniform < 0.5;
  const double magnitude = 0.2 + 1.8 * fraction(2 * index);
  return (is_negative ? -1 : 1) * (is_floating_point(dtype) ? magnitude : std::round(2 * magnitude));
}

}  // namespace

std::vector<Variant> variants(const Operation& operation) {
  std::vector<Variant> all{{3, DType::f64}};
  const auto has_n = [](const Input& input) { return std::ranges::count(input.shape, N) > 0; };
  if (std::ranges::any_of(operation.inputs, has_n)) all.insert(all.end(), {{1, DType::f64}, {0, DType::f64}});
  if (operation.dtypes == Operation::Dtypes::all) {
    all.insert(all.end(), {{3, DType::i32}, {3, DType::u8}, {3, DType::i8}, {3, DType::boolean}});
  }
  return all;
}

Tensors arguments_for(const Operation& operation, const Variant& variant) {
  Tensors arguments;
  int64_t index = 0;
  for (const Input& input : operation.inputs) {
    Shape shape = input.shape;
    std::ranges::replace(shape, N, variant.n);
    const Tensor values = empty(shape, {DType::f64});
    for (double& value : values.data<double>()) value = value_for(input, variant.dtype, ++index);
    const DType own = input.kind == Input::Kind::index ? DType::i64 : DType::boolean;
    const bool has_own = input.kind == Input::Kind::index || input.kind == Input::Kind::mask;
    arguments.push_back(values.to(has_own ? own : variant.dtype).to(tested_device()));
  }
  return arguments;
}

Tensor upstream_for(const Tensor& result) {
  const Tensor steps = arange(result.numel(), {DType::f64}).reshape(result.shape());
  return ((steps - 2.5) / (steps + 1)).to(result.dtype()).to(result.device());
}

}  // namespace ebb::test

#include <ebb/nn/detail/checks.hpp>
#include <ebb/nn/dropout.hpp>
#include <ebb/tensor/elementwise.hpp>
#include <ebb/tensor/random.hpp>

namespace ebb::nn {

using namespace detail;

Tensor dropout(const Tensor& input, const DropoutFuncOptions& options) {
  check_probability("dropout", options.p);
  if (!options.training || options.p == 0) return input;
  check_floating_point("dropout", input.dtype());
  const Tensor factors = (rand_like(input, {DType::f32}) >= options.p).to(input.dtype());
  return input * (factors *= options.p < 1 ? 1 / (1 - options.p) : 0);
}

Dropout::Dropout(double p) : p_(p) { check_probability("Dropout", p); }

}  // namespace ebb::nn

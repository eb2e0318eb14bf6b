#include <ebb/tensor/core/backend.hpp>
#include <ebb/tensor/core/dispatch.hpp>
#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/logic.hpp>
#include <ebb/tensor/math.hpp>
#include <ebb/tensor/random.hpp>
#include <ebb/tensor/sets.hpp>
#include <ebb/tensor/sorting.hpp>
#include <ebb/tensor/statistics.hpp>

namespace ebb {

using namespace detail;

Tensor bernoulli(const Tensor& input) {
  check_floating_point("bernoulli", input.dtype());
  require(all((input >= 0) & (input <= 1)), "bernoulli", "the probabilities must be from 0 to 1");
  return (rand_like(input, {widened(input.dtype())}) < input).to(input.dtype());
}

Tensor multinomial(const Tensor& input, int64_t num_samples, const MultinomialOptions& options) {
  constexpr std::string_view kName = "multinomial";
  check_floating_point(kName, input.dtype());
  check((input.dim() == 1 || input.dim() == 2) && input.size(-1) > 0, kName,
        "expected a vector or matrix of weights, got shape ", input.shape());
  check(num_samples > 0, kName, "num_samples must be positive, got ", num_samples);
  const Tensor weights = input.detach().to(widest_float(input.device()));
  require(all(isfinite(weights) & (weights >= 0)), kName, "the weights must be finite and not negative");
  const int64_t needed = options.replacement ? 1 : num_samples;
  require(all(sum(weights > 0, -1) >= needed), kName, join({"each row needs at least ", needed, " positive weights"}));

  if (!options.replacement) {
    // The order in which exponential clocks with these rates ring.
    return topk(log(weights) - log(-log1p(-rand_like(weights)) + 0x1p-60), num_samples).indices;
  }
  const Tensor totals = cumsum(weights, -1);
  Shape shape = weights.shape();
  shape[-1] = num_samples;
  const Tensor targets = rand(shape, {weights.dtype(), input.device()}) * totals.slice(-1, -1);
  return minimum(searchsorted(totals, targets, {.right = true}), weights.size(-1) - 1);
}

}  // namespace ebb

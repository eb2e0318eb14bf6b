#include <bit>
#include <ebb/tensor/detail/dispatch.hpp>
#include <ebb/tensor/indexing.hpp>
#include <ebb/tensor/logic.hpp>
#include <ebb/tensor/math.hpp>
#include <ebb/tensor/random.hpp>
#include <ebb/tensor/sorting.hpp>
#include <ebb/tensor/statistics.hpp>

namespace ebb {

using namespace detail;

namespace {

/// For each target, how many of its row's ascending totals are at most that. A binary search, bit by bit.
Tensor count_up_to(const Tensor& totals, const Tensor& targets) {
  const int64_t length = totals.size(-1);
  Tensor counts = zeros_like(targets, {DType::i64});
  for (auto step = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(length))); step > 0; step /= 2) {
    const Tensor further = minimum(counts + step, length);
    counts = where(gather(totals, -1, further - 1) <= targets, further, counts);
  }
  return counts;
}

}  // namespace

Tensor bernoulli(const Tensor& input) {
  check_floating_point("bernoulli", input.dtype());
  return (rand_like(input, {promote_types(input.dtype(), DType::f32)}) < input).to(input.dtype());
}

Tensor multinomial(const Tensor& input, int64_t num_samples, const MultinomialOptions& options) {
  constexpr std::string_view kName = "multinomial";
  check_floating_point(kName, input.dtype());
  check((input.dim() == 1 || input.dim() == 2) && input.size(-1) > 0, kName,
        "expected a vector or matrix of weights, got shape ", input.shape());
  check(num_samples > 0, kName, "num_samples must be positive, got ", num_samples);
  const Tensor weights = input.detach().to(DType::f64);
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
  const Tensor targets = rand(shape, {DType::f64, input.device()}) * totals.slice(-1, -1);
  return minimum(count_up_to(totals, targets), weights.size(-1) - 1);
}

}  // namespace ebb

#include <ebb/ml/detail/samples.hpp>
#include <ebb/ml/scaler.hpp>
#include <ebb/tensor/logic.hpp>
#include <ebb/tensor/math.hpp>
#include <ebb/tensor/ops/squares.hpp>
#include <limits>

namespace ebb::ml {

using namespace detail;

namespace {

constexpr const char* kStandardScaler = "StandardScaler";

/// The sum of `term(values)` over the known values of each column.
template <class Term>
Tensor column_sums(const Tensor& x, const Term& term) {
  Tensor sums = zeros({x.size(1)}, {DType::f64});
  for_each_block(x.size(0), x.size(1), [&](int64_t begin, int64_t end) {
    const Tensor block = x.slice(0, begin, end).to(DType::f64);
    sums += sum(where(isnan(block), 0, term(block)), 0);
  });
  return sums;
}

}  // namespace

constexpr std::array<Estimator::Field, 2> StandardScaler::kFields{
    {{"mean", "d"}, {.name = "scale", .sizes = "d", .is_positive = true}}};

StandardScaler::StandardScaler(const StandardScalerOptions& options)
    : Estimator(kStandardScaler, kFields), options_(options) {}

StandardScaler& StandardScaler::fit(const Tensor& X) {
  const Tensor x = checked_samples(kStandardScaler, X, {}, Gaps::allowed);
  check_sample_count(kStandardScaler, x, 1);
  const Tensor counts = maximum(column_sums(x, [](const Tensor&) { return 1; }), 1);
  Tensor means = zeros_like(counts);
  // The second pass removes the rounding of the first, so that a constant feature has no spread.
  for (int pass = 0; pass < 2; ++pass)
    means += column_sums(x, [&](const Tensor& values) { return values - means; }) / counts;
  const auto spread_in = [&](const Operand& unit) {
    return sqrt(column_sums(x, [&](const Tensor& values) { return pow((values - means) / unit, 2); }) / counts) * unit;
  };
  // Only the squares of f64 can leave the range of f64.
  const auto sizes = [&] { return column_sums(x, [](const Tensor& values) { return abs(values); }).unsqueeze(0); };
  const Tensor spread = x.dtype() == DType::f64 ? spread_in(safe_unit(sizes(), 0)[0]) : spread_in(1);
  check(all(isfinite(spread)).item<bool>(), kStandardScaler, "a feature's values are too large for f64");
  // Less than that is only the rounding of the mean.
  const Tensor varies = spread > abs(means) * (32 * std::numeric_limits<double>::epsilon());
  adopt({{"mean", options_.with_mean ? means : zeros_like(means)},
         {"scale", where(varies & options_.with_std, spread, 1)}});
  return *this;
}

Tensor StandardScaler::transform(const Tensor& X) const {
  const Tensor x = checked_samples(kStandardScaler, X, mean().size(0), Gaps::allowed);
  return (x - mean().to(x.dtype())) /= scale().to(x.dtype());
}

Tensor StandardScaler::inverse_transform(const Tensor& X) const {
  const Tensor x = checked_samples(kStandardScaler, X, mean().size(0), Gaps::allowed);
  return addcmul(mean().to(x.dtype()), x, scale().to(x.dtype()));
}

}  // namespace ebb::ml

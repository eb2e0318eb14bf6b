#include <ebb/ml/detail/samples.hpp>
#include <ebb/ml/statistics.hpp>
#include <ebb/tensor/joining.hpp>
#include <ebb/tensor/logic.hpp>
#include <ebb/tensor/math.hpp>
#include <ebb/tensor/ops/squares.hpp>
#include <ebb/tensor/primitives/map_ops.hpp>
#include <ebb/tensor/rearranging.hpp>
#include <limits>

namespace ebb::ml {

using namespace detail;

namespace {

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

/// The scatter matrix about the means, of columns that have each been divided by a unit.
struct ScaledScatter {
  Tensor matrix, units;
};

ScaledScatter scatter_about_mean(const Tensor& x) {
  const Tensor lowest = amin(x, 0);
  const Tensor highest = amax(x, 0);
  const Tensor units = safe_unit(stack({lowest, highest}), 0)[0];
  const Tensor scaled = all(units == 1).item<bool>() ? x : x / units;
  // A constant column must cancel exactly, which a rounded mean would not.
  return {scatter_matrix(scaled, where(lowest == highest, lowest / units, mean(scaled, 0))), units};
}

Tensor as_tensor(const Operand& operand, const Tensor& x) {
  if (operand.tensor().defined()) return operand.tensor();
  return full({}, operand.number(), {is_floating_point(x.dtype()) ? x.dtype() : DType::f32, x.device()});
}

}  // namespace

Tensor covariance(const Tensor& X, const CovarianceOptions& options) {
  const Tensor x = checked_samples("covariance", X);
  const double divisor = static_cast<double>(x.size(0)) - options.correction;
  check(divisor > 0 && x.size(0) > 0, "covariance", "shape ", x.shape(), " has too few samples for a correction of ",
        options.correction);
  const auto [scatter, units] = scatter_about_mean(x);
  return (scatter / divisor * units * units.unsqueeze(1)).to(x.dtype());
}

Tensor correlation(const Tensor& X) {
  const Tensor x = checked_samples("correlation", X);
  check_sample_count("correlation", x, 2);
  const Tensor scatter = scatter_about_mean(x).matrix;
  const Tensor spread = sqrt(diagonal(scatter));
  return clamp(scatter / spread / spread.unsqueeze(1), -1, 1).to(x.dtype());
}

Tensor normal_pdf(const Tensor& x, const Operand& mean, const Operand& stddev) {
  const Tensor scale = as_tensor(stddev, x);
  const Tensor z = (x.to(is_integral(x.dtype()) ? DType::f32 : x.dtype()) - mean) / scale;
  return where(scale > 0, exp(z * z * -0.5) * kNormalPeak / scale, kNan);
}

Tensor uniform_pdf(const Tensor& x, const Operand& low, const Operand& high) {
  const Tensor width = as_tensor(high, x) - as_tensor(low, x);
  const Tensor zero = where(isnan(x), x, 0.0);  // which keeps a NaN
  return where(width > 0, zero + ((x >= low) & (x <= high)).to(zero.dtype()) / width, kNan);
}

}  // namespace ebb::ml

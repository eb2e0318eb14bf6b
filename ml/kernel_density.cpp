#include <cmath>
#include <ebb/ml/detail/kd_tree.hpp>
#include <ebb/ml/detail/samples.hpp>
#include <ebb/ml/kernel_density.hpp>
#include <ebb/tensor/math.hpp>
#include <ebb/tensor/reduction.hpp>
#include <numbers>

namespace ebb::ml {

using namespace detail;

namespace {

using enum DensityKernel;
using std::numbers::pi;

constexpr const char* kKernelDensity = "KernelDensity";

double log_gamma(double x) { return lgamma(tensor(x)).item<double>(); }

/// The logarithm of the integral of kernel(r) r^(d - 1) over all r.
double log_radial_mass(DensityKernel kernel, double d) {
  switch (kernel) {
    case gaussian: return (d / 2 - 1) * std::numbers::ln2 + log_gamma(d / 2);
    case tophat: return -std::log(d);
    case epanechnikov: return -std::log(d * (d + 2) / 2);
    case exponential: return log_gamma(d);
    case linear: return -std::log(d * (d + 1));
    case cosine: break;
  }
  double mass = 0;
  double term = 1;  // of the cosine's series
  for (int power = 0; power < 30; power += 2) {
    mass += term / (d + power);
    term *= -pi * pi / 4 / ((power + 1) * (power + 2));
  }
  return std::log(mass);
}

double log_mass(DensityKernel kernel, double d, double bandwidth) {
  const double log_sphere = std::numbers::ln2 + d / 2 * std::log(pi) - log_gamma(d / 2);
  return log_sphere + log_radial_mass(kernel, d) + d * std::log(bandwidth);
}

/// For kernels that end at a distance of 1, and a squared distance below that.
double bounded_height(DensityKernel kernel, double squared) {
  if (kernel == tophat) return 1;
  if (kernel == epanechnikov) return 1 - squared;
  return kernel == linear ? 1 - std::sqrt(squared) : std::cos(pi / 2 * std::sqrt(squared));
}

double log_bounded_sum(const KdTree& tree, const double* query, DensityKernel kernel, double unit) {
  double total = 0;
  tree.within(query, unit, [&](int64_t, double squared) {
    if (squared < unit) total += bounded_height(kernel, squared / unit);
    return true;
  });
  return std::log(total);
}

/// Relative to the nearest sample's term, so that it does not underflow far from them all.
double log_unbounded_sum(const KdTree& tree, const double* query, DensityKernel kernel, double unit) {
  constexpr double kNegligibleDecay = 60;  // 2³¹ such terms are below the epsilon of f64
  const auto decay_at = [&](double squared) {
    return kernel == gaussian ? squared / unit / 2 : std::sqrt(squared / unit);
  };
  int64_t point = 0;
  double nearest = 0;
  tree.nearest(query, {&point, 1}, {&nearest, 1});
  const double least = decay_at(nearest);
  const double most = least + kNegligibleDecay;
  double total = 0;
  tree.within(query, std::max(unit * most * (kernel == gaussian ? 2 : most), nearest), [&](int64_t, double squared) {
    total += std::exp(least - decay_at(squared));
    return true;
  });
  return std::log(total) - least;
}

double bandwidth_for(const std::variant<double, BandwidthRule>& choice, double n, double d) {
  if (const double* given = std::get_if<double>(&choice)) return *given;
  return std::pow(std::get<BandwidthRule>(choice) == BandwidthRule::scott ? n : n * (d + 2) / 4, -1 / (d + 4));
}

}  // namespace

constexpr std::array<Estimator::Field, 3> KernelDensity::kFields{
    {{"samples", "nd"},
     {.name = "bandwidth", .sizes = "", .is_positive = true},
     {"kernel", "", static_cast<int64_t>(cosine)}}};

KernelDensity::KernelDensity(const KernelDensityOptions& options)
    : Estimator(kKernelDensity, kFields), options_(options) {
  const double width = bandwidth_for(options.bandwidth, 1, 1);
  check(width > 0 && std::isnormal(width * width), kKernelDensity,
        "the bandwidth must be positive, and its square within f64; got ", width);
}

KernelDensity& KernelDensity::fit(const Tensor& X) {
  const Tensor x = checked_samples(kKernelDensity, X);
  check_sample_count(kKernelDensity, x, 1);
  adopt({{"samples", x.clone()},
         {"bandwidth",
          tensor(bandwidth_for(options_.bandwidth, static_cast<double>(x.size(0)), static_cast<double>(x.size(1))))},
         {"kernel", tensor(static_cast<int64_t>(options_.kernel))}});
  return *this;
}

void KernelDensity::adopt(StateDict state) {
  tree_ = KdTree::build(state.at("samples"), Metric::euclidean);
  Estimator::adopt(std::move(state));
}

Tensor KernelDensity::score_samples(const Tensor& X) const {
  const Tensor& samples = fitted("samples");
  const Tensor x = checked_samples(kKernelDensity, X, samples.size(1));
  const auto kernel = static_cast<DensityKernel>(fitted("kernel").item<int64_t>());
  const auto log_sum = kernel == gaussian || kernel == exponential ? log_unbounded_sum : log_bounded_sum;
  const double unit = tree_->reduced(bandwidth());
  const Tensor logs = empty({x.size(0)}, {DType::f64});
  for_each_query(x, [&, results = logs.data<double>().data()](int64_t row, const double* query) {
    results[row] = log_sum(*tree_, query, kernel, unit);
  });
  return (logs - std::log(samples.size(0)) - log_mass(kernel, static_cast<double>(x.size(1)), bandwidth()))
      .to(x.dtype());
}

double KernelDensity::score(const Tensor& X) const { return sum(score_samples(X).to(DType::f64)).item<double>(); }

}  // namespace ebb::ml

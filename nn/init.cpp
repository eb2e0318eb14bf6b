#include <algorithm>
#include <cmath>
#include <ebb/nn/init.hpp>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/core/meta_tensors.hpp>
#include <ebb/tensor/core/tensor_impl.hpp>
#include <ebb/tensor/elementwise.hpp>
#include <ebb/tensor/grad_mode.hpp>
#include <ebb/tensor/math.hpp>
#include <ebb/tensor/matmul.hpp>
#include <ebb/tensor/random.hpp>
#include <ebb/tensor/statistics.hpp>
#include <limits>
#include <numbers>

namespace ebb::nn::init {

using namespace detail;

namespace {

struct Fans {
  Fans(std::string_view op, const Tensor& weight) {
    check(weight.dim() >= 2, op, "expected a weight of two dimensions or more, got shape ", weight.shape());
    double field = 1;
    for (int64_t dim = 2; dim < weight.dim(); ++dim) field *= static_cast<double>(weight.size(dim));
    in = std::max(field * static_cast<double>(weight.size(1)), 1.0);
    out = std::max(field * static_cast<double>(weight.size(0)), 1.0);
  }

  double in, out;
};

/// Writes what `draw()` gives. Under skip_init() the tensor moves to the meta device instead, unless it shares its
/// elements with another, which would be left without values and could not tell.
template <class Draw>
Tensor fill_drawn(const Tensor& tensor, const Draw& draw) {
  const NoGrad no_grad;
  if (!skips_draws()) return tensor.copy_(draw());
  if (tensor.device() == Device::meta) return tensor;
  if (owns_elements_alone(tensor)) {
    move_without_values("skip_init", tensor, Device::meta);
    return tensor;
  }
  const std::unique_ptr<bool, void (*)(bool*)> resume(&(skips_draws() = false), [](bool* skips) { *skips = true; });
  return tensor.copy_(draw());
}

TensorOptions drawn_for(std::string_view op, const Tensor& tensor) {
  check_floating_point(op, tensor.dtype());
  return {widened(tensor.dtype()), tensor.device() == Device::meta ? Device::cpu : tensor.device()};
}

/// The largest number of a floating-point dtype that is not above `value`.
double rounded_down(double value, DType dtype) {
  if (value == 0) return 0;
  const int digits = info(dtype).digits;
  const int least_exponent = 2 - info(dtype).max_exponent;
  const double spacing = std::ldexp(1.0, std::max(std::ilogb(value), least_exponent) - digits + 1);
  return dtype == DType::f64 ? value : std::floor(value / spacing) * spacing;
}

Tensor uniform_with(const Tensor& tensor, double deviation) {
  return uniform_(tensor, -std::numbers::sqrt3 * deviation, std::numbers::sqrt3 * deviation);
}

Tensor random_orthogonal(int64_t rows, int64_t columns) {
  const Tensor basis = randn({std::min(rows, columns), std::max(rows, columns)}, {DType::f64});
  // Gram-Schmidt, whose second pass restores the digits that the first loses.
  for (int64_t i = 0; i < basis.size(0); ++i) {
    const Tensor earlier = basis.slice(0, 0, i);
    for (int pass = 0; pass < 2; ++pass) basis[i] -= matmul(matmul(earlier, basis[i]), earlier);
    basis[i] /= norm(basis[i]);
  }
  return rows <= columns ? basis : basis.transpose(0, 1);
}

double kaiming(std::string_view op, const Tensor& weight, const KaimingOptions& options) {
  const Fans fans(op, weight);
  return calculate_gain(options.nonlinearity, options.a) /
         std::sqrt(options.mode == FanMode::fan_in ? fans.in : fans.out);
}

double xavier(std::string_view op, const Tensor& weight, const GainOptions& options) {
  const Fans fans(op, weight);
  return options.gain * std::sqrt(2 / (fans.in + fans.out));
}

double lecun(std::string_view op, const Tensor& weight) { return 1 / std::sqrt(Fans(op, weight).in); }

}  // namespace

double calculate_gain(Nonlinearity nonlinearity, double param) {
  switch (nonlinearity) {
    case Nonlinearity::tanh: return 5.0 / 3;
    case Nonlinearity::relu: return std::numbers::sqrt2;
    case Nonlinearity::leaky_relu: return std::sqrt(2 / (1 + param * param));
    case Nonlinearity::selu: return 0.75;
    default: return 1;
  }
}

Tensor constant_(const Tensor& tensor, Scalar value) {
  const NoGrad no_grad;
  check_fits("constant_", value, tensor.dtype());
  prepare_for_values("constant_", tensor, Device::cpu);
  return tensor.fill_(value);
}

Tensor uniform_(const Tensor& tensor, double a, double b) {
  check(a <= b, "uniform_", "the range [", a, ", ", b, ") is empty");
  const TensorOptions drawn = drawn_for("uniform_", tensor);
  const auto fits = [](double value, DType dtype) {
    return visit_dtype(dtype, [&]<class T>(T) { return std::isfinite(convert<double>(convert<T>(value))); });
  };
  check(fits(a, tensor.dtype()) && fits(b, tensor.dtype()) && fits(b - a, widened(tensor.dtype())), "uniform_",
        "the range [", a, ", ", b, ") is too large for ", tensor.dtype());
  // Rounding must not carry a draw out of the range, if the dtype has any number in it.
  const double first = -rounded_down(-a, tensor.dtype());
  const double last = rounded_down(std::nextafter(b, a), tensor.dtype());
  return fill_drawn(tensor, [&] {
    const Tensor values = rand_like(tensor, drawn) * (b - a) + a;
    return first <= last ? minimum(maximum(values, first), last) : values;
  });
}

Tensor normal_(const Tensor& tensor, double mean, double std) {
  check(std >= 0, "normal_", "std must not be negative, got ", std);
  const TensorOptions drawn = drawn_for("normal_", tensor);
  return fill_drawn(tensor, [&] { return randn_like(tensor, drawn) * std + mean; });
}

Tensor kaiming_uniform_(const Tensor& tensor, const KaimingOptions& options) {
  return uniform_with(tensor, kaiming("kaiming_uniform_", tensor, options));
}
Tensor kaiming_normal_(const Tensor& tensor, const KaimingOptions& options) {
  return normal_(tensor, 0, kaiming("kaiming_normal_", tensor, options));
}
Tensor xavier_uniform_(const Tensor& tensor, const GainOptions& options) {
  return uniform_with(tensor, xavier("xavier_uniform_", tensor, options));
}
Tensor xavier_normal_(const Tensor& tensor, const GainOptions& options) {
  return normal_(tensor, 0, xavier("xavier_normal_", tensor, options));
}
Tensor lecun_uniform_(const Tensor& tensor) { return uniform_with(tensor, lecun("lecun_uniform_", tensor)); }
Tensor lecun_normal_(const Tensor& tensor) { return normal_(tensor, 0, lecun("lecun_normal_", tensor)); }

Tensor orthogonal_(const Tensor& tensor, const GainOptions& options) {
  check_floating_point("orthogonal_", tensor.dtype());
  check(tensor.dim() >= 2, "orthogonal_", "expected a weight of two dimensions or more, got shape ", tensor.shape());
  if (tensor.numel() == 0) return tensor;
  const int64_t rows = tensor.size(0);
  const int64_t columns = tensor.numel() / rows;
  return fill_drawn(tensor, [&] { return random_orthogonal(rows, columns).reshape(tensor.shape()) * options.gain; });
}

}  // namespace ebb::nn::init

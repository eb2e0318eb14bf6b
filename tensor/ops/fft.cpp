#include <cmath>
#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/fft.hpp>
#include <ebb/tensor/ops/operations.hpp>

namespace ebb::fft {
namespace {

using namespace detail;

/// Transforms each line of `input`. `primitive` has all but the length and the scale.
Tensor transform_lines(Fourier primitive, const Tensor& input, const FftOptions& options, bool keeps_half = false) {
  const std::string_view op = primitive.name;
  const int64_t dim = wrap_dim(op, options.dim, input.shape());
  check(input.dim() > 0, op, "the input needs a dimension, got shape []");
  const bool takes_half = primitive.one_sided == Fourier::Side::source;
  const int64_t n = primitive.length = options.n.value_or(takes_half ? 2 * (input.size(dim) - 1) : input.size(dim));
  check(n > 0 && n <= INT32_MAX / 2, op, "cannot transform ", n, " points");
  if (options.norm != (primitive.sign < 0 ? Norm::backward : Norm::forward))
    primitive.scale = 1 / (options.norm == Norm::ortho ? std::sqrt(n) : static_cast<double>(n));

  const DType dtype = is_integral(input.dtype()) ? DType::f32 : widened(input.dtype());
  const Tensor lines = input.transpose(dim, -1).slice(-1, 0, takes_half ? n / 2 + 1 : n).to(dtype);
  Shape shape = lines.shape();
  shape[-1] = keeps_half ? n / 2 + 1 : n;
  return transform_rows(primitive, lines.dim() > 1 ? lines.flatten(0, -2) : lines.unsqueeze(0), shape[-1], !takes_half)
      .reshape(shape)
      .transpose(dim, -1);
}

}  // namespace

Tensor fft(const Tensor& input, const FftOptions& options) { return transform_lines({"fft", 0, -1}, input, options); }
Tensor ifft(const Tensor& input, const FftOptions& options) { return transform_lines({"ifft", 0, 1}, input, options); }

Tensor rfft(const Tensor& input, const FftOptions& options) {
  check(!is_complex(input.dtype()), "rfft", "expected real numbers, got ", input.dtype());
  return transform_lines({"rfft", 0, -1}, input, options, true);
}

Tensor irfft(const Tensor& input, const FftOptions& options) {
  return transform_lines({"irfft", 0, 1, 1, Fourier::Side::source}, input, options);
}

}  // namespace ebb::fft

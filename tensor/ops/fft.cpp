// Cooley and Tukey's method, in which each stage is a matrix product. So it runs on every device, and has gradients.

#include <bit>
#include <complex>
#include <ebb/tensor/autocast.hpp>
#include <ebb/tensor/complex.hpp>
#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/fft.hpp>
#include <ebb/tensor/joining.hpp>
#include <ebb/tensor/ops/complex_math.hpp>
#include <ebb/tensor/ops/operations.hpp>
#include <numbers>

namespace ebb::detail {
namespace {

/// Transforms the rows of real matrices. An undefined imaginary part stands for zeros.
class Fourier {
 public:
  /// `sign` is that of the exponent.
  Fourier(int sign, const Tensor& model) : sign_(sign), options_{model.dtype(), model.device()} {}

  Parts operator()(const Parts& rows) const {
    constexpr int64_t kLongestLeaf = 64;
    constexpr int64_t kLongestPrimeLeaf = 512;
    const int64_t n = rows.re.size(1);
    const int64_t radix = radix_for(n);
    if (n <= kLongestLeaf || (radix == 1 && n <= kLongestPrimeLeaf)) return times(rows, powers(n, n, n));
    if (radix == 1) return by_convolution(rows);
    const auto shaped = [](const Parts& z, const Shape& shape) {
      return Parts{z.re.reshape(shape), z.im.defined() ? z.im.reshape(shape) : z.im};
    };
    const Shape split{rows.re.size(0), radix, n / radix};
    const Parts columns = times(powers(radix, radix, radix), shaped(rows, split)) * powers(radix, n / radix, n);
    const auto [re, im] = shaped((*this)(shaped(columns, {split[0] * radix, n / radix})), split);
    return shaped({re.transpose(1, 2), im.transpose(1, 2)}, rows.re.shape());
  }

 private:
  static int64_t radix_for(int64_t n) {
    int64_t radix = 32;
    while (n % radix != 0 || radix * radix > n) --radix;
    return radix;
  }

  static Parts times(const Parts& a, const Parts& b) {
    const Tensor re = gemm({}, a.re, b.re);
    if (!a.im.defined()) return {re, gemm({}, a.re, b.im)};
    if (!b.im.defined()) return {re, gemm({}, a.im, b.re)};
    return {gemm({.alpha = -1}, a.im, b.im, re), gemm({}, a.re, b.im, gemm({}, a.im, b.re))};
  }

  /// The n-th root of unity to the power of `exponent(i, j)`, which is below n.
  Parts roots(int64_t rows, int64_t columns, int64_t n, const auto& exponent) const {
    constexpr int64_t kFine = 256;  // a root is a product of two, which takes far fewer sines
    const auto table = [&](int64_t count, int64_t step) {
      std::vector<std::complex<double>> values(static_cast<size_t>(count));
      for (int64_t i = 0; i < count; ++i)
        values[i] =
            std::polar(1.0, sign_ * 2 * std::numbers::pi * static_cast<double>(i * step) / static_cast<double>(n));
      return values;
    };
    const auto fine = table(std::min(n, kFine), 1);
    const auto coarse = table(ceil_div(n, kFine), kFine);
    const Tensor planes = empty({2, rows, columns}, {DType::f64});
    auto* re = static_cast<double*>(data_to_fill(planes));
    double* im = re + rows * columns;
    for (int64_t i = 0; i < rows; ++i) {
      for (int64_t j = 0; j < columns; ++j) {
        const int64_t k = exponent(i, j);
        const std::complex<double> root = coarse[k / kFine] * fine[k % kFine];
        const bool is_on_axis = 4 * k == n || 2 * k == n || 4 * k == 3 * n;  // where it is exact, so that terms cancel
        *re++ = is_on_axis ? std::round(root.real()) : root.real();
        *im++ = is_on_axis ? std::round(root.imag()) : root.imag();
      }
    }
    const Tensor own = planes.to(*options_.dtype).to(*options_.device);
    return {own[0], own[1]};
  }

  Parts powers(int64_t rows, int64_t columns, int64_t n) const {
    return roots(rows, columns, n, [n](int64_t i, int64_t j) { return i * j < n ? i * j : i * j % n; });
  }

  /// Bluestein's method, for a length without small factors.
  Parts by_convolution(const Parts& rows) const {
    const int64_t n = rows.re.size(1);
    const auto length = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(2 * n - 1)));
    const Parts chirp = roots(1, n, 2 * n, [n](int64_t, int64_t j) { return j * j % (2 * n); });
    const Parts filter = roots(1, length, 2 * n, [n, length](int64_t, int64_t j) {
      const int64_t distance = std::min(j, length - j);
      return (2 * n - distance * distance % (2 * n)) % (2 * n);
    });
    const auto [re, im] = rows.im.defined() ? rows * chirp : Parts{rows.re * chirp.re, rows.re * chirp.im};
    const Tensor margin = zeros({re.size(0), length - n}, options_);
    const Parts spread = Fourier(-sign_, re)((*this)({cat({re, margin}, 1), cat({im, margin}, 1)}) * (*this)(filter));
    return Parts{spread.re.slice(1, 0, n) / length, spread.im.slice(1, 0, n) / length} * chirp;
  }

  int sign_;
  TensorOptions options_;
};

/// The lines of an input as rows, and the way back.
class Signals {
 public:
  Signals(std::string_view op, const Tensor& input, const fft::FftOptions& options)
      : op_(op), dim_(wrap_dim(op, options.dim, input.shape())), norm_(options.norm) {
    check(input.dim() > 0, op, "the input needs a dimension, got shape []");
    const DType dtype = is_integral(input.dtype()) ? DType::f32 : widened(input.dtype());
    lines_ = input.to(dtype).transpose(dim_, -1);
  }

  int64_t length() const { return lines_.size(-1); }

  /// The first `count` values of each line, padded to `n`.
  Parts rows(int64_t count, int64_t n) const {
    check(n > 0 && n <= INT32_MAX / 2, op_, "cannot transform ", n, " points");
    const auto fitted = [&](const Tensor& part) {
      const Tensor kept = (part.dim() > 1 ? part.flatten(0, -2) : part.unsqueeze(0)).slice(1, 0, count);
      if (kept.size(1) == n) return kept.contiguous();
      return cat({kept, zeros({kept.size(0), n - kept.size(1)}, {kept.dtype(), kept.device()})}, 1);
    };
    return {fitted(real(lines_)), is_complex(lines_.dtype()) ? fitted(imag(lines_)) : Tensor()};
  }

  Parts transform(Parts rows, int sign) const {
    const Autocast off({.enabled = false});
    const auto n = static_cast<double>(rows.re.size(1));
    rows = Fourier(sign, rows.re)(rows);
    if (norm_ == (sign < 0 ? fft::Norm::backward : fft::Norm::forward)) return rows;
    const double scale = 1 / (norm_ == fft::Norm::ortho ? std::sqrt(n) : n);
    return {rows.re * scale, rows.im * scale};
  }

  Tensor from_rows(const Tensor& rows) const {
    Shape shape = lines_.shape();
    shape[-1] = rows.size(1);
    return rows.reshape(shape).transpose(dim_, -1);
  }

 private:
  std::string_view op_;
  int64_t dim_;
  fft::Norm norm_;
  Tensor lines_;
};

Tensor transform(std::string_view op, const Tensor& input, const fft::FftOptions& options, int sign,
                 bool is_one_sided) {
  const Signals signals(op, input, options);
  const int64_t n = options.n.value_or(signals.length());
  const auto [re, im] = signals.transform(signals.rows(n, n), sign);
  const int64_t kept = is_one_sided ? n / 2 + 1 : n;
  return signals.from_rows(complex(re.slice(1, 0, kept), im.slice(1, 0, kept)));
}

}  // namespace
}  // namespace ebb::detail

namespace ebb::fft {

Tensor fft(const Tensor& input, const FftOptions& options) {
  return detail::transform("fft", input, options, -1, false);
}
Tensor ifft(const Tensor& input, const FftOptions& options) {
  return detail::transform("ifft", input, options, 1, false);
}

Tensor rfft(const Tensor& input, const FftOptions& options) {
  detail::check(!is_complex(input.dtype()), "rfft", "expected real numbers, got ", input.dtype());
  return detail::transform("rfft", input, options, -1, true);
}

/// Each frequency between the first and the middle one also stands for its mirror image.
Tensor irfft(const Tensor& input, const FftOptions& options) {
  const detail::Signals signals("irfft", input, options);
  const int64_t n = options.n.value_or(2 * (signals.length() - 1));
  const auto [re, im] = signals.rows(n / 2 + 1, n);
  const Tensor counts = ones({n}, {re.dtype(), re.device()});
  counts.slice(0, 1, (n + 1) / 2) = 2;
  return signals.from_rows(signals.transform({re * counts, im.defined() ? im * counts : im}, 1).re);
}

}  // namespace ebb::fft

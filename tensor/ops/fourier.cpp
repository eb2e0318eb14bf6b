// The Fourier primitive, for any length and on any backend.

#include <ebb/tensor/autocast.hpp>
#include <ebb/tensor/complex.hpp>
#include <ebb/tensor/core/dispatch.hpp>
#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/ops/complex_math.hpp>
#include <ebb/tensor/ops/operations.hpp>
#include <ebb/tensor/primitives/roots_of_unity.hpp>

namespace ebb::detail {
namespace {

/// The n-th root of unity to the power of `exponent(i, j)`, which is below n. They are of the kind of `model`.
Parts root_table(const Shape& shape, int64_t n, int sign, const Tensor& model, const auto& exponent) {
  std::vector<std::complex<double>> tables(static_cast<size_t>(RootsOfUnity::table_size(n)));
  const RootsOfUnity root(n, sign, tables.data());
  const Tensor planes = empty({2, shape[0], shape[1]}, {DType::f64});
  auto* re = static_cast<double*>(data_to_fill(planes));
  double* im = re + product(shape);
  for (int64_t i = 0; i < shape[0]; ++i) {
    for (int64_t j = 0; j < shape[1]; ++j) {
      const std::complex<double> value = root(exponent(i, j));
      *re++ = value.real();
      *im++ = value.imag();
    }
  }
  const Tensor own = planes.to(part_dtype(model.dtype())).to(model.device());
  return {own[0], own[1]};
}

/// An undefined imaginary part stands for zeros.
Parts matrix_product(const Parts& a, const Parts& b) {
  const Tensor re = gemm({}, a.re, b.re);
  if (!a.im.defined()) return {re, gemm({}, a.re, b.im)};
  if (!b.im.defined()) return {re, gemm({}, a.im, b.re)};
  return {gemm({.alpha = -1}, a.im, b.im, re), gemm({}, a.re, b.im, gemm({}, a.im, b.re))};
}

/// Cooley and Tukey's method, in which each stage is a matrix product.
Parts transform_by_products(const Parts& rows, int sign) {
  constexpr int64_t kLongestLeaf = 64;
  const auto powers = [&](int64_t height, int64_t width, int64_t n) {
    return root_table({height, width}, n, sign, rows.re,
                      [n](int64_t i, int64_t j) { return i * j < n ? i * j : i * j % n; });
  };
  const int64_t n = rows.re.size(1);
  if (n <= kLongestLeaf) return matrix_product(rows, powers(n, n, n));
  int64_t radix = Fourier::kLargestRadix + 1;
  while (n % radix != 0 || radix * radix > n) --radix;
  const auto shaped = [](const Parts& z, const Shape& shape) {
    return Parts{z.re.reshape(shape), z.im.defined() ? z.im.reshape(shape) : z.im};
  };
  const Shape split{rows.re.size(0), radix, n / radix};
  const Parts columns = matrix_product(powers(radix, radix, radix), shaped(rows, split)) * powers(radix, n / radix, n);
  const auto [re, im] = shaped(transform_by_products(shaped(columns, {split[0] * radix, n / radix}), sign), split);
  return shaped({re.transpose(1, 2), im.transpose(1, 2)}, rows.re.shape());
}

/// Bluestein's method, for a length with a large prime factor.
Tensor transform_by_convolution(const Fourier& fourier, const Tensor& rows, int64_t count) {
  const int64_t n = fourier.length;
  const auto length = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(2 * n - 1)));
  const auto chirp = [&](int64_t size, int sign) {
    const auto [re, im] = root_table({1, size}, 2 * n, sign, rows, [n, length](int64_t, int64_t j) {
      return std::min(j, length - j) * std::min(j, length - j) % (2 * n);
    });
    return complex(re, im);
  };
  const auto spectrum = [&](const Tensor& x) { return transform_rows({fourier.name, length, -1}, x, length, true); };
  const Tensor turns = chirp(n, fourier.sign);
  const Tensor filtered = spectrum(rows * turns.slice(1, 0, rows.size(1))) * spectrum(chirp(length, -fourier.sign));
  return transform_rows({fourier.name, length, 1, 1 / static_cast<double>(length)}, filtered, count, true) *
         turns.slice(1, 0, count);
}

bool has_small_factors(int64_t n) {
  for (int64_t factor = 2; factor <= Fourier::kLargestRadix; ++factor) {
    while (n % factor == 0) n /= factor;
  }
  return n == 1;
}

Tensor with_mirror_images(const Tensor& rows, int64_t n) {
  const Tensor counts = ones({rows.size(1)}, {part_dtype(rows.dtype()), rows.device()});
  counts.slice(0, 1, (n + 1) / 2) = 2;
  return rows * counts;
}

Tensor transform_composed(const Fourier& fourier, Tensor rows, int64_t count) {
  const int64_t n = fourier.length;
  const Autocast off({.enabled = false});
  if (fourier.one_sided == Fourier::Side::source) rows = with_mirror_images(rows, n);
  if (has_small_factors(n)) {
    const auto padded = [&](const Tensor& part) {
      return unslice(part, {1, 0, part.size(1), 1}, {part.size(0), n}, {0, 1});
    };
    const auto [re, im] = transform_by_products(
        {padded(real(rows)), is_complex(rows.dtype()) ? padded(imag(rows)) : Tensor()}, fourier.sign);
    rows = complex(re.slice(1, 0, count), im.slice(1, 0, count));
  } else {
    rows = transform_by_convolution(fourier, rows, count);
  }
  if (fourier.one_sided == Fourier::Side::result) rows = with_mirror_images(rows, n);
  return fourier.scale == 1 ? rows : complex(real(rows) * fourier.scale, imag(rows) * fourier.scale);
}

}  // namespace

Tensor transform_rows(const Fourier& primitive, const Tensor& rows, int64_t count, bool gives_complex) {
  if (!has_small_factors(primitive.length) || !is_supported(primitive, {rows})) {
    const Tensor result = transform_composed(primitive, rows, count);
    return gives_complex ? result : real(result).clone();
  }
  const DType dtype = gives_complex ? promote_types(rows.dtype(), DType::c64) : part_dtype(rows.dtype());
  Tensor result = allocate({rows.size(0), count}, dtype, rows.device());
  dispatch(primitive, {rows}, {result});
  return result;
}

}  // namespace ebb::detail

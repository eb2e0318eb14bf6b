#include <algorithm>
#include <ebb/tensor/complex.hpp>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/core/layout.hpp>
#include <ebb/tensor/joining.hpp>
#include <ebb/tensor/math.hpp>
#include <ebb/tensor/rearranging.hpp>
#include <ebb/tensor/reduction.hpp>
#include <ebb/tensor/signal.hpp>

namespace ebb {

using namespace detail;

namespace {

void check_signals(std::string_view op, const Tensor& a, const Tensor& v) {
  check(a.dim() == 1 && v.dim() == 1 && a.numel() > 0 && v.numel() > 0, op,
        "expected two vectors with elements, got shapes ", a.shape(), " and ", v.shape());
  check_not_bool(op, promote_types(a.dtype(), v.dtype()));
}

/// The sums of signal[n + k] taps[k] for each n that lets all taps meet the signal. Long runs are added in halves.
Tensor sliding_products(const Tensor& signal, const Tensor& taps) {
  constexpr int64_t kLongestRun = 64;
  const int64_t count = taps.size(0);
  const int64_t length = signal.size(0) - count + 1;
  if (count > kLongestRun) {
    const int64_t half = count / 2;
    return sliding_products(signal.slice(0, 0, length + half - 1), taps.slice(0, 0, half)) +
           sliding_products(signal.slice(0, half), taps.slice(0, half));
  }
  Tensor total = signal.slice(0, 0, length) * taps[0];
  for (int64_t k = 1; k < count; ++k) total = addcmul(total, signal.slice(0, k, k + length), taps[k]);
  return total;
}

/// One such sum, for any n. Padding with zeros would spread a NaN among the taps too far.
Tensor product_at(const Tensor& signal, const Tensor& taps, int64_t n) {
  const int64_t first = std::max<int64_t>(-n, 0);
  const int64_t end = std::min(taps.size(0), signal.size(0) - n);
  return sum(signal.slice(0, n + first, n + end) * taps.slice(0, first, end), 0, {.keepdim = true}).to(signal.dtype());
}

/// Where `same` cannot cut equally from both ends, `is_late` has it cut more from the start.
Tensor convolution(const Tensor& a, const Tensor& v, Overlap mode, bool is_late) {
  if (a.size(0) < v.size(0)) return convolution(v, a, mode, is_late);
  const DType dtype = promote_types(a.dtype(), v.dtype());
  const Tensor signal = a.to(widened(dtype));
  const Tensor taps = flip(v.to(widened(dtype)), 0);
  const int64_t reach = v.size(0) - 1;
  int64_t before = mode == Overlap::full ? reach : 0;
  int64_t after = before;
  if (mode == Overlap::same) {
    after = (reach + (is_late ? 1 : 0)) / 2;
    before = reach - after;
  }
  const int64_t inside = a.size(0) - reach;
  Tensors pieces;
  for (int64_t n = -before; n < inside + after; n += pieces.back().size(0))
    pieces.push_back(n == 0 && inside > reach ? sliding_products(signal, taps) : product_at(signal, taps, n));
  return cat(pieces).to(dtype);
}

}  // namespace

Tensor diff(const Tensor& input, int64_t n, int64_t dim) {
  check(input.dim() > 0, "diff", "a tensor of shape [] has no neighbours");
  check(n >= 0, "diff", "n must not be negative, got ", n);
  dim = wrap_dim("diff", dim, input.shape());
  Tensor result = input;
  for (int64_t i = 0; i < std::min(n, input.size(dim)); ++i) {
    const Tensor later = result.slice(dim, 1);
    const Tensor earlier = result.slice(dim, 0, -1);
    result = input.dtype() == DType::boolean ? later != earlier : later - earlier;
  }
  return n == 0 ? input.clone() : result;
}

Tensor convolve(const Tensor& a, const Tensor& v, const ConvolveOptions& options) {
  check_signals("convolve", a, v);
  return convolution(a, v, options.mode, false);
}

Tensor correlate(const Tensor& a, const Tensor& v, const CorrelateOptions& options) {
  check_signals("correlate", a, v);
  return convolution(a, flip(conj(v), 0), options.mode, a.size(0) < v.size(0));
}

}  // namespace ebb

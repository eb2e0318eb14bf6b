#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/logic.hpp>
#include <ebb/tensor/math.hpp>
#include <ebb/tensor/ops/complex_math.hpp>
#include <ebb/tensor/ops/map.hpp>

namespace ebb::detail {

Parts parts_of(const Tensor& tensor) {
  Array part = array(tensor);
  part.dtype = part_dtype(part.dtype);
  for (int64_t& stride : part.strides) stride *= 2;
  const auto view = [&](bool is_imaginary) {
    Tensor values = make_tensor(part, impl(tensor).storage);
    if (is_imaginary && part.numel() > 0) impl(values).array.address = part.address_at(1);
    impl(values).is_unlinked_alias = true;
    if (is_recorded({tensor})) dispatch(Movement{Part{is_imaginary}}, {tensor}, {values});
    return values;
  };
  return {view(false), view(true)};
}

Tensor as_pairs(const Tensor& tensor) {
  if (!is_complex(tensor.dtype())) return tensor;
  Array pairs = array(parts_of(tensor.detach()).re);
  pairs.shape.push_back(2);
  pairs.strides.push_back(1);
  return make_tensor(pairs, impl(tensor).storage);
}

void store(const Parts& values, const Tensor& destination) {
  const auto [re, im] = parts_of(destination.detach());
  dispatch(Copy{}, {values.re.detach().to(re.device())}, {re});
  dispatch(Copy{}, {values.im.detach().to(im.device())}, {im});
}

Parts operator+(const Parts& z, const Parts& w) { return {z.re + w.re, z.im + w.im}; }
Parts operator-(const Parts& z, const Parts& w) { return {z.re - w.re, z.im - w.im}; }
Parts operator*(const Parts& z, const Parts& w) { return {z.re * w.re - z.im * w.im, z.re * w.im + z.im * w.re}; }

/// Smith's method, which squares nothing and so does not overflow early.
Parts operator/(const Parts& z, const Parts& w) {
  const Tensor is_flat = abs(w.re) >= abs(w.im);
  const auto [larger, smaller] = choose(is_flat, w, {w.im, w.re});
  const Tensor ratio = where(smaller == 0, 0, smaller / larger);
  const Tensor divisor = larger + smaller * ratio;
  const auto [re, im] = choose(is_flat, {z.re + z.im * ratio, z.im - z.re * ratio},  //
                               {z.re * ratio + z.im, z.im * ratio - z.re});
  return {re / divisor, im / divisor};
}

Parts choose(const Tensor& condition, const Parts& z, const Parts& w) {
  return {where(condition, z.re, w.re), where(condition, z.im, w.im)};
}

Tensor magnitude(const Parts& z) { return map(MapOp::hypot, {z.re, z.im}); }

Parts exponential(const Parts& z) {
  const Tensor length = exp(z.re);
  return {length * cos(z.im), where(z.im == 0, z.im, length * sin(z.im))};
}

Parts logarithm(const Parts& z) { return {log(magnitude(z)), atan2(z.im, z.re)}; }

Parts square_root(const Parts& z) {
  const Tensor larger = sqrt(abs(z.re) / 2 + magnitude(z) / 2);
  const Tensor smaller = where(larger == 0, 0, abs(z.im) / (2 * larger));
  const auto [re, im] = choose(z.re >= 0, {larger, smaller}, {smaller, larger});
  return {re, where(atan2(z.im, z.re) < 0, -im, im)};  // the angle tells -0 from 0
}

Parts power(const Parts& z, const Parts& exponent) {
  const Tensor is_one = (exponent.re == 0) & (exponent.im == 0);
  const Tensor is_zero = (z.re == 0) & (z.im == 0) & (exponent.re > 0);
  const auto [re, im] = exponential(exponent * logarithm(z));
  return {where(is_one, 1, where(is_zero, 0, re)), where(is_one | is_zero, 0, im)};
}

Parts power(const Parts& z, int64_t exponent) {
  if (exponent == 0) return {ones_like(z.re), zeros_like(z.im)};
  if (exponent < 0) return power(z, 0) / power(z, -exponent);
  if (exponent == 1) return z;
  const Parts even = power(z * z, exponent / 2);
  return exponent % 2 == 0 ? even : even * z;
}

}  // namespace ebb::detail

#include <cmath>
#include <ebb/ml/detail/samples.hpp>
#include <ebb/tensor/autocast.hpp>
#include <ebb/tensor/detail/dispatch.hpp>
#include <ebb/tensor/logic.hpp>
#include <ebb/tensor/masking.hpp>
#include <ebb/tensor/matmul.hpp>

namespace ebb::detail {

Tensor as_reals(std::string_view op, const Tensor& values) {
  const DType dtype = values.dtype();
  check(!is_complex(dtype), op, "expected real numbers, got ", dtype);
  check(!is_recorded({values}), op, "this has no gradient; detach() the tensor, or use NoGrad");
  return values.detach().to(dtype == DType::f32 || element_size(dtype) < 4 ? DType::f32 : DType::f64);
}

Tensor checked_samples(std::string_view op, const Tensor& x, std::optional<int64_t> features, Gaps gaps) {
  check(x.dim() == 2 && x.size(1) > 0, op, "expected [samples, features], got shape ", x.shape());
  check(x.size(1) == features.value_or(x.size(1)), op, "expected ", features.value_or(0), " features, got shape ",
        x.shape());
  check(x.device() == Device::cpu, op, "the samples are on ", x.device(), "; call to(Device::cpu)");
  Tensor samples = as_reals(op, x);
  if (is_whole(x.dtype()) || std::isfinite(sum(samples).item<double>())) return samples;
  const Tensor rows = nonzero(any(gaps == Gaps::allowed ? isinf(samples) : ~isfinite(samples), 1));
  if (rows.numel() > 0)
    fail(op, "sample ", rows[0].item<int64_t>(), gaps == Gaps::allowed ? " has" : " has NaN or", " an infinity");
  return samples;
}

Tensor scatter_matrix(const Tensor& x, const Tensor& centre) {
  constexpr int64_t kRows = 2048;
  constexpr int64_t kBand = 96;
  const Autocast off({.enabled = false});
  const int64_t features = x.size(1);
  const Tensor total = zeros({features, features}, {DType::f64});
  for (int64_t row = 0; row < x.size(0); row += kRows) {
    const Tensor block = x.slice(0, row, row + kRows) - centre;
    // The result is symmetric, so each band starts at the diagonal.
    for (int64_t first = 0; first < features; first += kBand) {
      total.slice(0, first, first + kBand).slice(1, first) +=
          matmul(block.slice(1, first, first + kBand).transpose(0, 1), block.slice(1, first));
    }
  }
  return triu(total) + triu(total, 1).transpose(0, 1);
}

Tensor squared_lengths(const Tensor& x, const Tensor& centre) {
  Tensor lengths = empty({x.size(0)}, {x.dtype()});
  for_each_block(x.size(0), x.size(1), [&](int64_t begin, int64_t end) {
    const Tensor block = centre.defined() ? x.slice(0, begin, end) - centre : x.slice(0, begin, end);
    lengths.slice(0, begin, end) = sum(block * block, 1);
  });
  return lengths;
}

Tensor centred_product(const Tensor& x, const Tensor& centre, const Tensor& matrix) {
  const Autocast off({.enabled = false});
  const Tensor shift = centre.to(x.dtype());
  const Tensor factor = matrix.to(x.dtype());
  Tensor result = empty({x.size(0), matrix.size(1)}, {x.dtype()});
  for_each_block(x.size(0), x.size(1), [&](int64_t begin, int64_t end) {
    result.slice(0, begin, end) = matmul(x.slice(0, begin, end) - shift, factor);
  });
  return result;
}

}  // namespace ebb::detail

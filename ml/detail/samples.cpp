#include <cmath>
#include <ebb/ml/detail/samples.hpp>
#include <ebb/tensor/autocast.hpp>
#include <ebb/tensor/core/dispatch.hpp>
#include <ebb/tensor/core/parallel.hpp>
#include <ebb/tensor/logic.hpp>
#include <ebb/tensor/masking.hpp>
#include <ebb/tensor/matmul.hpp>
#include <limits>

namespace ebb::detail {
namespace {

constexpr int64_t kBlockRows = 1008;  // no power of two, whose rows would share cache sets

/// The result is symmetric, so each band of columns ends at the diagonal.
void add_upper_scatter(const Tensor& block, const Tensor& sums) {
  constexpr int64_t kBand = 64;
  const Tensor columns = block.transpose(0, 1).contiguous();  // once, and not within each product
  for (int64_t end = block.size(1); end > 0; end -= kBand) {
    const int64_t first = std::max<int64_t>(end - kBand, 0);
    sums.slice(0, 0, end).slice(1, first, end) += matmul(columns.slice(0, 0, end), block.slice(1, first, end));
  }
}

/// A few blocks at a time add up in their own dtype, and those sums in f64.
Tensor upper_scatter(const Tensor& x, const Tensor& centre) {
  constexpr int64_t kRunRows = 16 * kBlockRows;
  const Autocast off({.enabled = false});
  Tensor total;
  for (int64_t run = 0; run < x.size(0); run += kRunRows) {
    const Tensor rows = x.slice(0, run, run + kRunRows);
    const Tensor sums = zeros({x.size(1), x.size(1)}, {x.dtype()});
    for (int64_t row = 0; row < rows.size(0); row += kBlockRows)
      add_upper_scatter(rows.slice(0, row, row + kBlockRows) - centre, sums);
    total = run == 0 ? sums : total.to(DType::f64) + sums;
  }
  return total;
}

}  // namespace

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
  if (gaps == Gaps::unchecked || is_integral(x.dtype()) || std::isfinite(sum(samples).item<double>())) return samples;
  const Tensor rows = nonzero(any(gaps == Gaps::allowed ? isinf(samples) : ~isfinite(samples), 1));
  if (rows.numel() > 0)
    fail(op, "sample ", rows[0].item<int64_t>(), gaps == Gaps::allowed ? " has" : " has NaN or", " an infinity");
  return samples;
}

Tensor checked_means(std::string_view op, const Tensor& x) {
  Tensor means = mean(x, 0);
  if (all(isfinite(means)).item<bool>()) return means;
  checked_samples(op, x);
  fail(op, "the sums are too large for ", x.dtype(), "; scale the samples down");
}

void check_squares(std::string_view op, double total, const Tensor& x) {
  const bool is_f32 = x.dtype() == DType::f32;
  check(total <= (is_f32 ? std::numeric_limits<float>::max() : std::numeric_limits<double>::max()), op,
        "the squared distances are too large for ", x.dtype(), "; scale the samples down");
  const double least = is_f32 ? std::numeric_limits<float>::min() : std::numeric_limits<double>::min();
  check(total > least * static_cast<double>(x.numel()) || equal(amin(x, 0), amax(x, 0)), op,
        "the squared distances are too small for ", x.dtype(), "; scale the samples up");
}

Tensor scatter_matrix(const Tensor& x, const Tensor& centre) {
  // A block that one thread works through stays in its cache. The parts depend on the shape alone, and their sums take
  // less memory than the samples.
  const int64_t parts = std::clamp<int64_t>(x.size(0) / std::max(kBlockRows, 8 * x.size(1)), 1, 8);
  Tensors sums(static_cast<size_t>(parts));
  const int threads = parts >= get_num_threads() ? get_num_threads() : 1;  // or else the products use them all
  balanced_for(parts, threads, 1, [&](Range range, int) {
    for (int64_t part = range.begin; part < range.end; ++part) {
      const Range rows = share_of(x.size(0), parts, part);
      sums[static_cast<size_t>(part)] = upper_scatter(x.slice(0, rows.begin, rows.end), centre);
    }
  });
  const Tensor total = sums[0].to(DType::f64);
  for (const Tensor& other : std::span(sums).subspan(1)) total += other;
  return where(arange(x.size(1)).unsqueeze(1) <= arange(x.size(1)), total, total.transpose(0, 1));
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

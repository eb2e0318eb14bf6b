#include <algorithm>
#include <cmath>
#include <ebb/tensor/core/dispatch.hpp>
#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/histogram.hpp>
#include <ebb/tensor/indexing.hpp>
#include <ebb/tensor/logic.hpp>
#include <ebb/tensor/sets.hpp>
#include <ebb/tensor/signal.hpp>

namespace ebb {

using namespace detail;

namespace {

DType histogram_dtype(const Tensor& input) {
  check_ordered("histogram", input.dtype());
  return is_integral(input.dtype()) ? DType::f64 : widened(input.dtype());
}

std::pair<double, double> extremes(const Tensor& input) {
  if (input.numel() == 0) return {0, 1};
  return {min(input).item<double>(), max(input).item<double>()};
}

Histogram count_between(const Tensor& input, const Tensor& edges, const HistogramOptions& options) {
  const Tensor& weight = options.weight;
  if (weight.defined()) {
    check(weight.shape() == input.shape(), "histogram", "the weight ", weight.shape(), " must have the input's shape ",
          input.shape());
  }
  const Tensor values = input.detach().to(edges.dtype()).flatten();
  // Slot 0 is for what lies below the first edge, and the last slot for what lies above the last.
  const Tensor slots = searchsorted(edges, values, {.right = true}) - (values == edges[-1]).to(DType::i64);
  const Tensor counts = scatter_add(zeros({edges.size(0) + 1}, {DType::f64, input.device()}), 0, slots,
                                    weight.defined() ? Operand(weight.to(DType::f64).flatten()) : Operand(1))
                            .slice(0, 1, -1);
  return {(options.density ? counts / (sum(counts) * diff(edges)) : counts).to(edges.dtype()), edges};
}

}  // namespace

Histogram histogram(const Tensor& input, int64_t bins, const HistogramOptions& options) {
  const DType dtype = histogram_dtype(input);
  check(bins > 0 && bins < int64_t{1} << 40, "histogram", "the number of bins must be from 1 to 2^40, got ", bins);
  const auto [low, high] = options.range ? *options.range : extremes(input);
  check(std::isfinite(high - low) && low <= high, "histogram", "cannot divide the range from ", low, " to ", high,
        " into bins; give a finite {.range}");
  const double margin = low == high ? 0.5 : 0;
  const Tensor edges = linspace(low - margin, high + margin, bins + 1, {dtype});
  require(all(diff(edges) > 0), "histogram",
          join({bins, " bins from ", low, " to ", high, " are too narrow for ", dtype}));
  return count_between(input, edges.to(input.device()), options);
}

Histogram histogram(const Tensor& input, const Tensor& bins, const HistogramOptions& options) {
  check(bins.dim() == 1 && bins.size(0) >= 2, "histogram", "expected a vector of two or more edges, got shape ",
        bins.shape());
  check(!options.range, "histogram", "give edges or a range, but not both");
  const Tensor edges = bins.detach().to(promote_types(histogram_dtype(input), histogram_dtype(bins)));
  require(all(edges.slice(0, 1) >= edges.slice(0, 0, -1)), "histogram", "the edges must ascend");
  return count_between(input, edges, options);
}

Tensor bincount(const Tensor& input, const BincountOptions& options) {
  const auto& [weights, minlength] = options;
  check_vector("bincount", input.shape());
  check(is_integral(input.dtype()), "bincount", "expected integers, got ", input.dtype());
  check(minlength >= 0, "bincount", "minlength must not be negative, got ", minlength);
  const Tensor values = input.to(DType::i64);
  require(all((values >= 0) & (values < int64_t{1} << 40)), "bincount", "the values must be from 0 to 2^40");
  const int64_t length = std::max(minlength, values.numel() > 0 ? max(values).item<int64_t>() + 1 : 0);
  if (!weights.defined()) return scatter_add(zeros({length}, {DType::i64, input.device()}), 0, values, 1);
  check(weights.shape() == input.shape(), "bincount", "the weights ", weights.shape(), " must have the input's shape ",
        input.shape());
  const Tensor sums = scatter_add(zeros({length}, {DType::f64, input.device()}), 0, values, weights.to(DType::f64));
  return is_floating_point(weights.dtype()) ? sums.to(weights.dtype()) : sums;
}

}  // namespace ebb

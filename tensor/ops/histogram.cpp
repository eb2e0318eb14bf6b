#include <algorithm>
#include <cmath>
#include <ebb/tensor/core/backend.hpp>
#include <ebb/tensor/core/dispatch.hpp>
#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/histogram.hpp>
#include <ebb/tensor/indexing.hpp>
#include <ebb/tensor/logic.hpp>
#include <ebb/tensor/ops/operations.hpp>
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

/// How much of `input` falls into each of `length` slots. It goes in parts, since a slot's number takes 8 bytes.
Tensor count_slots(const Tensor& input, const Tensor& weights, int64_t length,
                   const std::function<Tensor(const Tensor&)>& slots_of) {
  constexpr int64_t kShortestPart = 65'536;
  constexpr int64_t kMostParts = 32;
  const int64_t step = std::max(kShortestPart, ceil_div(input.numel(), kMostParts));
  Tensor counts = zeros({length}, {weights.defined() ? widest_float(input.device()) : DType::i64, input.device()});
  for (int64_t first = 0; first < std::max<int64_t>(input.numel(), 1); first += step) {
    const auto part_of = [&](const Tensor& all) { return all.slice(0, first, first + step); };
    scatter_in_place({.name = "bincount", .dim = 0, .trusts_index = true}, counts, slots_of(part_of(input)),
                     weights.defined() ? Operand(part_of(weights).to(widest_float(input.device()))) : Operand(1));
  }
  return counts;
}

Histogram count_between(const Tensor& input, const Tensor& edges, const HistogramOptions& options) {
  const Tensor& weight = options.weight;
  if (weight.defined()) {
    check(weight.shape() == input.shape(), "histogram", "the weight ", weight.shape(), " must have the input's shape ",
          input.shape());
  }
  // Slot 0 is for what lies below the first edge, and the last slot for what lies above the last.
  const auto slots_of = [&](const Tensor& part) {
    const Tensor values = part.to(edges.dtype());
    return searchsorted(edges, values, {.right = true}) - (values == edges[-1]).to(DType::i64);
  };
  const Tensor counts =
      count_slots(input.detach().flatten(), weight.defined() ? weight.flatten() : weight, edges.size(0) + 1, slots_of)
          .slice(0, 1, -1)
          .to(widest_float(input.device()));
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
  const auto [least, most] = input.numel() > 0 ? extremes(input) : std::pair(0.0, -1.0);
  check(least >= 0 && most < 0x1p40, "bincount", "the values must be from 0 to 2^40");
  if (weights.defined()) {
    check(weights.shape() == input.shape(), "bincount", "the weights ", weights.shape(),
          " must have the input's shape ", input.shape());
  }
  const Tensor sums = count_slots(input, weights, std::max(minlength, static_cast<int64_t>(most) + 1),
                                  [](const Tensor& part) { return part.to(DType::i64); });
  return weights.defined() && is_floating_point(weights.dtype()) ? sums.to(weights.dtype()) : sums;
}

}  // namespace ebb

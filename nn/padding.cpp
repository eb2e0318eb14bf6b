#include <algorithm>
#include <ebb/nn/padding.hpp>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/core/lost_writes.hpp>
#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/graph_trace.hpp>
#include <ebb/tensor/indexing.hpp>
#include <ebb/tensor/joining.hpp>
#include <ebb/tensor/math.hpp>
#include <ebb/tensor/ops/operations.hpp>
#include <ebb/tensor/rearranging.hpp>

namespace ebb::nn {

using namespace detail;

namespace {

/// What goes before and after one dimension. A negative amount cuts elements off.
struct Margins {
  Tensor cropped(const Tensor& input) const {
    return input.slice(dim, std::max<int64_t>(-before, 0), input.size(dim) + std::min<int64_t>(after, 0));
  }
  int64_t added_before() const { return std::max<int64_t>(before, 0); }
  int64_t added_after() const { return std::max<int64_t>(after, 0); }

  void check_for(const Tensor& input, PadMode mode) const {
    const int64_t length = input.size(dim);
    const int64_t widest = std::max(before, after);
    const int64_t left = length + std::min<int64_t>(before, 0) + std::min<int64_t>(after, 0);
    check(std::min(before, after) >= -length && widest < int64_t{1} << 56 && left >= 0, "pad", "cannot pad dimension ",
          dim, " of shape ", input.shape(), " by ", before, " and ", after);
    const int64_t usable = mode == PadMode::circular ? left : length;
    const bool fits = mode == PadMode::replicate || widest <= usable - (mode == PadMode::reflect ? 1 : 0);
    check(mode == PadMode::constant || (fits && usable > 0), "pad", "dimension ", dim, " of shape ", input.shape(),
          " is too short for ", widest, " in this mode");
  }

  /// Fills both ends of `padded` from what lies between them.
  void fill(const Tensor& padded, const PadOptions& options) const {
    const int64_t start = added_before();
    const int64_t end = padded.size(dim) - added_after();
    const auto fill_end = [&](const Tensor& border, bool is_first) {
      const int64_t width = border.size(dim);
      const auto from = [&](int64_t first, int64_t count) { return padded.slice(dim, first, first + count); };
      if (width == 0) return;
      switch (options.mode) {
        case PadMode::constant: border.fill_(options.value); break;
        case PadMode::reflect: border.copy_(flip(from(is_first ? start + 1 : end - 1 - width, width), dim)); break;
        case PadMode::replicate: border.copy_(from(is_first ? start : end - 1, 1).clone()); break;
        case PadMode::circular: border.copy_(from(is_first ? end - width : start, width).clone());
      }
    };
    fill_end(padded.slice(dim, 0, start), true);
    fill_end(padded.slice(dim, end), false);
  }

  int64_t dim, before, after;
};

}  // namespace

Tensor pad(const Tensor& input, const std::vector<int64_t>& amounts, const PadOptions& options) {
  check(amounts.size() % 2 == 0 && std::ssize(amounts) <= 2 * input.dim(), "pad",
        "expected pairs of amounts for at most the dimensions of shape ", input.shape(), ", got ", amounts.size(),
        " numbers");
  if (is_tracing_graph()) {
    constexpr std::array<std::string_view, 4> kModes{"constant", "reflect", "replicate", "circular"};
    return trace_as(
        "pad", {input},
        {{"amounts", amounts}, {"mode", kModes.at(static_cast<size_t>(options.mode))}, {"value", options.value}},
        [&] { return pad(input, amounts, options); });
  }
  // A mirror and an edge also see what is cut off at the other end.
  const bool crops_first = options.mode == PadMode::constant || options.mode == PadMode::circular;
  std::vector<Margins> all;
  Tensor kept = input;
  Shape shape = input.shape();
  for (size_t i = 0; i < amounts.size(); i += 2) {
    const Margins& margins = all.emplace_back(Margins{-1 - static_cast<int64_t>(i / 2), amounts[i], amounts[i + 1]});
    margins.check_for(input, options.mode);
    if (crops_first) kept = margins.cropped(kept);
    shape[margins.dim] = kept.size(margins.dim) + margins.added_before() + margins.added_after();
  }
  check_shape("pad", shape);
  Tensor result = allocate(shape, image_order(input), input.dtype(), input.device());
  inherit_reordering(input, result);
  // Each dimension's margins span those of the dimensions before it.
  const auto inside = [&](size_t first) {
    Tensor part = result;
    for (const Margins& margins : std::span(all).subspan(first))
      part = part.slice(margins.dim, margins.added_before(), shape[margins.dim] - margins.added_after());
    return part;
  };
  inside(0).copy_(kept);
  for (size_t i = 0; i < all.size(); ++i) all[i].fill(inside(i + 1), options);
  for (const Margins& margins : all) {
    if (!crops_first && std::min(margins.before, margins.after) < 0) result = margins.cropped(result).clone();
  }
  return result;
}

Tensor pad_sequence(const Tensors& sequences, const PadSequenceOptions& options) {
  constexpr std::string_view kName = "pad_sequence";
  check(!sequences.empty() && sequences[0].dim() > 0, kName, "needs at least one sequence, with a dimension");
  const Tensor& first = sequences[0];
  Shape shape = first.shape();
  int64_t longest = 0;
  for (const Tensor& sequence : sequences) {
    if (sequence.dim() > 0) longest = std::max(longest, shape[0] = sequence.size(0));
    check(sequence.shape() == shape, kName, "only the first dimension may differ, got ", first.shape(), " and ",
          sequence.shape());
    check_same_dtype(kName, first.dtype(), sequence.dtype());
  }
  const int64_t batch_dim = options.batch_first ? 0 : 1;
  shape[0] = longest;
  shape.insert(batch_dim, std::ssize(sequences));
  Tensor batch = full(shape, options.padding_value, {first.dtype(), first.device()});
  for (int64_t i = 0; const Tensor& sequence : sequences) {
    const int64_t start = options.padding_side == PadSequenceOptions::Side::left ? longest - sequence.size(0) : 0;
    batch.select(batch_dim, i++).slice(0, start, start + sequence.size(0)).copy_(sequence);
  }
  return batch;
}

}  // namespace ebb::nn

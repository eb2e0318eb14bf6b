#include <algorithm>
#include <ebb/nn/padding.hpp>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/indexing.hpp>
#include <ebb/tensor/joining.hpp>
#include <ebb/tensor/math.hpp>

namespace ebb::nn {

using namespace detail;

namespace {

Tensor pad_along(const Tensor& input, int64_t dim, int64_t before, int64_t after, const PadOptions& options) {
  const int64_t length = input.size(dim);
  const int64_t widest = std::max(before, after);
  check(std::min(before, after) >= -length && widest < int64_t{1} << 56 &&
            length + std::min<int64_t>(before, 0) + std::min<int64_t>(after, 0) >= 0,
        "pad", "cannot pad dimension ", dim, " of shape ", input.shape(), " by ", before, " and ", after);
  if (options.mode == PadMode::constant) {
    const auto border = [&](int64_t width) {
      Shape shape = input.shape();
      shape[dim] = std::max<int64_t>(width, 0);
      return full({}, options.value, {input.dtype(), input.device()}).expand(shape);
    };
    const Tensor kept = input.slice(dim, std::max<int64_t>(-before, 0), length + std::min<int64_t>(after, 0));
    return cat({border(before), kept, border(after)}, dim);
  }
  if (options.mode == PadMode::circular && std::min(before, after) < 0) {
    return pad_along(pad_along(input, dim, std::min<int64_t>(before, 0), std::min<int64_t>(after, 0), {}), dim,
                     std::max<int64_t>(before, 0), std::max<int64_t>(after, 0),
                     options);  // it wraps around what is left
  }
  const bool fits = options.mode == PadMode::replicate || widest <= length - (options.mode == PadMode::reflect ? 1 : 0);
  check(fits && length > 0, "pad", "dimension ", dim, " of shape ", input.shape(), " is too short for ", widest,
        " in this mode");
  Tensor index = arange(-before, length + after);
  if (options.mode == PadMode::reflect) index = length - 1 - abs(length - 1 - abs(index));
  if (options.mode == PadMode::replicate) index = clamp(index, 0, length - 1);
  if (options.mode == PadMode::circular) index = remainder(index, length);
  return index_select(input, dim, index.to(input.device()));
}

}  // namespace

Tensor pad(const Tensor& input, const std::vector<int64_t>& amounts, const PadOptions& options) {
  check(amounts.size() % 2 == 0 && std::ssize(amounts) <= 2 * input.dim(), "pad",
        "expected pairs of amounts for at most the dimensions of shape ", input.shape(), ", got ", amounts.size(),
        " numbers");
  if (amounts.empty()) return input.clone();
  Tensor result = input;
  for (size_t i = 0; i < amounts.size(); i += 2)
    result = pad_along(result, -1 - static_cast<int64_t>(i / 2), amounts[i], amounts[i + 1], options);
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

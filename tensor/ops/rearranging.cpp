#include <algorithm>
#include <ebb/tensor/core/dispatch.hpp>
#include <ebb/tensor/core/lost_writes.hpp>
#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/graph_trace.hpp>
#include <ebb/tensor/indexing.hpp>
#include <ebb/tensor/joining.hpp>
#include <ebb/tensor/logic.hpp>
#include <ebb/tensor/math.hpp>
#include <ebb/tensor/ops/operations.hpp>
#include <ebb/tensor/rearranging.hpp>
#include <ebb/tensor/statistics.hpp>

namespace ebb {

using namespace detail;

namespace {

int64_t length_along(std::string_view op, const Tensor& input, int64_t dim) {
  check(input.dim() > 0, op, "a tensor of shape [] has no dimension to cut");
  return input.size(wrap_dim(op, dim, input.shape()));
}

}  // namespace

Tensors split(const Tensor& input, int64_t split_size, int64_t dim) {
  const int64_t length = length_along("split", input, dim);
  check(split_size > 0 || (split_size == 0 && length == 0), "split", "the size must be positive, got ", split_size);
  if (split_size >= length) return {input.slice(dim, 0)};
  Tensors pieces;
  for (int64_t start = 0; start < length; start += split_size)
    pieces.push_back(input.slice(dim, start, start + split_size));
  return pieces;
}

Tensors split(const Tensor& input, const std::vector<int64_t>& sizes, int64_t dim) {
  const int64_t length = length_along("split", input, dim);
  Tensors pieces;
  int64_t start = 0;
  for (const int64_t size : sizes) {
    if (size < 0 || size > length - start) break;
    pieces.push_back(input.slice(dim, start, start + size));
    start += size;
  }
  check(start == length && pieces.size() == sizes.size(), "split",
        "the sizes must not be negative, and must add up to the ", length, " of dimension ", dim, " of shape ",
        input.shape());
  return pieces;
}

Tensors chunk(const Tensor& input, int64_t chunks, int64_t dim) {
  const int64_t length = length_along("chunk", input, dim);
  check(chunks > 0, "chunk", "the number of chunks must be positive, got ", chunks);
  if (length == 0) return Tensors(static_cast<size_t>(chunks), input.slice(dim, 0));
  return split(input, (length - 1) / chunks + 1, dim);
}

Tensors unbind(const Tensor& input, int64_t dim) {
  const int64_t length = length_along("unbind", input, dim);
  Tensors slices;
  for (int64_t i = 0; i < length; ++i) slices.push_back(input.select(dim, i));
  return slices;
}

Tensor diagonal(const Tensor& input, int64_t offset, int64_t dim1, int64_t dim2) {
  dim1 = wrap_dim("diagonal", dim1, input.shape());
  dim2 = wrap_dim("diagonal", dim2, input.shape());
  check(dim1 != dim2, "diagonal", "needs two different dimensions of shape ", input.shape());
  Dims order;
  for (int64_t dim = 0; dim < input.dim(); ++dim) {
    if (dim != dim1 && dim != dim2) order.push_back(dim);
  }
  order.push_back(dim1);
  order.push_back(dim2);
  const int64_t top = -std::clamp<int64_t>(offset, -input.size(dim1), 0);
  const int64_t left = std::clamp<int64_t>(offset, 0, input.size(dim2));
  const int64_t length = std::min(input.size(dim1) - top, input.size(dim2) - left);
  const Tensor matrices = input.permute(order);

  Array line = array(matrices.detach().slice(-2, top, top + length).slice(-1, left, left + length));
  line.strides[-2] += line.strides[-1];
  line.strides.erase(line.rank() - 1);
  line.shape.erase(line.rank() - 1);
  Tensor result = make_view(line, matrices);
  dispatch(Movement{Diagonal{offset}}, {matrices}, {result});
  return result;
}

Tensor flip(const Tensor& input, const Dims& dims) {
  check_dims("flip", dims, input.shape());
  if (dims.empty() || input.dim() == 0) return input.clone();
  Tensor result = input;
  if (const Flip primitive{DimSet("flip", dims, input.shape())}; is_supported(primitive, {input})) {
    result = allocate(input.shape(), input.dtype(), input.device());
    dispatch(primitive, {input}, {result});
  } else {
    for (const int64_t dim : dims)
      result = index_select(result, dim, arange(input.size(dim) - 1, -1, -1, {.device = input.device()}));
  }
  return noted_as_copy("flip", input, std::move(result));
}

Tensor roll(const Tensor& input, const Dims& shifts, const Dims& dims) {
  if (dims.empty() && shifts.size() == 1) return roll(input.flatten(), shifts, 0).reshape(input.shape());
  check(!dims.empty() && shifts.size() == dims.size(), "roll", "expected a shift for each dimension, got ", shifts,
        " for ", dims);
  if (is_tracing_graph())
    return trace_as("roll", {input}, {{"shifts", shifts}, {"dims", dims}}, [&] { return roll(input, shifts, dims); });
  Tensor result = input;
  for (int64_t i = 0; i < dims.size(); ++i) {
    const int64_t length = std::max<int64_t>(length_along("roll", input, dims[i]), 1);
    const int64_t cut = -(shifts[i] % length);
    result = cat({result.slice(dims[i], cut), result.slice(dims[i], 0, cut)}, dims[i]);
  }
  return result;
}

Tensor repeat(const Tensor& input, const Dims& repeats) {
  check(repeats.size() >= input.dim() && std::ranges::all_of(repeats, [](int64_t count) { return count >= 0; }),
        "repeat", "shape ", input.shape(), " needs a count of 0 or more for each dimension, got ", repeats);
  Tensor result = input;
  while (result.dim() < repeats.size()) result = result.unsqueeze(0);
  // As many dimensions as the rank allows are expanded at once, so that the gradient is one sum, rounded once.
  Shape expanded = result.shape();
  Shape merged = expanded;
  const auto merge = [&] {
    result = result.expand(expanded).reshape(merged);
    expanded = merged;
  };
  for (int64_t dim = repeats.size() - 1; dim >= 0; --dim) {
    const int64_t count = repeats[dim];
    if (count == 1) continue;
    if (result.dim() == kMaxRank) merge();
    merged[dim] *= count;
    if (result.dim() == kMaxRank) {
      result = count == 0 ? result.slice(dim, 0, 0) : cat(Tensors(static_cast<size_t>(count), result), dim);
      expanded = merged;
    } else {
      result = result.unsqueeze(dim);
      expanded.insert(dim, count);
    }
  }
  merge();
  const bool is_copy = impl(result).storage != impl(input).storage && result.is_contiguous();
  return is_copy ? result : copy_as(result, row_major_order(result.dim()), result.dtype());
}

Tensor repeat_interleave(const Tensor& input, int64_t repeats, std::optional<int64_t> dim) {
  check(repeats >= 0, "repeat_interleave", "the repeats must not be negative, got ", repeats);
  const Tensor lines = dim && input.dim() > 0 ? input : input.flatten();
  const int64_t along = wrap_dim("repeat_interleave", dim.value_or(0), lines.shape());
  Shape shape = lines.shape();
  shape.insert(along + 1, repeats);
  return copy_as(lines.unsqueeze(along + 1).expand(shape), row_major_order(shape.size()), input.dtype())
      .flatten(along, along + 1);
}

Tensor repeat_interleave(const Tensor& input, const Tensor& repeats, std::optional<int64_t> dim,
                         const RepeatInterleaveOptions& options) {
  constexpr std::string_view kName = "repeat_interleave";
  const Tensor lines = dim && input.dim() > 0 ? input : input.flatten();
  const int64_t along = wrap_dim(kName, dim.value_or(0), lines.shape());
  check((repeats.dtype() == DType::i32 || repeats.dtype() == DType::i64) &&
            broadcasts_to(repeats.shape(), {lines.size(along)}),
        kName, "expected ", lines.size(along), " counts of i32 or i64, or one, got ", repeats.dtype(), repeats.shape());
  const Tensor counts = repeats.expand({lines.size(along)});
  const int64_t total = options.output_size ? *options.output_size : sum(counts).item<int64_t>();
  if (!options.output_size || counts.device() == Device::cpu)
    require(all(counts >= 0) & (sum(counts) == total), kName,
            "the repeats must not be negative, and must add up to any output_size");
  // An output's source is the number of runs that have ended before it.
  const Tensor ends = scatter_onto({kName, 0}, zeros({total + 1}, {DType::i64, counts.device()}), cumsum(counts, 0), 1);
  return select_slices(kName, lines, along, cumsum(ends.slice(0, 0, total), 0).to(input.device()));
}

}  // namespace ebb

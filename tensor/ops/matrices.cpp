#include <algorithm>
#include <ebb/tensor/complex.hpp>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/indexing.hpp>
#include <ebb/tensor/joining.hpp>
#include <ebb/tensor/matrices.hpp>
#include <ebb/tensor/rearranging.hpp>

namespace ebb {

using namespace detail;

namespace {

Tensor positions(const Tensor& vector) { return arange(vector.size(-1), {.device = vector.device()}); }

/// The elements of a vector that a matrix of positions names.
Tensor arranged(const Tensor& vector, const Tensor& index) {
  return index_select(vector, 0, index.flatten()).reshape(index.shape());
}

}  // namespace

Tensor diag(const Tensor& input, int64_t diagonal) {
  check(input.dim() == 1 || input.dim() == 2, "diag", "expected a vector or a matrix, got shape ", input.shape());
  return input.dim() == 1 ? diag_embed(input, diagonal) : ebb::diagonal(input, diagonal).clone();
}

Tensor diag_embed(const Tensor& input, int64_t offset) {
  constexpr int64_t kFarthest = int64_t{1} << 31;
  check(input.dim() > 0, "diag_embed", "a tensor of shape [] has no dimension to lay out");
  check(offset > -kFarthest && offset < kFarthest, "diag_embed", "the offset ", offset, " is too large");
  const int64_t side = input.size(-1) + std::abs(offset);
  Shape shape = input.shape();
  shape[-1] = side;
  shape.push_back(side);
  Tensor result = zeros(shape, {input.dtype(), input.device()});
  diagonal(result, offset, -2, -1).copy_(input);
  return result;
}

Tensor kron(const Tensor& input, const Tensor& other) {
  const int64_t rank = std::max(input.dim(), other.dim());
  check(2 * rank <= kMaxRank, "kron", "expected up to 4 dimensions, got ", input.shape(), " and ", other.shape());
  Shape blocks;
  Shape within;
  Shape merged;
  for (int64_t dim = -rank; dim < 0; ++dim) {
    const auto size_of = [dim](const Tensor& x) { return dim < -x.dim() ? 1 : x.size(dim); };
    for (const int64_t size : {size_of(input), int64_t{1}}) blocks.push_back(size);
    for (const int64_t size : {int64_t{1}, size_of(other)}) within.push_back(size);
    merged.push_back(size_of(input) * size_of(other));
  }
  return (input.reshape(blocks) * other.reshape(within)).reshape(merged);
}

Tensors meshgrid(const Tensors& tensors, const MeshgridOptions& options) {
  check(!tensors.empty() && tensors.size() <= kMaxRank, "meshgrid", "expected 1 to 8 vectors, got ", tensors.size());
  Shape shape;
  for (const Tensor& vector : tensors) {
    check(vector.dim() <= 1, "meshgrid", "expected vectors, got shape ", vector.shape());
    check_same_dtype("meshgrid", tensors[0].dtype(), vector.dtype());
    shape.push_back(vector.numel());
  }
  const bool swaps = options.indexing == GridIndexing::xy && tensors.size() > 1;
  Tensors grids;
  for (const Tensor& vector : tensors) {
    Shape line = shape;
    std::ranges::fill(line, 1);
    line[std::ssize(grids)] = vector.numel();
    grids.push_back(vector.reshape(line).expand(shape).transpose(0, swaps ? 1 : 0));
  }
  return grids;
}

Tensor hilbert(int64_t n, const TensorOptions& options) {
  const DType dtype = options.dtype.value_or(DType::f32);
  check(n >= 0, "hilbert", "n must not be negative, got ", n);
  check_floating_point("hilbert", dtype);
  const Tensor steps = arange(n, {widened(dtype), options.device});
  return (1 / (steps.unsqueeze(1) + (steps + 1))).to(dtype);
}

Tensor vander(const Tensor& x, const VanderOptions& options) {
  check_vector("vander", x.shape());
  const int64_t columns = options.N.value_or(x.size(0));
  check(columns >= 0, "vander", "N must not be negative, got ", columns);
  const Tensor powers = arange(columns, {.device = x.device()});
  return pow(x.unsqueeze(1), options.increasing ? powers : columns - 1 - powers);
}

Tensor toeplitz(const Tensor& c, const Tensor& r) {
  const Tensor row = r.defined() ? r : conj(c);
  for (const Tensor& vector : {c, row}) check_vector("toeplitz", vector.shape());
  const Tensor above = flip(row.slice(0, 1), 0);
  return arranged(cat({above, c}), positions(c).unsqueeze(1) - positions(row) + above.size(0));
}

Tensor hankel(const Tensor& c, const Tensor& r) {
  const Tensor row = r.defined() ? r : zeros_like(c);
  for (const Tensor& vector : {c, row}) check_vector("hankel", vector.shape());
  return arranged(cat({c, row.slice(0, 1)}), positions(c).unsqueeze(1) + positions(row));
}

Tensor circulant(const Tensor& c) {
  check_vector("circulant", c.shape());
  return toeplitz(c, roll(flip(c, 0), 1));
}

}  // namespace ebb

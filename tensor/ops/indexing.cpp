#include <algorithm>
#include <ebb/tensor/core/dispatch.hpp>
#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/core/lost_writes.hpp>
#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/indexing.hpp>
#include <ebb/tensor/ops/operations.hpp>

namespace ebb {

using namespace detail;

namespace {

Tensor at_least_vector(const Tensor& tensor) { return tensor.dim() == 0 ? tensor.reshape({1}) : tensor; }

void check_index_dtype(std::string_view op, const Tensor& index) {
  check(index.dtype() == DType::i32 || index.dtype() == DType::i64, op, "the index must be i32 or i64, got ",
        index.dtype());
}

/// That `index` is nowhere larger than `tensor`, except perhaps along `free_dim`.
void check_index_fits(std::string_view op, const Tensor& index, const char* role, const Tensor& tensor,
                      int64_t free_dim) {
  check(index.dim() == tensor.dim(), op, "the index ", index.shape(), " and the ", role, " ", tensor.shape(),
        " must have the same number of dimensions");
  for (int64_t dim = 0; dim < index.dim(); ++dim) {
    check(dim == free_dim || index.size(dim) <= tensor.size(dim), op, "the index ", index.shape(),
          " is larger than the ", role, " ", tensor.shape(), " in dimension ", dim);
  }
}

/// A vector of positions along `dim`, repeated over the other dimensions of `shape`.
Tensor spread(std::string_view op, const Tensor& index, int64_t dim, Shape shape) {
  check(index.dim() <= 1, op, "the index must be a vector, got shape ", index.shape());
  Shape along_dim = shape;
  std::ranges::fill(along_dim, 1);
  shape[dim] = along_dim[dim] = index.numel();
  return index.reshape(along_dim).expand(shape);
}

/// The source of a scatter with the shape of `index`: a repeated number, or a corner of the tensor.
Tensor source_for(std::string_view op, const Operand& operand, const Tensor& index, const Tensor& input) {
  if (!operand.tensor().defined()) {
    check_fits(op, operand.number(), input.dtype());
    return full({}, operand.number(), {input.dtype(), input.device()}).expand(index.shape());
  }
  Tensor source = at_least_vector(operand.tensor());
  check_same_dtype(op, input.dtype(), source.dtype());
  check_index_fits(op, index, "source", source, -1);
  for (int64_t dim = 0; dim < index.dim(); ++dim) {
    if (source.size(dim) > index.size(dim)) source = source.slice(dim, 0, index.size(dim));
  }
  return source;
}

Tensor scatter_onto(Scatter primitive, const Tensor& input, const Tensor& index, const Operand& source) {
  primitive.dim = wrap_dim(primitive.name, primitive.dim, input.shape());
  check_index_dtype(primitive.name, index);
  const Tensor base = at_least_vector(input);
  const Tensor positions = at_least_vector(index);
  check_index_fits(primitive.name, positions, "input", base, primitive.dim);
  check(base.numel() > 0 || positions.numel() == 0, primitive.name, "no index is in range for shape ", input.shape());
  const Tensor result = empty_like(base);
  dispatch(primitive, {source_for(primitive.name, source, positions, input), positions, base}, {result});
  return result.reshape(input.shape());
}

}  // namespace

Tensor detail::gather_as(const Gather& primitive, const Tensor& source, const Tensor& index) {
  check_index_dtype(primitive.name, index);
  Tensor result = allocate(index.shape(), source.dtype(), source.device());
  dispatch(primitive, {source, index}, {result});
  return result;
}

Tensor gather(const Tensor& input, int64_t dim, const Tensor& index) {
  dim = wrap_dim("gather", dim, input.shape());
  const Tensor source = at_least_vector(input);
  const Tensor positions = at_least_vector(index);
  check_index_fits("gather", positions, "input", source, dim);
  return noted_as_copy("gather", input, gather_as({"gather", dim}, source, positions).reshape(index.shape()));
}

Tensor detail::select_slices(std::string_view op, const Tensor& input, int64_t dim, const Tensor& index) {
  dim = wrap_dim(op, dim, input.shape());
  const Tensor source = at_least_vector(input);
  const Tensor result = gather_as({op, dim}, source, spread(op, index, dim, source.shape()));
  return input.dim() == 0 ? result.squeeze() : result;
}

Tensor index_select(const Tensor& input, int64_t dim, const Tensor& index) {
  return noted_as_copy("index_select", input, select_slices("index_select", input, dim, index));
}

Tensor detail::scatter_into_zeros(const Scatter& primitive, const Tensor& source, const Tensor& index,
                                  const Shape& shape, const Dims& order) {
  Tensor result = allocate(shape, order, source.dtype(), source.device());
  inherit_reordering(source, result);
  dispatch(primitive, {source, index}, {result});
  return result;
}

Tensor scatter(const Tensor& input, int64_t dim, const Tensor& index, const Operand& src) {
  return scatter_onto({"scatter", dim, true}, input, index, src);
}

Tensor scatter_add(const Tensor& input, int64_t dim, const Tensor& index, const Operand& src) {
  return scatter_onto({"scatter_add", dim}, input, index, src);
}

Tensor index_add(const Tensor& input, int64_t dim, const Tensor& index, const Tensor& source,
                 const IndexAddOptions& options) {
  dim = wrap_dim("index_add", dim, input.shape());
  const Tensor positions = spread("index_add", index, dim, at_least_vector(input).shape());
  check(at_least_vector(source).shape() == positions.shape(), "index_add", "the source must have shape ",
        positions.shape(), ", got ", source.shape());
  return scatter_onto({"index_add", dim}, input, positions,
                      options.alpha.real() == 1 ? source : source * options.alpha);
}

Tensor index_fill(const Tensor& input, int64_t dim, const Tensor& index, Scalar value) {
  dim = wrap_dim("index_fill", dim, input.shape());
  return scatter_onto({"index_fill", dim, true}, input,
                      spread("index_fill", index, dim, at_least_vector(input).shape()), value);
}

}  // namespace ebb

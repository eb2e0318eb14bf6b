#include <algorithm>
#include <ebb/tensor/core/dispatch.hpp>
#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/core/lost_writes.hpp>
#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/graph_trace.hpp>
#include <ebb/tensor/indexing.hpp>
#include <ebb/tensor/math.hpp>
#include <ebb/tensor/ops/map.hpp>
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

/// A Scatter with checked operands of at least one dimension.
struct CheckedScatter {
  CheckedScatter(const Scatter& given, const Tensor& input, const Tensor& index, const Operand& values)
      : primitive(given), base(at_least_vector(input)), positions(at_least_vector(index)) {
    primitive.dim = wrap_dim(primitive.name, primitive.dim, input.shape());
    check_index_dtype(primitive.name, index);
    check_index_fits(primitive.name, positions, "input", base, primitive.dim);
    check(base.numel() > 0 || positions.numel() == 0, primitive.name, "no index is in range for shape ", input.shape());
    source = source_for(primitive.name, values, positions, input);
  }

  Scatter primitive;
  Tensor base, positions, source;
};

/// For the operations that take whole slices along `dim`, and perhaps a source with one slice for each index.
Tensor slice_positions(std::string_view op, const Tensor& input, int64_t dim, const Tensor& index,
                       const Tensor& source = {}) {
  Tensor positions = spread(op, index, wrap_dim(op, dim, input.shape()), at_least_vector(input).shape());
  if (source.defined()) {
    check(at_least_vector(source).shape() == positions.shape(), op, "the source must have shape ", positions.shape(),
          ", got ", source.shape());
  }
  return positions;
}

Tensor scaled(const Tensor& source, const IndexAddOptions& options) {
  return options.alpha.real() == 1 ? source : source * options.alpha;
}

/// What leaves any value of `dtype` as it is.
Scalar identity_of(ScatterOp op, DType dtype) {
  if (op == ScatterOp::add || op == ScatterOp::multiply) return op == ScatterOp::multiply ? 1 : 0;
  return extreme_of(dtype, op == ScatterOp::min);
}

Scatter filling(int64_t dim) { return {.name = "index_fill", .dim = dim, .op = ScatterOp::overwrite, .wraps = true}; }

}  // namespace

Tensor detail::spread(std::string_view op, const Tensor& index, int64_t dim, Shape shape) {
  check(index.dim() <= 1, op, "the index must be a vector, got shape ", index.shape());
  Shape along_dim = shape;
  std::ranges::fill(along_dim, 1);
  shape[dim] = along_dim[dim] = index.numel();
  return index.reshape(along_dim).expand(shape);
}

Tensor detail::scatter_onto(const Scatter& primitive, const Tensor& input, const Tensor& index, const Operand& source) {
  const CheckedScatter call(primitive, input, index, source);
  const Tensor result = empty_like(call.base);
  dispatch(call.primitive, {call.source, call.positions, call.base}, {result});
  return result.reshape(input.shape());
}

void detail::scatter_in_place(const Scatter& primitive, const Tensor& target, const Tensor& index,
                              const Operand& source) {
  const CheckedScatter call(primitive, target, index, source);
  const auto is_shared = [&](const Tensor& operand) {
    return impl(operand).storage == impl(target).storage || could_be_overwritten(operand, target);
  };
  if (!is_shared(call.source) && !is_shared(call.positions)) {
    dispatch(call.primitive, {call.source, call.positions, call.base}, {call.base}, Write::in_place);
  } else {
    target.copy_(scatter_onto(primitive, target, index, source));
  }
}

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
  if (is_tracing_graph() && input.dim() > 0) {
    return trace_as("index_select", {input, at_least_vector(index)}, {{"dim", dim}},
                    [&] { return select_slices(op, input, dim, index); });
  }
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
  return scatter_onto({"scatter", dim, ScatterOp::overwrite}, input, index, src);
}

Tensor scatter_add(const Tensor& input, int64_t dim, const Tensor& index, const Operand& src) {
  return scatter_onto({"scatter_add", dim}, input, index, src);
}

Tensor scatter_reduce(const Tensor& input, int64_t dim, const Tensor& index, const Tensor& src, ScatterReduction reduce,
                      const ScatterReduceOptions& options) {
  constexpr std::string_view kName = "scatter_reduce";
  constexpr std::array kOps{ScatterOp::add, ScatterOp::multiply, ScatterOp::add, ScatterOp::max, ScatterOp::min};
  const ScatterOp op = kOps.at(static_cast<size_t>(reduce));
  check_same_dtype(kName, input.dtype(), src.dtype());
  Tensor base = input.to(widened(input.dtype()));
  if (!options.include_self)
    base = scatter_onto({kName, dim, ScatterOp::overwrite}, base, index, identity_of(op, base.dtype()));
  const Tensor result = scatter_onto({kName, dim, op}, base, index, src.to(base.dtype()));
  if (reduce != ScatterReduction::mean) return result.to(input.dtype());
  check_not_bool(kName, input.dtype());
  const Tensor own = full_like(input, options.include_self ? 1 : 0, {DType::i32});
  const Tensor counts = maximum(scatter_onto({kName, dim}, own, index, 1), 1);
  return (is_integral(input.dtype()) ? map(MapOp::floor_divide, {result, counts}) : result / counts).to(input.dtype());
}

Tensor index_add(const Tensor& input, int64_t dim, const Tensor& index, const Tensor& source,
                 const IndexAddOptions& options) {
  return scatter_onto({"index_add", dim}, input, slice_positions("index_add", input, dim, index, source),
                      scaled(source, options));
}

Tensor index_copy(const Tensor& input, int64_t dim, const Tensor& index, const Tensor& source) {
  return scatter_onto({"index_copy", dim, ScatterOp::overwrite}, input,
                      slice_positions("index_copy", input, dim, index, source), source);
}

Tensor index_fill(const Tensor& input, int64_t dim, const Tensor& index, Scalar value) {
  return scatter_onto(filling(dim), input, slice_positions("index_fill", input, dim, index), value);
}

const Tensor& Tensor::scatter_(int64_t dim, const Tensor& index, const Operand& src) const& {
  scatter_in_place({"scatter", dim, ScatterOp::overwrite}, *this, index, src);
  return *this;
}

const Tensor& Tensor::scatter_add_(int64_t dim, const Tensor& index, const Operand& src) const& {
  scatter_in_place({"scatter_add", dim}, *this, index, src);
  return *this;
}

const Tensor& Tensor::index_add_(int64_t dim, const Tensor& index, const Tensor& source,
                                 const IndexAddOptions& options) const& {
  scatter_in_place({"index_add", dim}, *this, slice_positions("index_add", *this, dim, index, source),
                   scaled(source, options));
  return *this;
}

const Tensor& Tensor::index_copy_(int64_t dim, const Tensor& index, const Tensor& source) const& {
  scatter_in_place({"index_copy", dim, ScatterOp::overwrite}, *this,
                   slice_positions("index_copy", *this, dim, index, source), source);
  return *this;
}

const Tensor& Tensor::index_fill_(int64_t dim, const Tensor& index, Scalar value) const& {
  scatter_in_place(filling(dim), *this, slice_positions("index_fill", *this, dim, index), value);
  return *this;
}

}  // namespace ebb

#include <ebb/tensor/core/autocast.hpp>
#include <ebb/tensor/core/backend.hpp>
#include <ebb/tensor/core/dispatch.hpp>
#include <ebb/tensor/elementwise.hpp>
#include <ebb/tensor/indexing.hpp>
#include <ebb/tensor/ops/operations.hpp>
#include <ebb/tensor/reduction.hpp>

namespace ebb {

using namespace detail;

namespace {

Tensor reduce(std::string_view name, ReduceOp op, const Tensor& input, const Dims& dims, bool keepdim) {
  const DimSet reduced(name, dims, input.shape());
  const bool adds = Reduce{op, reduced}.adds();
  if (!adds) check_ordered(name, input.dtype());
  Shape shape;
  for (int64_t dim = 0; dim < input.dim(); ++dim) {
    if (reduced.contains(dim)) {
      check(adds || input.size(dim) > 0, name, "dimension ", dim, " of shape ", input.shape(), " has no elements");
      if (keepdim) shape.push_back(1);
    } else {
      shape.push_back(input.size(dim));
    }
  }
  const bool counts = op == ReduceOp::argmax || op == ReduceOp::argmin || (adds && is_integral(input.dtype()));
  const DType dtype = op == ReduceOp::sum_squares ? widest_float(input.device()) : input.dtype();
  Tensor result = allocate(shape, counts ? DType::i64 : dtype, input.device());
  dispatch(Reduce{op, reduced}, {input}, {result});
  return result;
}

ValuesAndIndices extreme_along(std::string_view name, ReduceOp op, const Tensor& input, int64_t dim, bool keepdim) {
  const Tensor indices = reduce(name, op, input, dim, true);
  const Tensor values = gather(input, dim, indices);
  if (keepdim) return {values, indices};
  return {values.squeeze(dim), indices.squeeze(dim)};
}

}  // namespace

Tensor detail::add_squares(const Tensor& input, const Dims& dims, bool keepdim) {
  return reduce("sum", ReduceOp::sum_squares, input, dims, keepdim);
}

Tensor detail::average_squares(const Tensor& input) { return reduce("mean", ReduceOp::mean_square, input, {}, false); }

Tensor sum(const Tensor& input, const Dims& dims, const ReduceOptions& options) {
  return reduce("sum", ReduceOp::sum, upcast(input), dims, options.keepdim);
}

Tensor asum(const Tensor& input) {
  if (input.dtype() != DType::f32 && input.dtype() != DType::f64) return sum(abs(input));
  return reduce("asum", ReduceOp::asum, input.flatten(), {}, false);
}

Tensor mean(const Tensor& input, const Dims& dims, const ReduceOptions& options) {
  if (!is_complex(input.dtype())) check_floating_point("mean", input.dtype());
  return reduce("mean", ReduceOp::mean, input, dims, options.keepdim);
}

Tensor amax(const Tensor& input, const Dims& dims, const ReduceOptions& options) {
  return reduce("amax", ReduceOp::max, input, dims, options.keepdim);
}

Tensor amin(const Tensor& input, const Dims& dims, const ReduceOptions& options) {
  return reduce("amin", ReduceOp::min, input, dims, options.keepdim);
}

Tensor argmax(const Tensor& input, const Dims& dims, const ReduceOptions& options) {
  return reduce("argmax", ReduceOp::argmax, input, dims, options.keepdim);
}

Tensor argmin(const Tensor& input, const Dims& dims, const ReduceOptions& options) {
  return reduce("argmin", ReduceOp::argmin, input, dims, options.keepdim);
}

Tensor max(const Tensor& input) { return reduce("max", ReduceOp::max, input, {}, false); }
Tensor min(const Tensor& input) { return reduce("min", ReduceOp::min, input, {}, false); }

ValuesAndIndices max(const Tensor& input, int64_t dim, const ReduceOptions& options) {
  return extreme_along("max", ReduceOp::argmax, input, dim, options.keepdim);
}

ValuesAndIndices min(const Tensor& input, int64_t dim, const ReduceOptions& options) {
  return extreme_along("min", ReduceOp::argmin, input, dim, options.keepdim);
}

}  // namespace ebb

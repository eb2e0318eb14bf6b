#include <algorithm>
#include <ebb/tensor/detail/dispatch.hpp>
#include <ebb/tensor/detail/operations.hpp>
#include <ebb/tensor/indexing.hpp>

namespace ebb {

using namespace detail;

namespace {

Tensor at_least_vector(const Tensor& tensor) { return tensor.dim() == 0 ? tensor.reshape({1}) : tensor; }

Tensor pick(const Gather& gather, const Tensor& input, const Tensor& index) {
  check(index.dtype() == DType::i32 || index.dtype() == DType::i64, gather.name, "the index must be i32 or i64, got ",
        index.dtype());
  Tensor result = allocate(index.shape(), input.dtype(), input.device());
  dispatch(gather, {input, index}, {result});
  return result;
}

}  // namespace

Tensor gather(const Tensor& input, int64_t dim, const Tensor& index) {
  dim = wrap_dim("gather", dim, input.shape());
  const Tensor source = at_least_vector(input);
  const Tensor positions = at_least_vector(index);
  check(positions.dim() == source.dim(), "gather", "the index ", index.shape(), " and the input ", input.shape(),
        " must have the same number of dimensions");
  for (int64_t other = 0; other < source.dim(); ++other) {
    check(other == dim || positions.size(other) <= source.size(other), "gather", "the index ", index.shape(),
          " is larger than the input ", input.shape(), " in dimension ", other);
  }
  return pick({"gather", dim}, source, positions).reshape(index.shape());
}

Tensor index_select(const Tensor& input, int64_t dim, const Tensor& index) {
  dim = wrap_dim("index_select", dim, input.shape());
  check(index.dim() <= 1, "index_select", "the index must be a vector, got shape ", index.shape());
  const Tensor source = at_least_vector(input);
  Shape shape = source.shape();
  Shape along_dim = shape;
  std::ranges::fill(along_dim, 1);
  shape[dim] = along_dim[dim] = index.numel();
  const Tensor result = pick({"index_select", dim}, source, index.reshape(along_dim).expand(shape));
  return input.dim() == 0 ? result.squeeze() : result;
}

Tensor detail::scatter(const Tensor& source, int64_t dim, const Tensor& index, const Shape& shape, const Dims& order) {
  Tensor result = allocate(shape, order, source.dtype(), source.device());
  dispatch(Scatter{dim}, {source, index}, {result});
  return result;
}

}  // namespace ebb

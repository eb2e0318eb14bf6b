#include <algorithm>
#include <ebb/tensor/linalg/batches.hpp>
#include <ebb/tensor/primitives/operands.hpp>
#include <limits>

namespace ebb::detail {
namespace {

Dims column_major_order(int64_t rank) {
  Dims order = row_major_order(rank);
  std::swap(order[-2], order[-1]);
  return order;
}

void check_countable(std::string_view op, const Shape& shape) {
  constexpr int64_t kMost = std::numeric_limits<int32_t>::max();
  check(std::max({shape[-2], shape[-1], shape[-2] * shape[-1]}) <= kMost, op, "a matrix may have up to ", kMost,
        " elements, got shape ", shape);
}

}  // namespace

void check_matrices(std::string_view op, const Tensor& matrices) {
  check(matrices.dim() >= 2, op, "expected matrices, got shape ", matrices.shape());
  check(matrices.dtype() == DType::f32 || matrices.dtype() == DType::f64, op, "expected f32 or f64, got ",
        matrices.dtype());
  check_countable(op, matrices.shape());
}

void check_square(std::string_view op, const Tensor& matrices) {
  check_matrices(op, matrices);
  check(matrices.size(-2) == matrices.size(-1), op, "expected square matrices, got shape ", matrices.shape());
}

void check_on_cpu(std::string_view op, const Tensor& matrices) {
  check(matrices.device() == Device::cpu, op, "only the CPU has this for shape ", matrices.shape(),
        "; call to(Device::cpu) first, through which gradients flow too");
}

void check_system(std::string_view op, const Tensor& a, const Tensor& b, bool left) {
  check_matrices(op, b);
  check_same_dtype(op, a.dtype(), b.dtype());
  if (a.device() != b.device()) fail_devices(op, {a, b});
  const int64_t dim = left ? -2 : -1;
  check(a.size(dim) == b.size(dim), op, "cannot solve ", left ? "A X" : "X A", " = B for A of ", a.shape(),
        " and B of ", b.shape(), ": ", a.size(dim), " != ", b.size(dim));
  broadcast_shapes(op, batch_of(a.shape()), batch_of(b.shape()));
}

bool holds_vectors(const Tensor& b, const Tensor& a) {
  return b.dim() == 1 || b.shape() == with_sizes(batch_of(a.shape()), {a.size(-2)});
}

void refuse_where(const Tensor& flags, std::string_view op, std::string_view problem) {
  const auto run = [op, problem](const Operands& operands) {
    const Array& all = operands[HostCode::result];
    const int64_t first = std::find(all.as<bool>(), all.as<bool>() + all.numel(), true) - all.as<bool>();
    if (first < all.numel()) fail(op, matrix_at(all.shape, first), " ", problem);
  };
  dispatch(HostCode{op, run}, {}, {flags.contiguous().to(Device::cpu)});
}

std::string matrix_at(const Shape& batch, int64_t position) {
  return batch.empty() ? "the matrix" : join({"the matrix at ", unravel(position, batch)});
}

Array item_at(const Array& whole, int64_t batch_rank, int64_t position) {
  Array item = whole;
  for (int64_t dim = batch_rank - 1; dim >= 0; position /= whole.shape[dim--]) {
    if (whole.numel() > 0) item.address = item.address_at(position % whole.shape[dim] * whole.strides[dim]);
    item.shape.erase(dim);
    item.strides.erase(dim);
  }
  return item;
}

Shape with_sizes(Shape batch, std::initializer_list<int64_t> sizes) {
  for (const int64_t size : sizes) batch.push_back(size);
  return batch;
}

Tensor new_matrices(const Tensor& model, const Shape& shape) {
  check_countable("linalg", shape);
  return allocate(shape, column_major_order(shape.size()), model.dtype(), model.device());
}

Tensor by_columns(const Tensor& matrices) { return in_order(matrices, column_major_order(matrices.dim())); }

Tensor spread_over(const Shape& batch, const Tensor& matrices) {
  return matrices.expand(with_sizes(batch, {matrices.size(-2), matrices.size(-1)}));
}

}  // namespace ebb::detail

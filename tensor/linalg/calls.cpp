#include <ebb/tensor/core/backend.hpp>
#include <ebb/tensor/cpu/kernels.hpp>
#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/indexing.hpp>
#include <ebb/tensor/linalg/calls.hpp>
#include <ebb/tensor/linalg/lapack.hpp>
#include <ebb/tensor/linalg/rules.hpp>
#include <ebb/tensor/masking.hpp>
#include <ebb/tensor/math.hpp>
#include <ebb/tensor/primitives/linalg_routines.hpp>
#include <ebb/tensor/rearranging.hpp>
#include <ebb/tensor/statistics.hpp>
#include <numeric>

namespace ebb::detail {
namespace {

/// From contiguous pivots to the rows, in the order that the swaps leave them in.
void follow_swaps(bool backwards, const Operands& operands) {
  const Array& pivots = operands[HostCode::source];
  const Array& rows = operands[HostCode::result];
  for (int64_t start = 0; start < rows.numel(); start += rows.shape[-1]) {
    int64_t* order = rows.as<int64_t>() + start;
    const int32_t* swaps = pivots.as<int32_t>() + start / rows.shape[-1] * pivots.shape[-1];
    std::iota(order, order + rows.shape[-1], 0);
    for (int64_t step = 0; step < pivots.shape[-1]; ++step) {
      const int64_t i = backwards ? pivots.shape[-1] - 1 - step : step;
      std::swap(order[i], order[swaps[i] - 1]);
    }
  }
}

}  // namespace

Tensor solve_factored(const Tensor& a, const Tensor& factors, const Tensor& pivots, const Tensor& b,
                      bool is_transposed) {
  const Shape batch = broadcast_shapes("solve", batch_of(factors.shape()), batch_of(b.shape()));
  const Tensor spread = spread_over(batch, b);
  Tensor x = new_matrices(b, spread.shape());
  dispatch(Linalg{.name = "solve",
                  .kernel = lapack::lu_solve,
                  .rule = rules::lu_solve,
                  .on_device = DeviceRoutine::lu_solve,
                  .transposed = is_transposed},
           {spread, spread_over(batch, by_columns(factors.detach())),
            pivots.contiguous().expand(with_sizes(batch, {pivots.size(-1)})), a},
           {x});
  return x;
}

Tensor divide_left(std::string_view op, const Tensor& a, Triangle triangle, const Tensor& b) {
  check_on_cpu(op, a);
  const Shape batch = broadcast_shapes(op, batch_of(a.shape()), batch_of(b.shape()));
  const Tensor spread = spread_over(batch, b);
  Tensor x = new_matrices(b, spread.shape());
  const bool flips = a.is_contiguous();  // its transpose is column-major without a copy
  dispatch(Linalg{.name = op,
                  .kernel = lapack::solve_triangular,
                  .rule = rules::solve_triangular,
                  .upper = triangle.upper != flips,
                  .unitriangular = triangle.unitriangular,
                  .transposed = flips},
           {spread, spread_over(batch, by_columns(flips ? transposed(a) : a))}, {x});
  return x;
}

Tensor divide_right(std::string_view op, const Tensor& b, const Tensor& a, Triangle triangle) {
  return transposed(divide_left(op, transposed(a), {!triangle.upper, triangle.unitriangular}, transposed(b)));
}

Tensor permute_rows(const Tensor& pivots, const Tensor& x, bool is_transposed) {
  Shape shape = pivots.shape();
  shape[-1] = x.size(-2);
  const Tensor order = empty(shape, {DType::i64});
  dispatch(HostCode{"lu", std::bind_front(follow_swaps, !is_transposed)}, {pivots.contiguous().to(Device::cpu)},
           {order});
  const Tensor rows = order.to(x.device()).unsqueeze(-1);
  shape = broadcast_shapes("lu", rows.shape(), x.shape());
  return gather(x.expand(shape), -2, rows.expand(shape));
}

std::pair<Tensor, Tensor> unpack_lu(const Tensor& factors) {
  const int64_t k = std::min(factors.size(-2), factors.size(-1));
  return {tril(factors.slice(-1, 0, k), -1) + eye(factors.size(-2), k, {factors.dtype(), factors.device()}),
          triu(factors.slice(-2, 0, k))};
}

Tensor determinants(const Tensor& factors, const Tensor& pivots) {
  const Tensor pivot_values = diagonal(factors.detach(), 0, -2, -1).to(widest_float(factors.device()));
  const Tensor is_swapped = pivots != arange(1, factors.size(-1) + 1, {.device = factors.device()});
  return prod(where(is_swapped, -pivot_values, pivot_values), -1).to(factors.dtype());
}

Tensor identities_like(const Tensor& matrices) {
  return eye(matrices.size(-1), {matrices.dtype(), matrices.device()}).expand(matrices.shape());
}

Tensor with_rule(std::string_view op, void (*rule)(const Linalg&, Backward&), TensorList inputs) {
  const auto copy = [](const Linalg&, const Operands& operands, Workspace&) {
    cpu::copy(operands[routine::WithRule::value], operands[routine::WithRule::result]);
  };
  Tensor result = empty_like(inputs[0]);
  dispatch(Linalg{op, copy, rule, DeviceRoutine::with_rule}, inputs, {result});
  return result;
}

}  // namespace ebb::detail

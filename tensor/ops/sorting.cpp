#include <ebb/tensor/core/dispatch.hpp>
#include <ebb/tensor/indexing.hpp>
#include <ebb/tensor/ops/operations.hpp>
#include <ebb/tensor/sorting.hpp>

namespace ebb {

using namespace detail;

Tensor detail::sorted_positions(std::string_view op, const Sort& primitive, const Tensor& input, int64_t dim,
                                std::optional<int64_t> count) {
  if (primitive.first > 0 && !is_supported(primitive, {input}))
    return sorted_positions(op, {primitive.descending}, input, dim, primitive.first + count.value_or(0))
        .slice(dim, primitive.first);
  dim = wrap_dim(op, dim, input.shape());
  const Tensor lines = input.dim() == 0 ? input.detach().reshape({1}) : input.detach().transpose(dim, -1);
  Shape shape = lines.shape();
  shape[-1] = count.value_or(lines.size(-1));
  check(shape[-1] >= 0 && shape[-1] <= lines.size(-1), op, "cannot take ", shape[-1], " along dimension ", dim,
        " of shape ", input.shape());
  const Tensor rows = (lines.dim() == 1 ? lines.unsqueeze(0) : lines.flatten(0, -2)).contiguous();
  const Tensor positions = allocate({rows.size(0), shape[-1]}, DType::i64, input.device());
  dispatch(primitive, {rows}, {positions});
  return input.dim() == 0 ? positions.squeeze() : positions.reshape(shape).transpose(dim, -1);
}

ValuesAndIndices sort(const Tensor& input, int64_t dim, const SortOptions& options) {
  const Tensor indices = sorted_positions("sort", {options.descending}, input, dim, {});
  return {gather(input, dim, indices), indices};
}

Tensor argsort(const Tensor& input, int64_t dim, const SortOptions& options) {
  return sorted_positions("argsort", {options.descending}, input, dim, {});
}

ValuesAndIndices topk(const Tensor& input, int64_t k, int64_t dim, const TopkOptions& options) {
  const Tensor indices = sorted_positions("topk", {options.largest}, input, dim, k);
  return {gather(input, dim, indices), indices};
}

}  // namespace ebb

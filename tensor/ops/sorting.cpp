#include <ebb/tensor/core/dispatch.hpp>
#include <ebb/tensor/indexing.hpp>
#include <ebb/tensor/sorting.hpp>

namespace ebb {

using namespace detail;

namespace {

Tensor sorted_positions(std::string_view op, const Tensor& input, int64_t dim, std::optional<int64_t> count,
                        bool descending) {
  dim = wrap_dim(op, dim, input.shape());
  const Tensor lines = input.dim() == 0 ? input.detach().reshape({1}) : input.detach().transpose(dim, -1);
  Shape shape = lines.shape();
  shape[-1] = count.value_or(lines.size(-1));
  check(shape[-1] >= 0 && shape[-1] <= lines.size(-1), op, "cannot take ", shape[-1], " along dimension ", dim,
        " of shape ", input.shape());
  const Tensor rows = (lines.dim() == 1 ? lines.unsqueeze(0) : lines.flatten(0, -2)).contiguous();
  const Tensor positions = allocate({rows.size(0), shape[-1]}, DType::i64, input.device());
  dispatch(Sort{descending}, {rows}, {positions});
  return input.dim() == 0 ? positions.squeeze() : positions.reshape(shape).transpose(dim, -1);
}

}  // namespace

ValuesAndIndices sort(const Tensor& input, int64_t dim, const SortOptions& options) {
  const Tensor indices = sorted_positions("sort", input, dim, {}, options.descending);
  return {gather(input, dim, indices), indices};
}

Tensor argsort(const Tensor& input, int64_t dim, const SortOptions& options) {
  return sorted_positions("argsort", input, dim, {}, options.descending);
}

ValuesAndIndices topk(const Tensor& input, int64_t k, int64_t dim, const TopkOptions& options) {
  const Tensor indices = sorted_positions("topk", input, dim, k, options.largest);
  return {gather(input, dim, indices), indices};
}

}  // namespace ebb

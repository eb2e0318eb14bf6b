#include <ebb/tensor/core/autocast.hpp>
#include <ebb/tensor/core/dispatch.hpp>
#include <ebb/tensor/graph_trace.hpp>
#include <ebb/tensor/softmax.hpp>

namespace ebb {

using namespace detail;

namespace {

Tensor softmax_along(std::string_view name, Softmax primitive, const Tensor& input, int64_t dim) {
  check_floating_point(name, input.dtype());
  dim = wrap_dim(name, dim, input.shape());
  if (is_tracing_graph())
    return trace_as(name, {input}, {{"dim", dim}}, [&] { return softmax_along(name, primitive, input, dim); });
  const Tensor rows = upcast(input).transpose(dim, -1).contiguous();
  const Tensor result = allocate(rows.shape(), rows.dtype(), rows.device());
  dispatch(primitive, {rows}, {result});
  return result.transpose(dim, -1);
}

}  // namespace

Tensor softmax(const Tensor& input, int64_t dim) { return softmax_along("softmax", {.log = false}, input, dim); }
Tensor log_softmax(const Tensor& input, int64_t dim) { return softmax_along("log_softmax", {.log = true}, input, dim); }

}  // namespace ebb

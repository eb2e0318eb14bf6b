#include <ebb/tensor/core/dispatch.hpp>
#include <ebb/tensor/core/lost_writes.hpp>
#include <ebb/tensor/core/write_log.hpp>
#include <ebb/tensor/iteration.hpp>

namespace ebb {

using namespace detail;

void detail::begin_iteration(std::string_view op, const Tensor& tensor, DType dtype, bool writes) {
  check(tensor.dtype() == dtype, op, "asked for ", dtype, " elements of a tensor of ", tensor.dtype());
  check(tensor.device() == Device::cpu, op, "the tensor is on ", tensor.device(), "; call to(Device::cpu)");
  check(!is_recorded({tensor}), op,
        "a C++ function has no gradient; detach() the tensor, use NoGrad, or write a Function");
  if (!writes) return;
  check(!is_expanded(tensor.shape(), tensor.strides()), op,
        "cannot write to an expanded tensor, whose positions share elements; clone() it, or ask for const elements");
  check_writable(op, tensor);
  WriteLog::note(tensor);
  impl(tensor).storage->note_write();
}

Shape detail::broadcast_for_iteration(const Tensor& a, const Tensor& b) {
  return broadcast_shapes("map", a.shape(), b.shape());
}

Tensor detail::lines_for_iteration(const Tensor& tensor, int64_t dim) {
  dim = wrap_dim("fold", dim, tensor.shape());
  if (tensor.dim() == 0) return tensor.reshape({1});
  Dims order = row_major_order(tensor.dim());
  order.erase(dim);
  order.push_back(dim);
  return tensor.permute(order);
}

}  // namespace ebb

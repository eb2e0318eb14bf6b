#include <ebb/tensor/capture/frozen/result_pool.hpp>

namespace ebb::detail::planning {

Tensor ResultPool::take(const Array& geometry, Device device) {
  for (const Tensor& tensor : tensors_) {
    if (!tensor.defined() || TensorAccess::pointer(tensor).use_count() > 1) continue;
    TensorImpl& idle = impl(tensor);
    if (idle.storage.use_count() > 1 || idle.storage->device() != device || !same_geometry(idle.array, geometry))
      continue;
    std::atomic_thread_fence(std::memory_order_acquire);  // another thread may have just let go
    idle.grad_slot.reset();
    idle.slot_output = 0;
    idle.grad = Tensor();
    idle.storage->note_write();
    return tensor;
  }
  Tensor fresh = allocate(geometry.shape, geometry.order(), geometry.dtype, device);
  impl(fresh).array.strides = geometry.strides;  // they may differ along dimensions of size 1
  add(fresh);
  return fresh;
}

void ResultPool::add(const Tensor& tensor) {
  tensors_[1] = std::move(tensors_[0]);
  tensors_[0] = tensor;
}

}  // namespace ebb::detail::planning

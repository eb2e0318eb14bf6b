#include <ebb/tensor/capture/memory.hpp>

namespace ebb::detail::planning {
namespace {

int64_t room_for(int64_t bytes) { return round_up(std::max<int64_t>(bytes, 1), 256); }

}  // namespace

void Block::reserve(int64_t bytes) {
  if (bytes <= this->bytes()) return;
  storage_.reset();
  storage_ = std::make_unique<Storage>(device_, bytes);
}

Address Scratch::allocate(int64_t bytes) {
  const int64_t end = used_ + room_for(bytes);
  const bool fits = end <= block_.bytes();
  if (!fits && is_sealed_) throw OutOfMemoryError("capture: a step needs more workspace than it did before");
  const Address address = fits ? block_.address() + used_ : backend(block_.device()).allocate(bytes);
  used_ = end;
  needed_ = std::max(needed_, end);
  return address;
}

void Scratch::deallocate(Address address, int64_t bytes) noexcept {
  if (used_ > block_.bytes()) backend(block_.device()).deallocate(address, bytes);
  used_ -= room_for(bytes);
}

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

bool same_geometry(const Array& a, const Array& b) {
  return a.dtype == b.dtype && a.shape == b.shape && a.strides == b.strides;
}

}  // namespace ebb::detail::planning

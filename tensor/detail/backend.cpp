#include <ebb/tensor/cpu/backend.hpp>
#include <ebb/tensor/detail/check.hpp>
#include <ebb/tensor/detail/gpu_backend.hpp>

namespace ebb::detail {
namespace {

constinit GpuBackend* gpu_backend = nullptr;

}  // namespace

void install_gpu_backend(GpuBackend& backend) { gpu_backend = &backend; }
GpuBackend* find_gpu_backend() { return gpu_backend; }

Backend& backend(Device device) {
  if (device == Device::cpu) return cpu::backend();
  check(gpu_backend != nullptr, "device", "this program has no cuda backend; link it with ebb::cuda");
  return *gpu_backend;
}

Workspace::~Workspace() { clear(); }

void Workspace::clear() noexcept {
  for (; used_ > 0; --used_) owner_.deallocate(blocks_[used_ - 1].data, blocks_[used_ - 1].bytes);
}

std::byte* Workspace::reserve_bytes(int64_t bytes) {
  Block& block = blocks_.at(used_);
  block = {owner_.allocate(bytes), bytes};
  ++used_;
  return block.data;
}

}  // namespace ebb::detail

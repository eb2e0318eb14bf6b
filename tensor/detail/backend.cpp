#include <ebb/tensor/cpu/backend.hpp>
#include <ebb/tensor/detail/backend.hpp>
#include <ebb/tensor/detail/check.hpp>

namespace ebb::detail {

Backend& backend(Device device) {
  check(device == Device::cpu, "device", "this program has no ", device, " backend");
  return cpu::backend();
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

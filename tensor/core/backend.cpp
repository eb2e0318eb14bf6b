#include <ebb/tensor/core/backend.hpp>
#include <ebb/tensor/core/check.hpp>

namespace ebb::detail {
namespace {

constinit std::array<Backend*, kDevices.size()> registered{};

}  // namespace

void register_backend(Device device, Backend& backend) { registered[static_cast<size_t>(device)] = &backend; }

Backend* find_backend(Device device) {
  return device == Device::cpu ? &cpu_backend() : registered[static_cast<size_t>(device)];
}

Backend& backend(Device device) {
  Backend* found = find_backend(device);
  if (found == nullptr) fail("device", "this program has no ", device, " backend; link it with ebb::", device);
  return *found;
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

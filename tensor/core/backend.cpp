#include <ebb/tensor/core/backend.hpp>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/primitives/operands.hpp>

namespace ebb::detail {
namespace {

constinit std::array<Platform*, kDeviceKinds.size()> registered{};

}  // namespace

void register_platform(Device::Kind kind, Platform& platform) { registered[static_cast<size_t>(kind)] = &platform; }

Platform* find_platform(Device::Kind kind) {
  if (kind == Device::Kind::cpu) return &cpu_platform();
  return kind == Device::Kind::meta ? &meta_platform() : registered[static_cast<size_t>(kind)];
}

Platform& platform(Device::Kind kind) {
  Platform* found = find_platform(kind);
  if (found == nullptr)
    fail("device", "this program has no ", info(kind).name, " backend; link it with ebb::", info(kind).name);
  return *found;
}

int64_t kernel_settings() {
  int64_t settings = 0;
  for (const DeviceKindInfo& kind : kDeviceKinds) {
    if (const Platform* own = find_platform(kind.current.kind())) settings = 1'000'003 * settings + own->settings();
  }
  return settings;
}

std::optional<Packing> Backend::packing_for(const Job& /*job*/) const { return {}; }

Workspace::~Workspace() { clear(); }

void Workspace::clear() noexcept {
  for (; used_ > 0; --used_) owner_.deallocate(blocks_[used_ - 1].address, blocks_[used_ - 1].bytes);
}

Address Workspace::reserve_bytes(int64_t bytes) {
  Block& block = blocks_.at(used_);
  block = {owner_.allocate(bytes), bytes};
  ++used_;
  return block.address;
}

}  // namespace ebb::detail

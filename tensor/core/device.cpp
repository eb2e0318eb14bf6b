#include <atomic>
#include <ebb/tensor/core/backend.hpp>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/device.hpp>
#include <ranges>

namespace ebb {

using namespace detail;

namespace {

std::atomic<bool> is_deterministic = false;

}  // namespace

void Device::check_index(int index) const {
  check(index > 0 && index == index_ && info(kind_).has_several, "Device", "there is no ", info(kind_).name,
        " device with the index ", index);
}

int Device::current_index() const {
  Platform* own = find_platform(kind_);
  return own != nullptr ? own->current_index() : 0;
}

std::string to_string(Device device) {
  const DeviceKindInfo& kind = info(device.kind_);
  return kind.has_several && device.index_ != Device::kCurrent ? join({kind.name, ":", device.index_})
                                                               : join({kind.name});
}

Device default_device() {
  for (const DeviceKindInfo& kind : std::views::reverse(kDeviceKinds)) {
    if (Platform* own = find_platform(kind.current.kind()); own != nullptr && own->is_usable()) return kind.current;
  }
  return Device::cpu;
}

void empty_cache() {
  for (const DeviceKindInfo& kind : kDeviceKinds) {
    if (Platform* own = find_platform(kind.current.kind())) own->empty_cache();
  }
}

void use_deterministic_algorithms(bool mode) { is_deterministic = mode; }
bool are_deterministic_algorithms_enabled() { return is_deterministic; }

}  // namespace ebb

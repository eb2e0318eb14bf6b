#include <algorithm>
#include <atomic>
#include <charconv>
#include <ebb/tensor/core/backend.hpp>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/core/observer.hpp>
#include <ebb/tensor/core/prepared_weights.hpp>
#include <ebb/tensor/device.hpp>
#include <ranges>

namespace ebb {

using namespace detail;

namespace {

std::atomic<bool> is_deterministic = false;

}  // namespace

Device::Device(std::string_view name) {
  const std::string_view kind_name = name.substr(0, name.find(':'));
  const auto* kind = std::ranges::find(kDeviceKinds, kind_name, &DeviceKindInfo::name);
  if (kind == kDeviceKinds.end()) {
    std::string names;
    for (const DeviceKindInfo& known : kDeviceKinds) append_item(names, {known.name});
    fail("Device", "there is no device \"", name, "\"; the kinds are ", names);
  }
  *this = kind->current;
  if (kind_name == name) return;
  const std::string_view digits = name.substr(kind_name.size() + 1);
  int index = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), index);
  check(error == std::errc() && end == digits.end(), "Device", "\"", name, "\" needs a number after its colon");
  *this = Device(*this, index);
}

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

void synchronize(Device device) {
  release_held_kernels();
  backend(device).synchronize();
}

void empty_cache() {
  drop_prepared_weights();
  for (const DeviceKindInfo& kind : kDeviceKinds) {
    if (Platform* own = find_platform(kind.current.kind())) own->empty_cache();
  }
}

void use_deterministic_algorithms(bool mode) {
  release_held_kernels();
  is_deterministic = mode;
}

bool are_deterministic_algorithms_enabled() { return is_deterministic; }

}  // namespace ebb

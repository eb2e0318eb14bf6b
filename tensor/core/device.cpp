#include <atomic>
#include <ebb/tensor/core/backend.hpp>
#include <ebb/tensor/device.hpp>
#include <ranges>

namespace ebb {

using namespace detail;

namespace {

std::atomic<bool> is_deterministic = false;

}  // namespace

Device default_device() {
  for (const Device device : std::views::reverse(kDevices)) {
    if (Backend* own = find_backend(device); own != nullptr && own->is_usable()) return device;
  }
  return Device::cpu;
}

void empty_cache() {
  for (const Device device : kDevices) {
    if (Backend* own = find_backend(device)) own->empty_cache();
  }
}

void use_deterministic_algorithms(bool mode) { is_deterministic = mode; }
bool are_deterministic_algorithms_enabled() { return is_deterministic; }

std::string to_string(Device device) { return device == Device::cpu ? "cpu" : "cuda"; }

}  // namespace ebb

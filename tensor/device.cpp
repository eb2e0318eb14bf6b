#include <atomic>
#include <ebb/tensor/detail/backend.hpp>
#include <ebb/tensor/device.hpp>

namespace ebb {

using namespace detail;

namespace {

std::atomic<bool> is_deterministic = false;

}  // namespace

Device default_device() {
  const Backend* cuda = find_backend(Device::cuda);
  return cuda != nullptr && cuda->is_usable() ? Device::cuda : Device::cpu;
}

void empty_cache() {
  for (const Device device : kDevices) {
    if (Backend* linked = find_backend(device)) linked->empty_cache();
  }
}

void use_deterministic_algorithms(bool mode) { is_deterministic = mode; }
bool are_deterministic_algorithms_enabled() { return is_deterministic; }

std::string to_string(Device device) { return device == Device::cpu ? "cpu" : "cuda"; }

}  // namespace ebb

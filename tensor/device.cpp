#include <ebb/tensor/detail/backend.hpp>
#include <ebb/tensor/device.hpp>

namespace ebb {

Device default_device() { return Device::cpu; }

void empty_cache() { detail::backend(Device::cpu).empty_cache(); }

std::string to_string(Device device) { return device == Device::cpu ? "cpu" : "cuda"; }

}  // namespace ebb

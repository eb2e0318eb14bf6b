#include <atomic>
#include <ebb/tensor/detail/gpu_backend.hpp>
#include <ebb/tensor/device.hpp>

namespace ebb {

using namespace detail;

namespace {

std::atomic<bool> is_deterministic = false;

}  // namespace

Device default_device() { return cuda::is_available() ? Device::cuda : Device::cpu; }

void empty_cache() {
  backend(Device::cpu).empty_cache();
  if (Backend* gpu = find_gpu_backend()) gpu->empty_cache();
}

void use_deterministic_algorithms(bool mode) { is_deterministic = mode; }
bool are_deterministic_algorithms_enabled() { return is_deterministic; }

std::string to_string(Device device) { return device == Device::cpu ? "cpu" : "cuda"; }

}  // namespace ebb

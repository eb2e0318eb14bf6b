#include <atomic>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/core/cuda_platform.hpp>

namespace ebb::cuda {
namespace {

bool is_linked() { return detail::find_platform(Device::Kind::cuda) != nullptr; }

std::atomic<bool> is_tf32_allowed = false;

detail::CudaPlatform& gpus() { return static_cast<detail::CudaPlatform&>(detail::platform(Device::Kind::cuda)); }

int index_of(std::string_view op, Device device) {
  detail::check(device.kind() == Device::Kind::cuda, op, "expected a CUDA device, got ", device);
  return device.index();
}

}  // namespace

bool is_available() { return is_linked() && gpus().is_usable(); }
int device_count() { return is_linked() ? gpus().device_count() : 0; }

void set_device(int index) { gpus().set_device(index); }

int current_device() {
  detail::backend(Device::cuda);  // which throws if it cannot be used
  return Device::cuda.index();
}

std::string get_device_name(Device device) { return gpus().device_name(index_of("get_device_name", device)); }

Stream current_stream(Device device) { return gpus().current_stream(index_of("current_stream", device)); }
void set_stream(Stream stream, Device device) { gpus().set_stream(index_of("set_stream", device), stream); }

void synchronize(Device device) {
  if (is_linked()) gpus().synchronize(index_of("synchronize", device));
}

void set_allow_tf32(bool allow) { is_tf32_allowed = allow; }
bool allow_tf32() { return is_tf32_allowed; }

MemoryStats memory_stats(Device device) {
  return is_linked() ? gpus().memory_stats(index_of("memory_stats", device)) : MemoryStats();
}

void reset_peak_memory_stats(Device device) {
  if (is_linked()) gpus().reset_peak_memory_stats(index_of("reset_peak_memory_stats", device));
}

void set_memory_caching(bool enabled) { gpus().set_memory_caching(enabled); }

}  // namespace ebb::cuda

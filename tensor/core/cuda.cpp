#include <atomic>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/core/cuda_platform.hpp>
#include <ebb/tensor/core/observer.hpp>

namespace ebb::cuda {
namespace {

bool is_linked() { return dynamic_cast<detail::CudaPlatform*>(detail::find_platform(Device::Kind::cuda)) != nullptr; }

std::atomic<bool> is_tf32_allowed = false;

detail::CudaPlatform& gpus() { return dynamic_cast<detail::CudaPlatform&>(detail::platform(Device::Kind::cuda)); }

/// 0 passes without a GPU too, where some of these functions do nothing.
int index_of(std::string_view op, Device device) {
  detail::check(device.kind() == Device::Kind::cuda, op, "expected a CUDA device, got ", device);
  const int index = device.index();
  if (index > 0)
    detail::check(index < device_count(), op, "there is no GPU ", index, "; this machine has ", device_count());
  return index;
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

Stream current_stream(Device device) {
  detail::release_held_kernels();  // the caller is about to queue work behind them
  return gpus().current_stream(index_of("current_stream", device));
}

void set_stream(Stream stream, Device device) {
  detail::release_held_kernels();
  gpus().set_stream(index_of("set_stream", device), stream);
}

void synchronize(Device device) {
  detail::release_held_kernels();
  if (const int index = index_of("synchronize", device); is_linked()) gpus().synchronize(index);
}

void set_allow_tf32(bool allow) {
  detail::release_held_kernels();
  is_tf32_allowed = allow;
}

bool allow_tf32() { return is_tf32_allowed; }

MemoryStats memory_stats(Device device) {
  const int index = index_of("memory_stats", device);
  return is_linked() ? gpus().memory_stats(index) : MemoryStats();
}

void reset_peak_memory_stats(Device device) {
  if (const int index = index_of("reset_peak_memory_stats", device); is_linked()) gpus().reset_peak_memory_stats(index);
}

void set_memory_caching(bool enabled) { gpus().set_memory_caching(enabled); }

}  // namespace ebb::cuda

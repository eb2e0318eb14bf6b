#include <atomic>
#include <ebb/tensor/core/gpu_backend.hpp>

namespace ebb::cuda {
namespace {

bool is_linked() { return detail::find_backend(Device::cuda) != nullptr; }

std::atomic<bool> is_tf32_allowed = false;

detail::GpuBackend& gpu() { return static_cast<detail::GpuBackend&>(detail::backend(Device::cuda)); }

}  // namespace

bool is_available() { return is_linked() && gpu().is_usable(); }
int device_count() { return is_linked() ? gpu().device_count() : 0; }

void set_device(int index) { gpu().set_device(index); }
int current_device() { return gpu().current_device(); }
std::string get_device_name() { return gpu().device_name(); }

Stream current_stream() { return gpu().current_stream(); }
void set_stream(Stream stream) { gpu().set_stream(stream); }

void synchronize() {
  if (is_linked()) gpu().synchronize();
}

void set_allow_tf32(bool allow) { is_tf32_allowed = allow; }
bool allow_tf32() { return is_tf32_allowed; }

MemoryStats memory_stats() { return is_linked() ? gpu().memory_stats() : MemoryStats(); }

void reset_peak_memory_stats() {
  if (is_linked()) gpu().reset_peak_memory_stats();
}

void set_memory_caching(bool enabled) { gpu().set_memory_caching(enabled); }

}  // namespace ebb::cuda

// The functions of <ebb/tensor/cuda.hpp>.

#include <atomic>
#include <ebb/tensor/cuda.hpp>
#include <ebb/tensor/cuda/global_context.hpp>
#include <ebb/tensor/cuda/gpus.hpp>
#include <ebb/tensor/cuda/status.hpp>

namespace ebb::cuda {

using namespace detail::cuda;

namespace {

std::atomic<bool> is_tf32_allowed = false;

}  // namespace

bool is_available() {
  const std::scoped_lock lock(context_mutex());
  return !objection_to(chosen_gpu());
}

int device_count() { return gpus().count; }

void set_device(int index) {
  const std::scoped_lock lock(context_mutex());
  choose_gpu(index);
}

int current_device() {
  const std::scoped_lock lock(context_mutex());
  check_usable("current_device", chosen_gpu());
  return chosen_gpu();
}

std::string get_device_name() {
  cudaDeviceProp properties{};
  EBB_CUDA_CALL(cudaGetDeviceProperties, &properties, current_device());
  return static_cast<const char*>(properties.name);
}

Stream current_stream() { return ContextLock()->stream(); }
void set_stream(Stream stream) { ContextLock()->set_stream(stream); }
void synchronize() { ContextLock()->synchronize(); }

void set_allow_tf32(bool allow) { is_tf32_allowed = allow; }
bool allow_tf32() { return is_tf32_allowed; }

MemoryStats memory_stats() {
  const std::scoped_lock lock(context_mutex());
  return existing_context() != nullptr ? context().allocator().stats() : MemoryStats();
}

void reset_peak_memory_stats() {
  const std::scoped_lock lock(context_mutex());
  if (existing_context() != nullptr) context().allocator().reset_peaks();
}

void set_memory_caching(bool enabled) { ContextLock()->allocator().set_caching(enabled); }

}  // namespace ebb::cuda

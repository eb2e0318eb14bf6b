#pragma once

// The OpenCL devices of all vendors. Each has one context and one queue for the whole process, made on first use.
// A program that calls these must link the library ebb::opencl.

#include <cstdint>
#include <ebb/tensor/device.hpp>
#include <filesystem>
#include <string>
#include <vector>

namespace ebb::opencl {

struct DeviceInfo {
  /// Such as opencl:1.
  Device device;
  std::string name;
  /// The implementation that drives it, and its version.
  std::string driver;
  bool is_gpu = false;
  bool has_f64 = false;
  int64_t memory_bytes = 0;
};

/// Those with OpenCL 1.2 or later: first the GPUs with memory of their own, then those that share the host's, and then
/// the rest. It is empty without a driver.
std::vector<DeviceInfo> devices();

/// Chooses the device that Device::opencl stands for, on all threads. Tensors stay where they are. The default is 0.
void set_device(int index);

/// All zeros before the device's first use.
MemoryStats memory_stats(Device device = Device::opencl);
/// Sets the two peaks to the current values.
void reset_peak_memory_stats(Device device = Device::opencl);
/// For all devices. False gives each new tensor a buffer of its exact size: slow, but Oclgrind then sees its bounds.
void set_memory_caching(bool enabled);

/// Where compiled kernels are kept for the next start. An empty path keeps none. The default is ebb/opencl in
/// $XDG_CACHE_HOME, or else in $HOME/.cache.
void set_kernel_cache(const std::filesystem::path& folder);

}  // namespace ebb::opencl

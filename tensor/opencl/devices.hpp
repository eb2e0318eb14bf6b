#pragma once

#include <ebb/tensor/dtype.hpp>
#include <ebb/tensor/opencl.hpp>
#include <ebb/tensor/opencl/api.hpp>

namespace ebb::detail::opencl {

/// What the kernels need to know of a device.
struct Properties : ebb::opencl::DeviceInfo {  // NOLINT(bugprone-exception-escape): in cl::Device's assignment
  DType widest_float() const { return has_f64 ? DType::f64 : DType::f32; }

  cl::Device handle;
  /// Such as "opencl:0 (its name)", for messages.
  std::string title;
  /// A power of two. A kernel that the device cannot run with so many work-items gets fewer.
  int64_t group_size = 1;
  /// How many work-groups keep it busy.
  int64_t busy_groups = 1;
  int64_t largest_buffer = 0;
  bool shares_memory = false;
  bool has_long_atomics = false;
  /// Whether it can round an f32 quotient or root as the CPU does.
  bool can_round_exactly = false;
};

/// The first call starts the drivers.
const std::vector<Properties>& all_devices();

/// Throws, with the reason, if there is no such device.
const Properties& device_at(int index);

}  // namespace ebb::detail::opencl

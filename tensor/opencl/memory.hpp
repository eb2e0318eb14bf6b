#pragma once

#include <ebb/tensor/core/block_cache.hpp>
#include <ebb/tensor/opencl/devices.hpp>

namespace ebb::detail::opencl {

inline cl_mem buffer_of(Address address) { return static_cast<cl_mem>(address.buffer); }

/// Each block is a buffer of its own.
class Memory final : public BlockCache {
 public:
  Memory(const Properties& device, const cl::Context& context) : device_(device), context_(context) {}

  /// For all devices.
  static void set_caching(bool enabled);

 private:
  bool is_caching() const override;
  int64_t largest_block() const override { return device_.largest_buffer; }
  Address from_driver(int64_t bytes) override;
  void to_driver(Address address) override;

  const Properties& device_;
  const cl::Context& context_;
};

}  // namespace ebb::detail::opencl

#include <atomic>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/opencl/memory.hpp>

namespace ebb::detail::opencl {
namespace {

constinit std::atomic<bool> keeps_buffers = true;

}  // namespace

void Memory::set_caching(bool enabled) { keeps_buffers = enabled; }
bool Memory::is_caching() const { return keeps_buffers; }

Address Memory::from_driver(int64_t bytes) {
  const auto refuse = [&](const auto&... reason) {
    throw OutOfMemoryError(join({device_.title, ": out of memory for ", bytes, " bytes: ", reason...}));
  };
  if (bytes > device_.largest_buffer) refuse("its largest buffer has ", device_.largest_buffer);
  // Most drivers would agree, and fail only when a kernel first touches the buffer.
  if (bytes > device_.memory_bytes - stats().reserved_bytes)
    refuse("it has ", device_.memory_bytes, ", of which Ebb uses ", stats().allocated_bytes);
  try {
    cl::Buffer buffer(context_, CL_MEM_READ_WRITE, static_cast<size_t>(bytes));
    return {std::exchange(buffer(), nullptr), 0};
  } catch (const cl::Error& error) {
    fail_with_status(device_.title, error);
  }
}

/// The driver keeps the buffer until the work that uses it is done.
void Memory::to_driver(Address address) {
  if (const cl_int status = clReleaseMemObject(buffer_of(address)); status != CL_SUCCESS)
    throw cl::Error(status, "clReleaseMemObject");
}

}  // namespace ebb::detail::opencl

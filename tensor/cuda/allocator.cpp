#include <atomic>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/cuda/allocator.hpp>
#include <ebb/tensor/cuda/status.hpp>

namespace ebb::detail::cuda {
namespace {

constinit std::atomic<bool> keeps_blocks = true;

}  // namespace

void DeviceAllocator::set_caching(bool enabled) { keeps_blocks = enabled; }
bool DeviceAllocator::is_caching() const { return keeps_blocks; }

Address DeviceAllocator::from_driver(int64_t bytes) {
  void* address = nullptr;
  const cudaError_t status = cudaMalloc(&address, static_cast<size_t>(bytes));
  if (status == cudaErrorMemoryAllocation) {
    throw OutOfMemoryError(join({"cudaMalloc: ", take_error(status), " for ", bytes, " bytes, with ",
                                 stats().allocated_bytes, " in use by Ebb"}));
  }
  check_status(status, "cudaMalloc");
  return address;
}

void DeviceAllocator::to_driver(Address address) { EBB_CUDA_CALL(cudaFree, address.pointer()); }

}  // namespace ebb::detail::cuda

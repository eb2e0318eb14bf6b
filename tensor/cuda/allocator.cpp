#include <algorithm>
#include <atomic>
#include <bit>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/core/layout.hpp>
#include <ebb/tensor/cuda/allocator.hpp>
#include <ebb/tensor/cuda/status.hpp>
#include <utility>

namespace ebb::detail::cuda {
namespace {

constinit std::atomic<bool> is_caching = true;

/// Eight classes to each power of two, and from 1 GiB on steps of 128 MiB.
int64_t size_class(int64_t bytes) {
  const auto eighth = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(bytes)) / 8);
  return round_up(bytes, std::clamp<int64_t>(eighth, 512, int64_t{128} << 20));
}

}  // namespace

std::byte* DeviceAllocator::allocate(int64_t bytes, const std::byte* wish) {
  bytes = std::max<int64_t>(bytes, 1);
  if (is_caching) {
    bytes = size_class(bytes);
  } else {
    empty_cache();
  }
  std::byte* data = nullptr;
  if (const auto list = free_lists_.find(bytes); list != free_lists_.end() && list->second != nullptr) {
    std::byte** link = &list->second;
    while (wish != nullptr && *link != nullptr && *link != wish) link = &blocks_.at(*link).next_free;
    if (*link == nullptr) link = &list->second;
    data = std::exchange(*link, blocks_.at(*link).next_free);
  } else {
    data = from_driver(bytes);
  }
  stats_.allocated_bytes += bytes;
  stats_.peak_allocated_bytes = std::max(stats_.peak_allocated_bytes, stats_.allocated_bytes);
  return data;
}

std::byte* DeviceAllocator::from_driver(int64_t bytes) {
  void* address = nullptr;
  cudaError_t status = cudaMalloc(&address, static_cast<size_t>(bytes));
  if (status == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    empty_cache();
    ++stats_.retries;
    status = cudaMalloc(&address, static_cast<size_t>(bytes));
  }
  if (status == cudaErrorMemoryAllocation) {
    throw OutOfMemoryError(join({"cudaMalloc: ", take_error(status), " for ", bytes, " bytes, with ",
                                 stats_.allocated_bytes, " in use by Ebb"}));
  }
  check_status(status, "cudaMalloc");
  auto* data = static_cast<std::byte*>(address);
  blocks_.emplace(data, Block{bytes});
  free_lists_.try_emplace(bytes);  // now, so that deallocate() cannot fail
  ++stats_.device_allocations;
  stats_.reserved_bytes += bytes;
  stats_.peak_reserved_bytes = std::max(stats_.peak_reserved_bytes, stats_.reserved_bytes);
  return data;
}

void DeviceAllocator::deallocate(std::byte* data) noexcept {
  Block& block = blocks_.find(data)->second;
  block.next_free = std::exchange(free_lists_.find(block.bytes)->second, data);
  stats_.allocated_bytes -= block.bytes;
}

void DeviceAllocator::empty_cache() {
  if (stats_.reserved_bytes == stats_.allocated_bytes) return;
  wait_for_queue_();
  for (auto& [bytes, first] : free_lists_) {
    while (first != nullptr) {
      EBB_CUDA_CALL(cudaFree, first);
      first = blocks_.extract(first).mapped().next_free;
      stats_.reserved_bytes -= bytes;
    }
  }
}

void DeviceAllocator::set_caching(bool enabled) { is_caching = enabled; }

void DeviceAllocator::reset_peaks() {
  stats_.peak_allocated_bytes = stats_.allocated_bytes;
  stats_.peak_reserved_bytes = stats_.reserved_bytes;
}

}  // namespace ebb::detail::cuda

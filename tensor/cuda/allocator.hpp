#pragma once

#include <cstddef>
#include <ebb/tensor/cuda.hpp>
#include <functional>
#include <unordered_map>

namespace ebb::detail::cuda {

/// Keeps freed blocks for the next request of their size class, because cudaMalloc is slow and cudaFree waits for the
/// GPU. All work is on one stream, so a block can go to its next owner while kernels of the last are still queued.
class DeviceAllocator {
 public:
  /// `wait_for_queue` returns once no queued work can touch a freed block.
  explicit DeviceAllocator(std::function<void()> wait_for_queue) : wait_for_queue_(std::move(wait_for_queue)) {}

  /// Aligned to 256 bytes. It is the block at `wish` if that is free, and of the size.
  std::byte* allocate(int64_t bytes, const std::byte* wish = nullptr);
  void deallocate(std::byte* data) noexcept;
  void empty_cache();
  /// For all GPUs.
  static void set_caching(bool enabled);

  const ebb::cuda::MemoryStats& stats() const { return stats_; }
  void reset_peaks();

 private:
  struct Block {
    int64_t bytes;
    std::byte* next_free = nullptr;
  };

  std::byte* from_driver(int64_t bytes);

  std::function<void()> wait_for_queue_;
  std::unordered_map<std::byte*, Block> blocks_;
  std::unordered_map<int64_t, std::byte*> free_lists_;  // by size
  ebb::cuda::MemoryStats stats_;
};

}  // namespace ebb::detail::cuda

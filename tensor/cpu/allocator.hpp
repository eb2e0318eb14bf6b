#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <ebb/tensor/core/fork.hpp>

namespace ebb::detail::cpu {

/// Keeps freed blocks for the next request of their size class, because page faults on fresh memory cost more than
/// most kernels. It never holds more than twice the most that has been in use, or 64 MiB if that is more.
class CachingAllocator {
 public:
  struct Usage {
    int64_t in_use = 0;
    int64_t cached = 0;
  };

  CachingAllocator() = default;
  CachingAllocator(const CachingAllocator&) = delete;
  CachingAllocator& operator=(const CachingAllocator&) = delete;
  ~CachingAllocator() { empty_cache(); }

  /// Aligned to a cache line.
  std::byte* allocate(int64_t bytes);
  void deallocate(std::byte* data, int64_t bytes) noexcept;
  void empty_cache();
  Usage usage();

 private:
  struct FreeBlock {
    FreeBlock* next;
  };

  void free_cached();

  std::mutex& mutex_ = fork_safe_mutex<CachingAllocator>();
  std::array<FreeBlock*, 256> free_lists_{};  // last in, first out: the newest block is the likeliest to be in cache
  Usage usage_;
  int64_t peak_in_use_ = 0;
};

}  // namespace ebb::detail::cpu

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/core/poison.hpp>
#include <ebb/tensor/cpu/allocator.hpp>
#include <utility>

namespace ebb::detail::cpu {
namespace {

constexpr int64_t kLine = 64;
constexpr int64_t kAlwaysKept = int64_t{64} << 20;

/// Four classes to each power of two, so a block is at most a quarter larger than was asked.
struct SizeClass {
  explicit SizeClass(int64_t requested) {
    const auto last_line = static_cast<uint64_t>(std::max<int64_t>(requested - 1, 0) / kLine);
    const size_t shift = std::max<size_t>(std::bit_width(last_line), 3) - 3;
    index = 4 * shift + (last_line >> shift);
    bytes = static_cast<int64_t>(((last_line >> shift) + 1) << shift) * kLine;
  }

  size_t index;
  int64_t bytes;
};

void* from_system(int64_t bytes) { return std::aligned_alloc(kLine, static_cast<size_t>(bytes)); }

}  // namespace

std::byte* CachingAllocator::allocate(int64_t bytes) {
  const SizeClass size(bytes);
  const std::scoped_lock lock(mutex_);
  const int64_t peak = std::max(peak_in_use_, usage_.in_use + size.bytes);
  void* block = free_lists_[size.index];
  if (block != nullptr) {
    free_lists_[size.index] = free_lists_[size.index]->next;
    usage_.cached -= size.bytes;
  } else {
    if (usage_.in_use + usage_.cached + size.bytes > std::max(2 * peak, kAlwaysKept)) free_cached();
    block = from_system(size.bytes);
    if (block == nullptr) {
      free_cached();
      block = from_system(size.bytes);
    }
    if (block == nullptr) throw OutOfMemoryError(join({"allocate: out of memory for ", bytes, " bytes on the cpu"}));
  }
  usage_.in_use += size.bytes;
  peak_in_use_ = peak;
  // Under AddressSanitizer, a block's slack and the cached blocks are out of bounds.
  ASAN_POISON_MEMORY_REGION(block, static_cast<size_t>(size.bytes));
  ASAN_UNPOISON_MEMORY_REGION(block, static_cast<size_t>(bytes));
  return static_cast<std::byte*>(block);
}

void CachingAllocator::deallocate(std::byte* data, int64_t bytes) noexcept {
  const SizeClass size(bytes);
  ASAN_POISON_MEMORY_REGION(data, static_cast<size_t>(size.bytes));
  ASAN_UNPOISON_MEMORY_REGION(data, sizeof(FreeBlock));
  const std::scoped_lock lock(mutex_);
  free_lists_[size.index] = new (data) FreeBlock{free_lists_[size.index]};
  usage_.in_use -= size.bytes;
  usage_.cached += size.bytes;
}

void CachingAllocator::empty_cache() {
  const std::scoped_lock lock(mutex_);
  free_cached();
  peak_in_use_ = usage_.in_use;
}

CachingAllocator::Usage CachingAllocator::usage() {
  const std::scoped_lock lock(mutex_);
  return usage_;
}

void CachingAllocator::free_cached() {
  for (FreeBlock*& head : free_lists_) {
    while (head != nullptr) std::free(std::exchange(head, head->next));
  }
  usage_.cached = 0;
}

}  // namespace ebb::detail::cpu

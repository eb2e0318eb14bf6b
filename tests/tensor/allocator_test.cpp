#include <ebb/tensor/cpu/allocator.hpp>

#include "support/expect.hpp"

namespace ebb::test {
namespace {

using detail::cpu::CachingAllocator;

TEST(Allocator, ReusesAlignedBlocksOfTheSameClass) {
  CachingAllocator allocator;
  for (const int64_t bytes : {0, 1, 64, 1000, 1 << 20}) {
    std::byte* block = allocator.allocate(bytes);
    EXPECT_EQ(reinterpret_cast<uintptr_t>(block) % 64, 0);
    EXPECT_GE(allocator.usage().in_use, bytes);
    EXPECT_LE(allocator.usage().in_use, bytes * 5 / 4 + 64);
    allocator.deallocate(block, bytes);
    EXPECT_EQ(allocator.allocate(bytes), block);
    allocator.deallocate(block, bytes);
  }
  EXPECT_EQ(allocator.usage().in_use, 0);
  EXPECT_GT(allocator.usage().cached, 0);
  allocator.empty_cache();
  EXPECT_EQ(allocator.usage().cached, 0);
}

TEST(Allocator, EverChangingSizesDoNotPileUp) {
  CachingAllocator allocator;
  constexpr int64_t kLargest = int64_t{64} << 20;
  for (int64_t bytes = 1 << 20; bytes <= kLargest; bytes += bytes / 8) {
    allocator.deallocate(allocator.allocate(bytes), bytes);
    EXPECT_LE(allocator.usage().cached, 2 * kLargest);
  }
}

TEST(Allocator, RunningOutOfMemoryIsAnError) { EXPECT_REFUSED(empty({int64_t{1} << 55}), "out of memory"); }

}  // namespace
}  // namespace ebb::test

#include <array>
#include <cstdint>
#include <ebb/tensor/core/poison.hpp>
#include <ebb/tensor/core/small_objects.hpp>
#include <utility>

namespace ebb::detail {
namespace {

constexpr size_t kGrain = 16;
constexpr size_t kSizeClasses = 96;

size_t grains_for(size_t bytes) { return bytes > kGrain ? (bytes + kGrain - 1) / kGrain : 1; }

struct FreeSmallBlock {
  FreeSmallBlock* next;
};

struct FreeLists {
  std::array<FreeSmallBlock*, kSizeClasses> heads;
  size_t room;  // in grains. It is 0 until the thread has a Cleaner, and again once that has run
  bool has_cleaner;
};

thread_local constinit FreeLists free_lists{};

struct Cleaner {
  ~Cleaner() {
    free_lists.room = 0;
    for (FreeSmallBlock*& head : free_lists.heads) {
      while (head != nullptr) ::operator delete(std::exchange(head, head->next));
    }
  }
};

[[gnu::noinline]] void* allocate_new(size_t grains) {
  if (!std::exchange(free_lists.has_cleaner, true)) {
    thread_local const Cleaner cleaner;
    free_lists.room = (size_t{1} << 20) / kGrain;
  }
  return ::operator new(grains * kGrain);
}

}  // namespace

void* allocate_small(size_t bytes) {
  const size_t grains = grains_for(bytes);
  if (grains >= kSizeClasses || free_lists.heads[grains] == nullptr) return allocate_new(grains);
  FreeSmallBlock*& head = free_lists.heads[grains];
  free_lists.room += grains;
  ASAN_UNPOISON_MEMORY_REGION(head, bytes);
  return std::exchange(head, head->next);
}

void free_small(void* block, size_t bytes) noexcept {
  const size_t grains = grains_for(bytes);
  if (grains >= kSizeClasses || grains > free_lists.room) return ::operator delete(block);
  free_lists.room -= grains;
  free_lists.heads[grains] = new (block) FreeSmallBlock{free_lists.heads[grains]};
  ASAN_POISON_MEMORY_REGION(free_lists.heads[grains] + 1, grains * kGrain - sizeof(FreeSmallBlock));
}

}  // namespace ebb::detail

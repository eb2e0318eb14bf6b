#pragma once

// Each thread keeps the blocks of its last tensors and graph nodes for the next ones. A small step makes over a hundred
// of them, in bursts that are too long for malloc's own cache.

#include <cstddef>
#include <memory>
#include <vector>

namespace ebb::detail {

void* allocate_small(size_t bytes);
/// Any thread may free a block.
void free_small(void* block, size_t bytes) noexcept;

template <class T>
struct SmallAllocator {
  using value_type = T;

  SmallAllocator() = default;
  template <class Other>
  SmallAllocator(const SmallAllocator<Other>& /*other*/) {}

  T* allocate(size_t count) { return static_cast<T*>(allocate_small(count * sizeof(T))); }
  void deallocate(T* block, size_t count) noexcept { free_small(block, count * sizeof(T)); }
  bool operator==(const SmallAllocator&) const = default;
};

template <class T>
using SmallVector = std::vector<T, SmallAllocator<T>>;

template <class T, class... Arguments>
std::shared_ptr<T> make_small(Arguments&&... arguments) {
  return std::allocate_shared<T>(SmallAllocator<T>(), std::forward<Arguments>(arguments)...);
}

}  // namespace ebb::detail

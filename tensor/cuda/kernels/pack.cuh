#pragma once

// Moving up to 16 bytes at once, which a memory-bound kernel needs to reach the bandwidth.

#include <cuda_runtime.h>

#include <ebb/tensor/core/array.hpp>
#include <ebb/tensor/core/loop.hpp>

namespace ebb::detail::cuda {

template <class T>
inline constexpr int kLanes = 16 / sizeof(T);

/// `left` counts the elements from the pack's first to the end of the work, so only the last pack is partial.
template <class T, int kCount>
struct alignas(sizeof(T) * kCount) Pack {
  static __device__ Pack load(const T* from, int64_t left) {
    if (left >= kCount) return *reinterpret_cast<const Pack*>(from);
    Pack pack{};
    for (int lane = 0; lane < kCount; ++lane) {
      if (lane < left) pack.lanes[lane] = from[lane];
    }
    return pack;
  }

  __device__ void store(T* to, int64_t left) const {
    if (left >= kCount) {
      *reinterpret_cast<Pack*>(to) = *this;
      return;
    }
    for (int lane = 0; lane < kCount; ++lane) {
      if (lane < left) to[lane] = lanes[lane];
    }
  }

  std::array<T, kCount> lanes;
};

/// Whether each `lanes` positions of `loop` are, in one of its operands, neighbours that start at an aligned address.
inline bool comes_in_packs(const Loop& loop, size_t operand, const Array& array, int lanes) {
  for (size_t level = 1; level < loop.depth(); ++level) {
    if (loop.size(0) % lanes != 0 || loop.strides(level)[operand] % lanes != 0) return false;
  }
  const auto pack_bytes = static_cast<uintptr_t>(lanes * element_size(array.dtype));
  return loop.strides(0)[operand] == 1 && reinterpret_cast<uintptr_t>(array.data()) % pack_bytes == 0;
}

}  // namespace ebb::detail::cuda

#pragma once

#include <array>
#include <cub/device/emulated_call.cuh>
#include <numeric>
#include <vector>

// NOLINTBEGIN(readability-identifier-naming)
namespace cub {

template <class T>
struct DoubleBuffer {
  DoubleBuffer(T* current, T* alternate) : buffers{current, alternate} {}
  T* Current() const { return buffers.at(selector); }
  T* Alternate() const { return buffers.at(1 - selector); }

  std::array<T*, 2> buffers;
  size_t selector = 0;
};

struct DeviceRadixSort {
  /// Stable, and by the bits [begin, end) alone. It leaves the result in the other buffers, and spoils the first.
  template <class Value>
  static cudaError_t SortPairs(void* storage, size_t& bytes, DoubleBuffer<uint64_t>& keys, DoubleBuffer<Value>& values,
                               int64_t count, int begin, int end, cudaStream_t stream) {
    ebb::emulation::require(begin == 0 && end > 0 && end <= 64, "a sort has some of the low bits");
    const cudaError_t status = emulate_call("cub::DeviceRadixSort::SortPairs", storage, bytes, stream, [=] {
      std::vector<int64_t> order(static_cast<size_t>(count));
      std::iota(order.begin(), order.end(), 0);
      std::ranges::sort(order, {}, [&](int64_t i) { return std::pair(keys.Current()[i] << (64 - end), i); });
      std::ranges::transform(order, keys.Alternate(), [&](int64_t i) { return keys.Current()[i]; });
      std::ranges::transform(order, values.Alternate(), [&](int64_t i) { return values.Current()[i]; });
      std::fill_n(keys.Current(), count, 0);
      std::fill_n(values.Current(), count, 0);
    });
    if (storage != nullptr && status == cudaSuccess) {
      keys.selector ^= 1;
      values.selector ^= 1;
    }
    return status;
  }
};

}  // namespace cub
// NOLINTEND(readability-identifier-naming)

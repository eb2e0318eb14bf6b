#pragma once

#include <ebb/tensor/primitives/primitives.hpp>

namespace ebb::detail::cpu {

/// One output row of one channels-last image.
template <class T>
struct PoolRow {
  Window2d window;
  const T* image;
  Size2d image_size;
  int64_t channels;
  int64_t row;
  int64_t width;
  T* maxima;
  int32_t* positions;  // or null
};

template <class T>
using PoolRun = void (*)(const PoolRow<T>& row);

template <class T>
PoolRun<T> max_pool_kernel();

}  // namespace ebb::detail::cpu

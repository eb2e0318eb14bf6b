#pragma once

#include <ebb/tensor/cpu/gemm/panels.hpp>

namespace ebb::detail::cpu {

/// As the stride of B: Panels has packed it.
inline constexpr int64_t kPacked = 0;
/// A deeper SmallProduct is summed in blocks.
inline constexpr int64_t kSmallDepth = 256;

/// C = finish(A B) for a kernel that has brought the factors into the cache itself. C has a vector of columns or more.
template <class T>
struct SmallProduct {
  struct {
    int64_t rows, columns, depth;
  } size;
  struct {
    const T* data;
    int64_t row_stride, depth_stride;
  } a;
  struct {
    const T* data;
    int64_t stride;  // of its contiguous rows, or kPacked
  } b;
  struct {
    T* data;
    int64_t stride;
  } c;
  Finish<T> finish{};
};

/// On the calling thread. No sum depends on the number of rows.
template <class T>
void multiply(const SmallProduct<T>& product);

}  // namespace ebb::detail::cpu

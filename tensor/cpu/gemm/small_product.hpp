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
  Packer<T>::Left a;
  struct {
    const T* data;
    int64_t stride;  // of its contiguous rows, or kPacked
  } b;
  struct {
    T* data;
    int64_t stride;
  } c;
  Finish<T> finish{};
  /// It has made the factors, and the depth counts its words.
  Packer<T> packer{};
};

/// The offsets and the panels of a SmallProduct, which hold for any addresses.
template <class T>
class SmallMultiplier {
 public:
  explicit SmallMultiplier(const SmallProduct<T>& product);
  SmallMultiplier(const SmallMultiplier&) = delete;
  SmallMultiplier& operator=(const SmallMultiplier&) = delete;
  ~SmallMultiplier() = default;

  const Panels<T>& panels() const { return panels_; }
  /// The product has the first one's sizes, and its strides but for B's.
  void run(const SmallProduct<T>& product) const;

 private:
  Panels<T> panels_;
  void (*run_strip_)(const Strip<T>&);
  std::array<int64_t, kBandRows> a_row_list_, c_row_list_;
  std::array<int64_t, kSmallDepth> a_depth_list_;
  const int64_t *a_rows_, *c_rows_, *a_depth_;
};

/// On the calling thread. No sum depends on the number of rows.
template <class T>
void multiply(const SmallProduct<T>& product) {
  SmallMultiplier<T>(product).run(product);
}

}  // namespace ebb::detail::cpu

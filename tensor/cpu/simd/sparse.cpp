#include <ebb/tensor/cpu/simd/sparse.hpp>
#include <ebb/tensor/cpu/simd/targets.hpp>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ebb/tensor/cpu/simd/sparse.cpp"
#include <hwy/foreach_target.h>

#include <ebb/tensor/cpu/simd/pack.inl>

HWY_BEFORE_NAMESPACE();
namespace ebb::detail::cpu::HWY_NAMESPACE {
namespace {

constexpr int kMaxVectors = 14;

/// The last vector overlaps the one before, so all are read before any is written.
template <class T, int... kVector>
HWY_INLINE void add_vectors(Terms<T> terms, const T* rows, int64_t length, T* results,
                            std::integer_sequence<int, kVector...> /*all*/) {
  using V = Pack<T>;
  const auto at = [last = length - V::kLanes](int vector) {
    return vector + 1 == sizeof...(kVector) ? last : vector * V::kLanes;
  };
  std::array<V, sizeof...(kVector)> sums{(static_cast<void>(kVector), V(0))...};
  for (int64_t i = 0; i < terms.count; ++i) {
    const V factor(terms.factors[i]);
    const T* row = rows + terms.offsets[i];
    ((sums[kVector] = mul_add(factor, V::load(row + at(kVector)), sums[kVector])), ...);
  }
  ((sums[kVector] = sums[kVector] + V::load(results + at(kVector))), ...);
  (sums[kVector].store(results + at(kVector)), ...);
}

template <class T, int kVectors = kMaxVectors>
void add_rows(Terms<T> terms, const T* rows, int64_t length, T* sums) {
  if constexpr (kVectors > 1) {
    if (length <= (kVectors - 1) * Pack<T>::kLanes) return add_rows<T, kVectors - 1>(terms, rows, length, sums);
  }
  add_vectors(terms, rows, length, sums, std::make_integer_sequence<int, kVectors>());
}

template <class T>
constexpr SparseKernels<T> kSparseKernels{kMaxVectors * Pack<T>::kLanes, add_rows<T>};

}  // namespace
}  // namespace ebb::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ebb::detail::cpu {

template <class T>
const SparseKernels<T>& sparse_kernels() {
  return EBB_FOR_CURRENT_TARGET(kSparseKernels<T>);
}

template const SparseKernels<float>& sparse_kernels();
template const SparseKernels<double>& sparse_kernels();

}  // namespace ebb::detail::cpu
#endif

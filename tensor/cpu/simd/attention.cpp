#include <ebb/tensor/cpu/simd/attention.hpp>
#include <ebb/tensor/cpu/simd/targets.hpp>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ebb/tensor/cpu/simd/attention.cpp"
#include <hwy/foreach_target.h>

#include <ebb/tensor/cpu/simd/math.inl>

HWY_BEFORE_NAMESPACE();
namespace ebb::detail::cpu::HWY_NAMESPACE {
namespace {

/// e^x for x <= 0. It gives 0 in place of a subnormal, which would slow the products that follow.
template <class T>
HWY_INLINE Pack<T> decay(Pack<T> x) {
  using V = Pack<T>;
  const auto vanishes = x < V(sizeof(T) == 4 ? -70 : -600);
  V n;
  const V fraction = split_exp(select(vanishes, V(0), x), n);
  const V scale = power_of_two(n);
  return select(vanishes, V(0), mul_add(scale, fraction, scale));
}

/// Sets the rest of the pack in which the row ends, and returns where that pack ends.
template <class T>
HWY_INLINE int64_t pad(T* row, int64_t length, T value) {
  using V = Pack<T>;
  const int64_t last = (length - 1) / V::kLanes * V::kLanes;
  select(V::first(length - last), V::load(row + last), V(value)).store(row + last);
  return last + V::kLanes;
}

template <class T>
void weigh(T* scores, int64_t length, int64_t width) {
  using V = Pack<T>;
  constexpr T kHidden = -std::numeric_limits<T>::infinity();
  const int64_t end = pad(scores, length, kHidden);
  // Starting from a number leaves hidden scores at -inf. A NaN that is passed over spreads through the sum.
  V largest(std::numeric_limits<T>::lowest());
  for (int64_t i = 0; i < end; i += V::kLanes) largest = hn::Max(largest.raw, V::load(scores + i).raw);
  largest = hn::MaxOfLanes(typename V::Tag(), largest.raw);
  V sums(0);
  for (int64_t i = 0; i < end; i += V::kLanes) {
    const V term = decay(V::load(scores + i) - largest);
    term.store(scores + i);
    sums = sums + term;
  }
  const T sum = sum_of_lanes(sums);
  const V scale(sum == 0 ? 0 : 1 / sum);
  for (int64_t i = 0; i < end; i += V::kLanes) (V::load(scores + i) * scale).store(scores + i);
  for (int64_t i = end; i < width; i += V::kLanes) V(0).store(scores + i);
}

template <class T>
void unweigh(const T* weights, T* gradient, int64_t length, int64_t width) {
  using V = Pack<T>;
  const int64_t end = pad(gradient, length, T{0});
  V sums(0);
  for (int64_t i = 0; i < end; i += V::kLanes) sums = mul_add(V::load(weights + i), V::load(gradient + i), sums);
  const V mean(sum_of_lanes(sums));
  for (int64_t i = 0; i < end; i += V::kLanes)
    (V::load(weights + i) * (V::load(gradient + i) - mean)).store(gradient + i);
  for (int64_t i = end; i < width; i += V::kLanes) V(0).store(gradient + i);
}

template <class T>
void drop(T* row, int64_t length, WeightDropout dropout, int64_t seed) {
  const auto growth = static_cast<T>(dropout.growth);
#pragma omp simd
  for (int64_t key = 0; key < length; ++key)
    row[key] *= dropout.keeps(seed, static_cast<uint32_t>(key)) ? growth : T{0};
}

template <class T>
constexpr AttentionKernels<T> kAttentionKernels{weigh<T>, unweigh<T>, drop<T>};

}  // namespace
}  // namespace ebb::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ebb::detail::cpu {

template <class T>
const AttentionKernels<T>& attention_kernels() {
  return EBB_FOR_CURRENT_TARGET(kAttentionKernels<T>);
}

template const AttentionKernels<float>& attention_kernels();
template const AttentionKernels<double>& attention_kernels();

}  // namespace ebb::detail::cpu
#endif

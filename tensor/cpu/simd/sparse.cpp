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

/// For each mask, the lanes that it keeps.
template <class Index, size_t kLanes>
constexpr auto kKeptLanes = [] {
  std::array<std::array<Index, kLanes>, size_t{1} << kLanes> table{};
  for (size_t mask = 0; mask < table.size(); ++mask) {
    for (size_t lane = 0, count = 0; lane < kLanes; ++lane) {
      if ((mask >> lane & 1U) != 0) table[mask][count++] = static_cast<Index>(lane);
    }
  }
  return table;
}();

/// Without AVX-512, Highway 1.0.3's own Compress copies its table to the stack on each call.
template <class T>
HWY_INLINE void store_kept(Pack<T> values, typename Pack<T>::Mask is_kept, T* to) {
  const typename Pack<T>::Tag tag;
  if constexpr (HWY_TARGET == HWY_AVX3) {
    hn::StoreU(hn::Compress(values.raw, is_kept), tag, to);
  } else {
    std::array<uint8_t, 8> bits;
    hn::StoreMaskBits(tag, is_kept, bits.data());
    const auto& lanes = kKeptLanes<hwy::MakeSigned<T>, Pack<T>::kLanes>[bits[0]];
    hn::StoreU(hn::TableLookupLanes(values.raw, hn::SetTableIndices(tag, lanes.data())), tag, to);
  }
}

template <class T>
HWY_FLATTEN int64_t compress(const T* values, const Offset<T>* offsets, int64_t length, T* factors,
                             Offset<T>* kept_offsets) {
  using V = Pack<T>;
  using I = Pack<Offset<T>>;
  int64_t count = 0;
  for_each_pack<T>(length, [&](auto io, int64_t i) {
    const V value = io.load(values + i);
    const auto is_kept = hn::Not(value == V(0));  // NaN too
    const I offset = i + V::kLanes <= length ? I::load(offsets + i) : I::load(offsets + i, length - i);
    store_kept(offset, hn::RebindMask(typename I::Tag(), is_kept), kept_offsets + count);
    store_kept(value, is_kept, factors + count);
    count += static_cast<int64_t>(hn::CountTrue(typename V::Tag(), is_kept));
  });
  return count;
}

template <class T>
constexpr SparseKernels<T> kSparseKernels{kMaxVectors * Pack<T>::kLanes, compress<T>, add_rows<T>};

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

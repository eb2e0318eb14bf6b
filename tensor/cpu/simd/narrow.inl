// Packs from and to elements that are narrower than their lanes. A source includes it after pack.inl.

#include <algorithm>
#include <ebb/tensor/core/element.hpp>

HWY_BEFORE_NAMESPACE();
namespace ebb::detail::cpu::HWY_NAMESPACE {

/// Highway's emulation of f16 has no infinities.
inline constexpr bool kConvertsF16 = HWY_NATIVE_FMA != 0;

/// As many elements of `S` as a pack has floats. Halves count as integers.
template <class S>
using Bits = std::conditional_t<std::is_class_v<S>, uint16_t, S>;
template <class S>
using NarrowTag = hn::Rebind<Bits<S>, Pack<float>::Tag>;
template <class S>
using Narrow = hn::Vec<NarrowTag<S>>;

template <class T, class S>
HWY_INLINE Pack<T> widen(Narrow<S> bits) {
  const typename Pack<T>::Tag tag;
  if constexpr (std::integral<S>) {
    return hn::PromoteTo(tag, bits);
  } else if constexpr (std::same_as<S, BFloat16>) {
    return hn::BitCast(tag, hn::ShiftLeft<16>(hn::PromoteTo(Pack<int32_t>::Tag(), bits)));
  } else if constexpr (kConvertsF16) {
    return hn::PromoteTo(tag, hn::BitCast(hn::Rebind<hwy::float16_t, decltype(tag)>(), bits));
  } else {
    std::array<uint16_t, Pack<T>::kLanes> halves;
    hn::StoreU(bits, NarrowTag<S>(), halves.data());
    typename Pack<T>::Lanes values;
    for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(std::bit_cast<Half>(halves[i]));
    return Pack<T>::load(values.data());
  }
}

/// The nearest bf16 values, as floats.
HWY_INLINE Pack<float> round_to_bf16(Pack<float> values) {
  using Words = Pack<uint32_t>;
  const Words words = hn::BitCast(Words::Tag(), values.raw);
  const Words rounded = words + Words(0x7fff) + Words(hn::And(hn::ShiftRight<16>(words.raw), Words(1).raw));
  const auto upper = hn::BitCast(Pack<float>::Tag(), hn::And(rounded.raw, Words(0xffff0000).raw));
  return hn::IfThenElse(hn::IsNaN(values.raw), Pack<float>(std::numeric_limits<float>::quiet_NaN()).raw, upper);
}

/// Rounds as the constructors of the halves do.
template <class S>
HWY_INLINE Narrow<S> narrow(Pack<float> values) {
  if constexpr (std::same_as<S, BFloat16>) {
    const auto upper = hn::ShiftRight<16>(hn::BitCast(Pack<uint32_t>::Tag(), round_to_bf16(values).raw));
    return hn::DemoteTo(NarrowTag<S>(), hn::BitCast(Pack<int32_t>::Tag(), upper));
  } else if constexpr (kConvertsF16) {
    return hn::BitCast(NarrowTag<S>(), hn::DemoteTo(hn::Rebind<hwy::float16_t, NarrowTag<S>>(), values.raw));
  } else {
    const Pack<float>::Lanes lanes = values.lanes();
    std::array<uint16_t, Pack<float>::kLanes> halves;
    for (size_t i = 0; i < lanes.size(); ++i) halves[i] = std::bit_cast<uint16_t>(Half(lanes[i]));
    return hn::LoadU(NarrowTag<S>(), halves.data());
  }
}

template <class S>
HWY_INLINE Narrow<S> load_narrow(const S* from) {
  return hn::LoadU(NarrowTag<S>(), reinterpret_cast<const Bits<S>*>(from));
}

/// Not inlined, since each use would be unrolled.
template <class S>
HWY_NOINLINE void copy_few(const S* from, int64_t count, S* to) {
  std::copy_n(from, count, to);
}

/// The first `count` lanes, and zeros.
template <class S>
HWY_INLINE Narrow<S> load_narrow(const S* from, int64_t count) {
  const NarrowTag<S> tag;
  if constexpr (HWY_TARGET == HWY_AVX3) {
    return hn::MaskedLoad(hn::FirstN(tag, static_cast<size_t>(count)), tag, reinterpret_cast<const Bits<S>*>(from));
  } else {
    std::array<S, Pack<float>::kLanes> values{};
    copy_few(from, count, values.data());
    return load_narrow(values.data());
  }
}

template <class S>
HWY_INLINE void store_narrow(Narrow<S> bits, S* to) {
  hn::StoreU(bits, NarrowTag<S>(), reinterpret_cast<Bits<S>*>(to));
}

template <class S>
HWY_INLINE void store_narrow(Narrow<S> bits, S* to, int64_t count) {
  const NarrowTag<S> tag;
  if constexpr (HWY_TARGET == HWY_AVX3) {
    hn::BlendedStore(bits, hn::FirstN(tag, static_cast<size_t>(count)), tag, reinterpret_cast<Bits<S>*>(to));
  } else {
    std::array<S, Pack<float>::kLanes> values;
    store_narrow(bits, values.data());
    copy_few(values.data(), count, to);
  }
}

/// Pack<T>::load(), from T or from narrower elements.
template <class T, class S, class... Count>
HWY_INLINE Pack<T> load_as(const S* from, Count... count) {
  if constexpr (std::same_as<S, T>) {
    return Pack<T>::load(from, count...);
  } else {
    return widen<T, S>(load_narrow(from, count...));
  }
}

/// The reverse, from floats to halves.
template <class T, class S, class... Count>
HWY_INLINE void store_as(Pack<T> values, S* to, Count... count) {
  if constexpr (std::same_as<S, T>) {
    values.store(to, count...);
  } else {
    store_narrow(narrow<S>(values), to, count...);
  }
}

/// Calls `visit(position)` for each whole pack, and `visit(position, count)` for the rest.
template <class Visit>
HWY_INLINE void for_each_vector(int64_t length, const Visit& visit) {
  int64_t i = 0;
#pragma GCC unroll 2
  for (; i + Pack<float>::kLanes <= length; i += Pack<float>::kLanes) visit(i);
  if (i < length) visit(i, length - i);
}

}  // namespace ebb::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

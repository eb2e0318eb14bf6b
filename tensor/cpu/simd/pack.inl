// Pack<T>: one SIMD register of T, with the operators of a number.
//
// Like all of simd/, this is compiled once for each instruction set. A source includes it once, after
// <hwy/foreach_target.h>, and so it has no include guard.

#include <hwy/cache_control.h>
#include <hwy/highway.h>

#include <array>
#include <cstdint>

// Only fully unrolled loops let the arrays of packs live in registers. With a sanitizer they take minutes to compile.
#ifdef __SANITIZE_ADDRESS__
#define EBB_UNROLLED_FOR for
#else
#define EBB_UNROLLED_FOR _Pragma("GCC unroll 24") for
#endif

HWY_BEFORE_NAMESPACE();
namespace ebb::detail::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// Elsewhere, Highway's masked loads and stores touch the whole vector.
inline constexpr bool kHasMaskedMoves = HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3;

template <class T>
struct Pack {
  using Tag = hn::ScalableTag<T>;
  using Raw = hn::Vec<Tag>;
  using Mask = hn::Mask<Tag>;
  static constexpr int64_t kLanes = hn::MaxLanes(Tag());
  using Lanes = std::array<T, kLanes>;

  Pack() = default;
  HWY_INLINE Pack(Raw vector) : raw(vector) {}
  HWY_INLINE explicit Pack(T value) : raw(hn::Set(Tag(), value)) {}

  static HWY_INLINE Pack load(const T* from) { return hn::LoadU(Tag(), from); }
  HWY_INLINE void store(T* to) const { hn::StoreU(raw, Tag(), to); }

  /// The first `count` lanes, for the end of a run: no other memory is touched.
  static HWY_INLINE Pack load(const T* from, int64_t count, T rest = 0) {
    if constexpr (kHasMaskedMoves) {
      return hn::IfThenElse(first(count), hn::MaskedLoad(first(count), Tag(), from), Pack(rest).raw);
    } else {
      Lanes values;
      for (int64_t i = 0; i < kLanes; ++i) values.data()[i] = i < count ? from[i] : rest;
      return load(values.data());
    }
  }
  HWY_INLINE void store(T* to, int64_t count) const {
    if constexpr (kHasMaskedMoves) {
      hn::BlendedStore(raw, first(count), Tag(), to);
    } else {
      const Lanes values = lanes();
      for (int64_t i = 0; i < kLanes; ++i) {
        if (i < count) to[i] = values.data()[i];
      }
    }
  }

  static HWY_INLINE Mask first(int64_t count) { return hn::FirstN(Tag(), static_cast<size_t>(count)); }

  HWY_INLINE Lanes lanes() const {
    Lanes values;
    store(values.data());
    return values;
  }

  HWY_INLINE Pack operator+(Pack other) const { return hn::Add(raw, other.raw); }
  HWY_INLINE Pack operator-(Pack other) const { return hn::Sub(raw, other.raw); }
  HWY_INLINE Pack operator*(Pack other) const { return hn::Mul(raw, other.raw); }
  HWY_INLINE Pack operator/(Pack other) const { return hn::Div(raw, other.raw); }
  HWY_INLINE Pack operator-() const { return hn::Neg(raw); }
  HWY_INLINE Mask operator==(Pack other) const { return hn::Eq(raw, other.raw); }
  HWY_INLINE Mask operator<(Pack other) const { return hn::Lt(raw, other.raw); }
  HWY_INLINE Mask operator<=(Pack other) const { return hn::Le(raw, other.raw); }

  Raw raw;
};

/// The place may be past the end of an array, so it is found as a number.
template <class T>
HWY_INLINE void prefetch_at(const T* base, int64_t offset) {
  hwy::Prefetch(reinterpret_cast<const char*>(reinterpret_cast<uintptr_t>(base) + offset * sizeof(T)));
}

/// Moves whole packs to and from memory.
template <class Element>
struct WholePacks {
  using T = Element;
  using V = Pack<T>;
  static HWY_INLINE V load(const T* from) { return V::load(from); }
  static HWY_INLINE void store(V value, T* to) { value.store(to); }
  static HWY_INLINE V only(V value) { return value; }
};

/// The same for the lanes that end a run.
template <class Element>
struct LastLanes {
  using T = Element;
  using V = Pack<T>;
  HWY_INLINE V load(const T* from) const { return V::load(from, count); }
  HWY_INLINE void store(V value, T* to) const { value.store(to, count); }
  /// With zeros in the other lanes.
  HWY_INLINE V only(V value) const { return hn::IfThenElseZero(V::first(count), value.raw); }

  int64_t count;
};

/// Calls `visit(one of the two above, position)` along a run.
template <class T, class Visit>
HWY_INLINE void for_each_pack(int64_t length, const Visit& visit) {
  int64_t i = 0;
  for (; i + Pack<T>::kLanes <= length; i += Pack<T>::kLanes) visit(WholePacks<T>(), i);
  if (i < length) visit(LastLanes<T>{length - i}, i);
}

template <class T>
HWY_INLINE Pack<T> select(typename Pack<T>::Mask condition, Pack<T> yes, Pack<T> no) {
  return hn::IfThenElse(condition, yes.raw, no.raw);
}

/// a * b + c, with one rounding where the instruction set can.
template <class T>
HWY_INLINE Pack<T> mul_add(Pack<T> a, Pack<T> b, Pack<T> c) {
  if constexpr (std::floating_point<T>) {
    return hn::MulAdd(a.raw, b.raw, c.raw);
  } else {
    return a * b + c;
  }
}

/// Where `next` is larger than `best`, or NaN.
template <class T>
HWY_INLINE auto exceeds(Pack<T> next, Pack<T> best) {
  return hn::Or(best < next, hn::IsNaN(next.raw));
}

template <class T>
HWY_INLINE T sum_of_lanes(Pack<T> pack) {
  return hn::GetLane(hn::SumOfLanes(typename Pack<T>::Tag(), pack.raw));
}

}  // namespace ebb::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

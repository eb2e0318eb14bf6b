#include <algorithm>
#include <cstring>
#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/cpu/simd/conversions.hpp>
#include <ebb/tensor/cpu/simd/targets.hpp>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ebb/tensor/cpu/simd/conversions.cpp"
#include <hwy/foreach_target.h>

#include <ebb/tensor/cpu/simd/pack.inl>

HWY_BEFORE_NAMESPACE();
namespace ebb::detail::cpu::HWY_NAMESPACE {
namespace {

/// The compiler vectorizes loops over integers, but not over bool or a class.
template <class T>
using Stored = std::conditional_t<std::same_as<T, bool>, uint8_t, std::conditional_t<std::is_class_v<T>, uint16_t, T>>;

/// With the processor's instructions, as far as whole vectors go. Highway's emulation of those has no infinities.
template <class From, class To>
HWY_INLINE int64_t convert_f16_packs([[maybe_unused]] const Stored<From>* from, [[maybe_unused]] Stored<To>* to,
                                     [[maybe_unused]] int64_t count) {
#if HWY_NATIVE_FMA
  int64_t i = 0;
  using V = Pack<float>;
  [[maybe_unused]] const hn::Rebind<hwy::float16_t, V::Tag> halves;
  [[maybe_unused]] const hn::Rebind<uint16_t, V::Tag> bits;
  for (; i + V::kLanes <= count; i += V::kLanes) {
    if constexpr (std::same_as<From, Half>) {
      V(hn::PromoteTo(V::Tag(), hn::BitCast(halves, hn::LoadU(bits, from + i)))).store(to + i);
    } else {
      hn::StoreU(hn::BitCast(bits, hn::DemoteTo(halves, V::load(from + i).raw)), bits, to + i);
    }
  }
  return i;
#else
  return 0;
#endif
}

template <class From, class To>
HWY_INLINE Stored<To> converted(Stored<From> value) {
  if constexpr (std::same_as<From, BFloat16>) {
    return std::bit_cast<float>(uint32_t{value} << 16U);
  } else if constexpr (std::same_as<From, bool>) {
    return value;
  } else if constexpr (std::same_as<To, bool>) {
    return value != 0;
  } else {
    return std::bit_cast<Stored<To>>(convert<To>(std::bit_cast<From>(value)));
  }
}

template <class From, class To>
HWY_NOINLINE void convert_run(const void* source, void* destination, int64_t count) {
  const auto* from = static_cast<const Stored<From>*>(source);
  auto* to = static_cast<Stored<To>*>(destination);
  constexpr bool kHasHalf = std::is_class_v<From> || std::is_class_v<To>;
  if constexpr (std::same_as<From, To>) {
    std::memmove(to, from, static_cast<size_t>(count) * sizeof(To));
  } else if constexpr (kHasHalf && !std::same_as<From, float> && !std::same_as<To, float>) {
    std::array<float, 256> between;
    for (int64_t i = 0; i < count; i += std::ssize(between)) {
      const int64_t length = std::min(std::ssize(between), count - i);
      convert_run<From, float>(from + i, between.data(), length);
      convert_run<float, To>(between.data(), to + i, length);
    }
  } else if constexpr (std::same_as<From, Half> || std::same_as<To, Half>) {
    for (int64_t i = convert_f16_packs<From, To>(from, to, count); i < count; ++i) to[i] = converted<From, To>(from[i]);
  } else {
    const Stored<From>* HWY_RESTRICT values = from;
    Stored<To>* HWY_RESTRICT results = to;
    for (int64_t i = 0; i < count; ++i) results[i] = converted<From, To>(values[i]);
  }
}

constexpr size_t kCount = static_cast<size_t>(DType::f64) + 1;

constexpr auto kConverters = [] {
  std::array<std::array<ConvertRun, kCount>, kCount> table{};
  for (size_t from = 0; from < kCount; ++from) {
    for (size_t to = 0; to < kCount; ++to) {
      table[from][to] = visit_dtype(static_cast<DType>(from), [&]<class From>(From) {
        return visit_dtype(static_cast<DType>(to), []<class To>(To) -> ConvertRun { return convert_run<From, To>; });
      });
    }
  }
  return table;
}();

}  // namespace
}  // namespace ebb::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ebb::detail::cpu {

ConvertRun converter(DType from, DType to) {
  return EBB_FOR_CURRENT_TARGET(kConverters)[static_cast<size_t>(from)][static_cast<size_t>(to)];
}

}  // namespace ebb::detail::cpu
#endif

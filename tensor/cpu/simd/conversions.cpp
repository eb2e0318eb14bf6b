#include <algorithm>
#include <cstring>
#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/cpu/simd/conversions.hpp>
#include <ebb/tensor/cpu/simd/halves.hpp>
#include <ebb/tensor/cpu/simd/targets.hpp>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ebb/tensor/cpu/simd/conversions.cpp"
#include <hwy/foreach_target.h>

#include <ebb/tensor/cpu/simd/pack.inl>

HWY_BEFORE_NAMESPACE();
namespace ebb::detail::cpu::HWY_NAMESPACE {
namespace {

/// The compiler vectorizes loops over integers, but not over bool.
template <class T>
using Stored = std::conditional_t<std::same_as<T, bool>, uint8_t, T>;

template <class From, class To>
HWY_INLINE Stored<To> converted(Stored<From> value) {
  if constexpr (std::same_as<From, bool>) {
    return value;
  } else if constexpr (std::same_as<To, bool>) {
    return value != 0;
  } else {
    return convert<To>(value);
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
  } else if constexpr (std::is_class_v<From>) {
    half_kernels(dtype_of<From>()).widen(from, 0, to, 0, 1, count);
  } else if constexpr (std::is_class_v<To>) {
    half_kernels(dtype_of<To>()).narrow(from, 0, to, 0, 1, count);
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

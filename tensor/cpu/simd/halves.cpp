#include <ebb/tensor/cpu/simd/halves.hpp>
#include <ebb/tensor/cpu/simd/targets.hpp>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ebb/tensor/cpu/simd/halves.cpp"
#include <hwy/foreach_target.h>

#include <ebb/tensor/cpu/simd/pack.inl>

#include <ebb/tensor/cpu/simd/narrow.inl>

HWY_BEFORE_NAMESPACE();
namespace ebb::detail::cpu::HWY_NAMESPACE {
namespace {

using V = Pack<float>;

/// A caller computes between one short run and the next, which gives the memory time to deliver that.
constexpr int64_t kAhead = 1024;

template <class S>
HWY_FLATTEN void widen_rows(const void* source, int64_t from_stride, void* destination, int64_t to_stride, int64_t rows,
                            int64_t columns) {
  const auto* from = static_cast<const S*>(source);
  auto* to = static_cast<float*>(destination);
  const int64_t ahead = rows > 1 ? 8 * from_stride : kAhead;
  for (; rows > 0; --rows, from += from_stride, to += to_stride) {
    for_each_vector(columns, [&](int64_t i, auto... count) {
      prefetch_at(from, i + ahead);
      load_as<float>(from + i, count...).store(to + i, count...);
    });
  }
}

/// With AVX512-BF16, as far as it goes and rounds alike: it takes subnormals for zeros, and keeps the bits of a NaN.
HWY_INLINE int64_t narrow_natively([[maybe_unused]] const float* from, [[maybe_unused]] void* to,
                                   [[maybe_unused]] int64_t count, [[maybe_unused]] int64_t ahead) {
#if HWY_TARGET == HWY_AVX3
  constexpr int kNanOrSubnormal = 0xa1;
  int64_t i = 0;
  for (; i + 2 * V::kLanes <= count; i += 2 * V::kLanes) {
    const __m512 low = _mm512_loadu_ps(from + i);
    const __m512 high = _mm512_loadu_ps(from + i + V::kLanes);
    if (_kortestz_mask16_u8(_mm512_fpclass_ps_mask(low, kNanOrSubnormal),
                            _mm512_fpclass_ps_mask(high, kNanOrSubnormal)) == 0) {
      break;
    }
    prefetch_at(static_cast<uint16_t*>(to), i + ahead);
    __m512i halves;
    asm("vcvtne2ps2bf16 %1, %2, %0" : "=v"(halves) : "v"(low), "v"(high));
    _mm512_storeu_si512(static_cast<uint16_t*>(to) + i, halves);
  }
  return i;
#else
  return 0;
#endif
}

template <class S, bool kIsNative>
HWY_FLATTEN void narrow_rows(const void* source, int64_t from_stride, void* destination, int64_t to_stride,
                             int64_t rows, int64_t columns) {
  const auto* from = static_cast<const float*>(source);
  auto* to = static_cast<S*>(destination);
  const int64_t ahead = rows > 1 ? 8 * to_stride : kAhead;
  for (; rows > 0; --rows, from += from_stride, to += to_stride) {
    const int64_t done = kIsNative ? narrow_natively(from, to, columns, ahead) : 0;
    for_each_vector(columns - done, [&](int64_t i, auto... count) {
      prefetch_at(to, done + i + ahead);
      store_narrow(narrow<S>(V::load(from + done + i, count...)), to + done + i, count...);
    });
  }
}

template <class S>
HWY_FLATTEN void round_run(const float* values, float* rounded, int64_t length) {
  for_each_vector(length, [&](int64_t i, auto... count) {
    const V given = V::load(values + i, count...);
    (std::same_as<S, BFloat16> ? round_to_bf16(given) : widen<float, S>(narrow<S>(given))).store(rounded + i, count...);
  });
}

HWY_FLATTEN void interleave(const BFloat16* from, const int64_t* offsets, int64_t rows, int64_t columns, int32_t* to,
                            int64_t stride) {
  const auto bits_at = [&](int64_t offset, auto... count) {
    return Pack<int32_t>(hn::PromoteTo(Pack<int32_t>::Tag(), load_narrow(from + offset, count...)));
  };
  for (int64_t row = 0; row + 1 < rows; row += 2, to += stride) {
    const int64_t even = offsets[row];
    const int64_t odd = offsets[row + 1];
    for_each_vector(columns, [&](int64_t i, auto... count) {
      const Pack<int32_t> upper = hn::ShiftLeft<16>(bits_at(odd + i, count...).raw);
      (bits_at(even + i, count...) + upper).store(to + i, count...);
    });
  }
  if (rows % 2 == 0) return;
  for_each_vector(columns,
                  [&](int64_t i, auto... count) { bits_at(offsets[rows - 1] + i, count...).store(to + i, count...); });
}

constexpr auto* kInterleave = interleave;

template <class S, bool kIsNative = false>
constexpr HalfKernels kKernelsOf{widen_rows<S>, narrow_rows<S, kIsNative>, round_run<S>};
constexpr std::array kHalfKernels{kKernelsOf<Half>, kKernelsOf<BFloat16>, kKernelsOf<BFloat16, HWY_TARGET == HWY_AVX3>};

}  // namespace
}  // namespace ebb::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ebb::detail::cpu {

const HalfKernels& half_kernels(DType dtype) {
  const auto& [f16, bf16, native_bf16] = EBB_FOR_CURRENT_TARGET(kHalfKernels);
  if (dtype == DType::f16) return f16;
  return current_extensions().bf16_dots ? native_bf16 : bf16;
}

void interleave_rows(const BFloat16* from, const int64_t* offsets, int64_t rows, int64_t columns, void* pairs,
                     int64_t stride) {
  EBB_FOR_CURRENT_TARGET(kInterleave)(from, offsets, rows, columns, static_cast<int32_t*>(pairs), stride);
}

}  // namespace ebb::detail::cpu
#endif

#pragma once

#include <cuda_runtime.h>
#ifdef __CUDACC__
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#endif

#include <ebb/tensor/core/array.hpp>
#include <ebb/tensor/core/element.hpp>

namespace ebb::detail::cuda {

/// The type that elements of T are computed in, as on the CPU. It holds each of them exactly.
template <class T>
using Compute =
    std::conditional_t<std::integral<T>, int64_t, std::conditional_t<std::same_as<T, double>, double, float>>;

/// Hides detail::convert from the kernels. It gives the same, with the GPU's own instructions for halves.
template <class To, class From>
__device__ To convert(From value) {
#ifdef __CUDA_ARCH__
  if constexpr (std::same_as<From, Half> && !std::same_as<To, Half>) {
    return convert<To>(__half2float(__ushort_as_half(std::bit_cast<uint16_t>(value))));
  } else if constexpr (std::same_as<From, float> && std::same_as<To, Half>) {
    return std::bit_cast<Half>(__half_as_ushort(__float2half_rn(value)));
  } else if constexpr (std::same_as<From, float> && std::same_as<To, BFloat16>) {
    return std::bit_cast<BFloat16>(__bfloat16_as_ushort(__float2bfloat16_rn(value)));
  } else {
    return detail::convert<To>(value);
  }
#else
  return detail::convert<To>(value);
#endif
}

/// An array whose dtype a kernel looks at as it runs. All threads take one branch, and one kernel serves every dtype.
struct Elements {
  static Elements of(const Array* array) {
    return array != nullptr ? Elements{array->data(), array->dtype} : Elements{};
  }

  template <class V>
  __device__ V load(int64_t offset) const {
    return visit_dtype(dtype, [&]<class T>(T) { return convert<V>(reinterpret_cast<const T*>(data)[offset]); });
  }

  template <class V>
  __device__ void store(int64_t offset, V value) const {
    visit_dtype(dtype, [&]<class T>(T) { reinterpret_cast<T*>(data)[offset] = convert<T>(value); });
  }

  std::byte* data = nullptr;
  DType dtype = DType::f32;
};

}  // namespace ebb::detail::cuda

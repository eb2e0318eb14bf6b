#pragma once

// The CPU's formulas, on one thread's plain numbers.

#include <cuda_runtime.h>

#include <cmath>
#include <ebb/tensor/detail/primitives.hpp>

namespace ebb::detail::cuda::math {

using std::abs;
using std::exp;
using std::log;
using std::sqrt;
using std::tanh;

template <class V>
__device__ V select(bool condition, V yes, V no) {
  return condition ? yes : no;
}

template <class V>
__device__ V pow(V base, V exponent) {
  if constexpr (std::integral<V>) {
    return integer_power(base, exponent);
  } else {
    return std::pow(base, exponent);
  }
}

#define EBB_FORMULA __device__ inline
#include <ebb/tensor/detail/formulas.inl>

}  // namespace ebb::detail::cuda::math

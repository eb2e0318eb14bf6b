#pragma once

// The CPU's formulas, on one thread's plain numbers.

#include <cuda_runtime.h>

#include <cmath>
#include <ebb/tensor/primitives/primitives.hpp>
#include <ebb/tensor/primitives/special.hpp>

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
__device__ V one_plus_exp(V x) {
  return V(1) + exp(x);
}

template <class V>
using LaneOf = V;

template <class V, class F>
__device__ V each_lane(const F& f, V a, V b) {
  return f(a, b);
}

#define EBB_FORMULA __device__ inline
#include <ebb/tensor/primitives/cells.inl>
#include <ebb/tensor/primitives/formulas.inl>
#include <ebb/tensor/primitives/updates.inl>

}  // namespace ebb::detail::cuda::math

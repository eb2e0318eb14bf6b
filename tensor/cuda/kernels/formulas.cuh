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

using special::function;

#define EBB_FORMULA __device__ inline
#include <ebb/tensor/primitives/cells.inl>
#include <ebb/tensor/primitives/formulas.inl>
#include <ebb/tensor/primitives/updates.inl>

template <class Element>
struct OneUnit {
  using T = Element;
  using V = Element;
  static __device__ V load(const T* from) { return *from; }
  static __device__ void store(V value, T* to) { *to = value; }
};

/// A time step of one hidden unit of one sequence.
template <class T>
__device__ void step_unit(const CellStep& step, int64_t row, int64_t unit) {
  cell_step(step, Units<OneUnit<T>>{{}, step.hidden, row, unit});
}

}  // namespace ebb::detail::cuda::math

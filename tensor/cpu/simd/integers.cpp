// The formulas on integers, as plain loops that the compiler vectorizes for each instruction set.

#include <ebb/tensor/cpu/simd/elementwise.hpp>
#include <ebb/tensor/cpu/simd/targets.hpp>
#include <ebb/tensor/primitives/special.hpp>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ebb/tensor/cpu/simd/integers.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace ebb::detail::cpu::HWY_NAMESPACE {
namespace {

using special::function;

template <class V>
using LaneOf = V;

template <class Yes, class No>
HWY_INLINE auto select(bool condition, Yes yes, No no) {
  return condition ? yes : no;
}

template <class V>
HWY_INLINE V abs(V x) {
  return x < V(0) ? -x : x;
}

#define EBB_FORMULA HWY_INLINE
#include <ebb/tensor/primitives/formulas.inl>

template <class T, class F>
HWY_INLINE void each_element(T* result, int64_t count, const F& value_at) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) result[i] = value_at(i);
}

template <MapOp op, class T>
HWY_FLATTEN void map_run(const MapRuns<T>& operands, T* result, int64_t count) {
  if constexpr (kApplies<op, T>) {
    const T* a = operands.data[0];
    const T* b = info(op).arity > 1 ? operands.data[1] : a;
    const T* c = info(op).arity > 2 ? operands.data[2] : a;
    if constexpr (takes_repeats<T>(op)) {
      if (operands.repeats[0] || operands.repeats[1]) {
        const T value = operands.repeats[1] ? *b : *a;
        if (!operands.repeats[1])
          return each_element(result, count, [=](int64_t i) HWY_ATTR { return formula<op>(value, b[i], value); });
        if (!operands.repeats[0])
          return each_element(result, count, [=](int64_t i) HWY_ATTR { return formula<op>(a[i], value, value); });
        return static_cast<void>(std::fill_n(result, count, formula<op>(*a, value, value)));
      }
    }
    each_element(result, count, [=](int64_t i) HWY_ATTR { return formula<op>(a[i], b[i], c[i]); });
  }
}

template <class T, size_t... ops>
constexpr std::array<MapRun<T>, sizeof...(ops)> map_runs(std::index_sequence<ops...> /*ops*/) {
  return {(kApplies<static_cast<MapOp>(ops), T> ? map_run<static_cast<MapOp>(ops), T> : nullptr)...};
}

template <class T>
constexpr auto kIntegerRuns = map_runs<T>(std::make_index_sequence<kMapOps.size()>());

}  // namespace
}  // namespace ebb::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ebb::detail::cpu {

template <class T>
MapRun<T> integer_map_kernel(MapOp op) {
  return EBB_FOR_CURRENT_TARGET(kIntegerRuns<T>)[static_cast<size_t>(op)];
}

template MapRun<uint8_t> integer_map_kernel(MapOp);
template MapRun<int32_t> integer_map_kernel(MapOp);
template MapRun<int64_t> integer_map_kernel(MapOp);

}  // namespace ebb::detail::cpu
#endif

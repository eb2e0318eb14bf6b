#include <ebb/tensor/cpu/simd/elementwise.hpp>
#include <ebb/tensor/cpu/simd/targets.hpp>
#include <ebb/tensor/primitives/special.hpp>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ebb/tensor/cpu/simd/elementwise.cpp"
#include <hwy/foreach_target.h>

#include <ebb/tensor/cpu/simd/math.inl>

HWY_BEFORE_NAMESPACE();
namespace ebb::detail::cpu::HWY_NAMESPACE {
namespace {

#define EBB_FORMULA HWY_INLINE
#include <ebb/tensor/primitives/formulas.inl>
#include <ebb/tensor/primitives/updates.inl>

/// One register's worth at `i`, or only the `count` lanes that end a run.
template <MapOp op, class T, class... Count>
HWY_INLINE void map_at(int64_t i, const T* a, const T* b, const T* c, T* result, Count... count) {
  using V = Pack<T>;
  const V first = V::load(a + i, count...);
  const V second = info(op).arity > 1 ? V::load(b + i, count...) : first;
  const V third = info(op).arity > 2 ? V::load(c + i, count...) : first;
  formula<op>(first, second, third).store(result + i, count...);
}

template <MapOp op, class T>
void map_run(const std::array<const T*, kMaxArity>& operands, T* result, int64_t count) {
  if constexpr (kApplies<op, T>) {
    const auto [a, b, c] = operands;
    int64_t i = 0;
    for (; i + Pack<T>::kLanes <= count; i += Pack<T>::kLanes) map_at<op>(i, a, b, c, result);
    if (i < count) map_at<op>(i, a, b, c, result, count - i);
  }
}

template <class T, size_t... ops>
constexpr std::array<MapRun<T>, sizeof...(ops)> map_runs(std::index_sequence<ops...> /*ops*/) {
  return {map_run<static_cast<MapOp>(ops), T>...};
}

template <class T>
constexpr auto kMapRuns = map_runs<T>(std::make_index_sequence<kMapOps.size()>());

template <class T, class Factors, class... Count>
HWY_INLINE void update_at(int64_t i, const Factors& factors, const UpdateRuns<T>& runs, Count... count) {
  using V = Pack<T>;
  V parameter = V::load(runs.parameter + i, count...);
  Moments<V> moments;
  for (size_t m = 0; m < kMaxMoments; ++m)
    moments[m] = runs.moments[m] != nullptr ? V::load(runs.moments[m] + i, count...) : V(0);
  update(factors, V::load(runs.gradient + i, count...), parameter, moments);
  parameter.store(runs.parameter + i, count...);
  for (size_t m = 0; m < kMaxMoments; ++m) {
    if (runs.moments[m] != nullptr) moments[m].store(runs.moments[m] + i, count...);
  }
}

template <class T, class Factors>
void update_run(const Factors& shared_factors, const UpdateRuns<T>& shared_runs, int64_t count) {
  // Local copies, which the stores cannot alias, stay in registers.
  const Factors factors = shared_factors;
  const UpdateRuns<T> runs = shared_runs;
  int64_t i = 0;
  for (; i + Pack<T>::kLanes <= count; i += Pack<T>::kLanes) update_at(i, factors, runs);
  if (i < count) update_at(i, factors, runs, count - i);
}

template <class Factors>
constexpr int kUpdateRun = 0;
template <template <class> class Factors, class T>
constexpr UpdateRun<T, Factors<T>> kUpdateRun<Factors<T>> = update_run<T, Factors<T>>;

}  // namespace
}  // namespace ebb::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ebb::detail::cpu {

template <class T>
MapRun<T> map_kernel(MapOp op) {
  return EBB_FOR_CURRENT_TARGET(kMapRuns<T>)[static_cast<size_t>(op)];
}

template MapRun<float> map_kernel(MapOp);
template MapRun<double> map_kernel(MapOp);
template MapRun<int64_t> map_kernel(MapOp);

template <class T, class Factors>
UpdateRun<T, Factors> update_kernel() {
  return EBB_FOR_CURRENT_TARGET(kUpdateRun<Factors>);
}

template UpdateRun<float, SgdFactors<float>> update_kernel<float, SgdFactors<float>>();
template UpdateRun<double, SgdFactors<double>> update_kernel<double, SgdFactors<double>>();
template UpdateRun<float, AdamFactors<float>> update_kernel<float, AdamFactors<float>>();
template UpdateRun<double, AdamFactors<double>> update_kernel<double, AdamFactors<double>>();
template UpdateRun<float, RmspropFactors<float>> update_kernel<float, RmspropFactors<float>>();
template UpdateRun<double, RmspropFactors<double>> update_kernel<double, RmspropFactors<double>>();
template UpdateRun<float, AdagradFactors<float>> update_kernel<float, AdagradFactors<float>>();
template UpdateRun<double, AdagradFactors<double>> update_kernel<double, AdagradFactors<double>>();

}  // namespace ebb::detail::cpu
#endif

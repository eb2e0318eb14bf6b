#include <ebb/tensor/cpu/simd/elementwise.hpp>
#include <ebb/tensor/cpu/simd/targets.hpp>
#include <ebb/tensor/primitives/special.hpp>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ebb/tensor/cpu/simd/elementwise.cpp"
#include <hwy/foreach_target.h>

#include <ebb/tensor/cpu/simd/functions.inl>

HWY_BEFORE_NAMESPACE();
namespace ebb::detail::cpu::HWY_NAMESPACE {
namespace {

#define EBB_FORMULA HWY_INLINE
#include <ebb/tensor/primitives/formulas.inl>
#include <ebb/tensor/primitives/updates.inl>

template <MapOp op, class T>
void map_run(const MapRuns<T>& shared_runs, T* result, int64_t count) {
  using V = Pack<T>;
  if constexpr (kApplies<op, T>) {
    constexpr size_t kLast = info(op).arity - 1;
    const std::array data = shared_runs.data;  // a local copy, which the stores cannot alias
    std::array<int64_t, kMaxArity> moves;
    for (size_t k = 0; k < kMaxArity; ++k) moves[k] = kLast > 0 && shared_runs.repeats[k] ? 0 : -1;
    int64_t i = 0;
    const auto at = [&](size_t k) { return data[std::min(k, kLast)] + (i & moves[std::min(k, kLast)]); };
    // The other formulas are long, and get no second copy of their code for a loop without masks.
    if constexpr (is_common(op)) {
      for (; i + V::kLanes <= count; i += V::kLanes)
        formula<op>(V::load(at(0)), V::load(at(1)), V::load(at(2))).store(result + i);
    }
    for (; i < count; i += V::kLanes) {
      const int64_t left = count - i;
      // Ones in the spare lanes keep every function on its quick path.
      const auto load = [&](size_t k) HWY_ATTR { return left < V::kLanes ? V::load(at(k), left, 1) : V::load(at(k)); };
      const V values = formula<op>(load(0), load(1), load(2));
      left < V::kLanes ? values.store(result + i, left) : values.store(result + i);
    }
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

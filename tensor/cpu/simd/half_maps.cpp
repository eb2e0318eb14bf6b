#include <ebb/tensor/cpu/simd/half_maps.hpp>
#include <ebb/tensor/cpu/simd/targets.hpp>
#include <ebb/tensor/primitives/special.hpp>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ebb/tensor/cpu/simd/half_maps.cpp"
#include <hwy/foreach_target.h>

#include <ebb/tensor/cpu/simd/functions.inl>
#include <ebb/tensor/cpu/simd/narrow.inl>

HWY_BEFORE_NAMESPACE();
namespace ebb::detail::cpu::HWY_NAMESPACE {
namespace {

#define EBB_FORMULA HWY_INLINE
#include <ebb/tensor/primitives/formulas.inl>

template <MapOp op, class S>
HWY_FLATTEN void map_halves(const MapRuns<S>& shared_runs, S* result, int64_t length) {
  constexpr size_t kLast = info(op).arity - 1;
  const MapRuns<S> runs = shared_runs;  // a local copy, which the stores cannot alias
  std::array<int64_t, kMaxArity> moves;
  for (size_t k = 0; k < kMaxArity; ++k) moves[k] = runs.repeats[k] ? 0 : -1;
  for_each_vector(length, [&](int64_t i, auto... count) HWY_ATTR {
    const auto load = [&](size_t k) HWY_ATTR {
      return load_as<float>(runs.data[std::min(k, kLast)] + (i & moves[std::min(k, kLast)]), count...);
    };
    store_as(formula<op>(load(0), load(1), load(2)), result + i, count...);
  });
}

template <class S, MapOp... ops>
constexpr auto table_of() {
  std::array<MapRun<S>, kMapOps.size()> table{};
  if constexpr (kConvertsF16) ((table[static_cast<size_t>(ops)] = map_halves<ops, S>), ...);
  return table;
}

template <class S>
constexpr auto kHalfMaps = table_of<S, MapOp::neg, MapOp::abs, MapOp::add, MapOp::sub, MapOp::mul, MapOp::minimum,
                                    MapOp::maximum, MapOp::addcmul, MapOp::lerp, MapOp::relu, MapOp::relu_grad,
                                    MapOp::relu6, MapOp::relu6_grad, MapOp::tanh_grad, MapOp::sigmoid_grad>();

}  // namespace
}  // namespace ebb::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ebb::detail::cpu {

template <class S>
MapRun<S> half_map_kernel(MapOp op) {
  return EBB_FOR_CURRENT_TARGET(kHalfMaps<S>)[static_cast<size_t>(op)];
}

template MapRun<Half> half_map_kernel(MapOp);
template MapRun<BFloat16> half_map_kernel(MapOp);

}  // namespace ebb::detail::cpu
#endif

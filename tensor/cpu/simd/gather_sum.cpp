#include <ebb/tensor/cpu/simd/gather_sum.hpp>
#include <ebb/tensor/cpu/simd/targets.hpp>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ebb/tensor/cpu/simd/gather_sum.cpp"
#include <hwy/foreach_target.h>

#include <ebb/tensor/cpu/simd/pack.inl>

HWY_BEFORE_NAMESPACE();
namespace ebb::detail::cpu::HWY_NAMESPACE {
namespace {

/// Moves single numbers, where a plane has one column.
template <class Element>
struct OneLane {
  using V = Element;
  static HWY_INLINE V load(const Element* from) { return *from; }
  static HWY_INLINE void store(V value, Element* to) { *to = value; }
};

/// Sums kCount places at once, which share the work of reading an entry. They are `apart` in the source.
template <int kCount, class Io, class T>
HWY_INLINE void sum_places(Io io, const GatherSumPlanes<T>& p, int64_t output, const T* from, int64_t apart, T* to,
                           int64_t to_apart) {
  using V = typename Io::V;
  std::array<V, kCount> totals;
  for (V& total : totals) total = V(0);
  const Range entries = p.entries_of(output);
  for (int64_t entry = entries.begin; entry < entries.end; ++entry) {
    if (!p.is_inside(p.positions[entry])) continue;
    const T* row = from + p.positions[entry] * p.inner;
    const V weight(p.weight(entry));
    for (int i = 0; i < kCount; ++i) totals[i] = totals[i] + weight * io.load(row + i * apart);
  }
  for (int i = 0; i < kCount; ++i) io.store(totals[i], to + output * p.inner + i * to_apart);
}

template <class T>
HWY_FLATTEN void sum_forward(GatherSumPlanes<T> p, Range outputs) {
  constexpr int64_t kLanes = Pack<T>::kLanes;
  constexpr int kPlanes = 8;
  constexpr int kPacks = 4;
  const int64_t from_plane = p.inputs * p.inner;
  const int64_t to_plane = p.outputs * p.inner;
  int64_t plane = 0;
  for (; p.inner == 1 && plane + kPlanes <= p.planes; plane += kPlanes) {
    for (int64_t i = outputs.begin; i < outputs.end; ++i)
      sum_places<kPlanes>(OneLane<T>(), p, i, p.source + plane * from_plane, from_plane, p.sums + plane * to_plane,
                          to_plane);
  }
  for (; plane < p.planes; ++plane) {
    const T* from = p.source + plane * from_plane;
    T* to = p.sums + plane * to_plane;
    for (int64_t i = outputs.begin; i < outputs.end; ++i) {
      int64_t column = 0;
      for (; column + kPacks * kLanes <= p.inner; column += kPacks * kLanes)
        sum_places<kPacks>(WholePacks<T>(), p, i, from + column, kLanes, to + column, kLanes);
      if (p.inner == 1) {
        sum_places<1>(OneLane<T>(), p, i, from, 0, to, 0);
      } else {
        for_each_pack<T>(p.inner - column, [&](auto io, int64_t at) HWY_ATTR {
          sum_places<1>(io, p, i, from + column + at, 0, to + column + at, 0);
        });
      }
    }
  }
}

/// Calls `visit(entry, the source's row, the sums' row)` in the first plane.
template <class T, class Visit>
HWY_INLINE void for_each_entry(const GatherSumPlanes<T>& p, Range outputs, const Visit& visit) {
  for (int64_t i = outputs.begin; i < outputs.end; ++i) {
    const Range entries = p.entries_of(i);
    for (int64_t entry = entries.begin; entry < entries.end; ++entry) {
      if (p.is_inside(p.positions[entry])) visit(entry, p.source + p.positions[entry] * p.inner, p.sums + i * p.inner);
    }
  }
}

template <class T>
HWY_FLATTEN void add_to_source(GatherSumPlanes<T> p, Range columns) {
  for_each_entry(p, {0, p.outputs}, [&](int64_t entry, T* row, const T* sums) HWY_ATTR {
    const T weight = p.weight(entry);
    if (p.inner == 1) {
      for (int64_t plane = 0; plane < p.planes; ++plane) row[plane * p.inputs] += weight * sums[plane * p.outputs];
      return;
    }
    for (int64_t plane = 0; plane < p.planes; ++plane) {
      T* to = row + plane * p.inputs * p.inner + columns.begin;
      const T* from = sums + plane * p.outputs * p.inner + columns.begin;
      for_each_pack<T>(columns.size(), [&](auto io, int64_t at) HWY_ATTR {
        io.store(io.load(to + at) + Pack<T>(weight) * io.load(from + at), to + at);
      });
    }
  });
}

template <class T>
HWY_FLATTEN void find_weights(GatherSumPlanes<T> p, Range outputs) {
  for_each_entry(p, outputs, [&](int64_t entry, const T* row, const T* sums) HWY_ATTR {
    if (p.inner == 1) {
      T total = 0;
      for (int64_t plane = 0; plane < p.planes; ++plane) total += row[plane * p.inputs] * sums[plane * p.outputs];
      p.weights[entry] = total;
      return;
    }
    Pack<T> totals(0);
    for (int64_t plane = 0; plane < p.planes; ++plane, row += p.inputs * p.inner, sums += p.outputs * p.inner) {
      for_each_pack<T>(p.inner, [&](auto io, int64_t at)
                                    HWY_ATTR { totals = mul_add(io.load(row + at), io.load(sums + at), totals); });
    }
    p.weights[entry] = sum_of_lanes(totals);
  });
}

template <class T>
constexpr GatherSumKernels<T> kGatherSumKernels{sum_forward<T>, add_to_source<T>, find_weights<T>};

}  // namespace
}  // namespace ebb::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ebb::detail::cpu {

template <class T>
const GatherSumKernels<T>& gather_sum_kernels() {
  return EBB_FOR_CURRENT_TARGET(kGatherSumKernels<T>);
}

template const GatherSumKernels<float>& gather_sum_kernels();
template const GatherSumKernels<double>& gather_sum_kernels();

}  // namespace ebb::detail::cpu
#endif

#include <algorithm>
#include <ebb/tensor/cpu/simd/norm.hpp>
#include <ebb/tensor/cpu/simd/targets.hpp>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ebb/tensor/cpu/simd/norm.cpp"
#include <hwy/foreach_target.h>

#include <ebb/tensor/cpu/simd/pack.inl>

#include <ebb/tensor/cpu/simd/narrow.inl>

HWY_BEFORE_NAMESPACE();
namespace ebb::detail::cpu::HWY_NAMESPACE {
namespace {

/// Two sums over a run, of which `terms(io, position)` gives a pack each: short ones in T, and their totals in double.
template <class T, class Terms>
HWY_INLINE std::array<double, 2> sum_along(int64_t length, const Terms& terms) {
  using V = Pack<T>;
  constexpr int64_t kBlock = 64 * V::kLanes;
  std::array<double, 2> totals{};
  for (int64_t start = 0; start < length; start += kBlock) {
    V first(0);
    V second(0);
    for_each_pack<T>(std::min(kBlock, length - start), [&](auto io, int64_t i) {
      const std::array<V, 2> next = terms(io, start + i);
      first = first + io.only(next[0]);
      second = second + io.only(next[1]);
    });
    totals[0] += sum_of_lanes(first);
    totals[1] += sum_of_lanes(second);
  }
  return totals;
}

template <class T>
struct Standardizer {
  using V = Pack<T>;
  HWY_INLINE explicit Standardizer(Standard<T> row) : head(row.head), tail(row.tail), scale(row.scale) {}
  template <class Io>
  HWY_INLINE Standardizer(Standard<const T*> columns, Io io, int64_t c)
      : head(io.load(columns.head + c)), tail(io.load(columns.tail + c)), scale(io.load(columns.scale + c)) {}
  HWY_INLINE V operator()(V x) const { return (x - head - tail) * scale; }

  V head, tail, scale;
};

template <class T>
HWY_FLATTEN Spread measure_row(const T* x, int64_t columns, bool centers) {
  using V = Pack<T>;
  const double share = 1 / static_cast<double>(columns);
  const auto values = [&](auto io, int64_t c) { return std::array{io.load(x + c), V(0)}; };
  const auto head = static_cast<T>(centers ? sum_along<T>(columns, values)[0] * share : 0);
  const auto [sum, squares] = sum_along<T>(columns, [&](auto io, int64_t c) {
    const V deviation = io.load(x + c) - V(head);
    return std::array{deviation, deviation * deviation};
  });
  const double tail = centers ? sum * share : 0;
  return {head + tail, std::max(squares * share - tail * tail, 0.0)};
}

template <class T>
HWY_FLATTEN void apply_to_row(const NormRows<T>& shared_row, Standard<T> standard, const T* bias, T* y) {
  const NormRows<T> row = shared_row;  // a local copy, which the stores cannot alias
  const Standardizer<T> z(standard);
  for_each_pack<T>(row.columns, [&](auto io, int64_t c) {
    io.store(mul_add(z(io.load(row.x + c)), io.load(row.weight + c), io.load(bias + c)), y + c);
  });
}

template <class T>
HWY_FLATTEN void differentiate_row(const NormRows<T>& shared_row, Standard<T> standard, bool centers, const T* g, T* dx,
                                   T* sums) {
  using V = Pack<T>;
  const NormRows<T> row = shared_row;
  const Standardizer<T> z(standard);
  const double share = 1 / static_cast<double>(row.columns);
  const auto [sum, weighted_sum] = sum_along<T>(row.columns, [&](auto io, int64_t c) {
    const V scaled = io.load(g + c) * io.load(row.weight + c);
    return std::array{scaled, scaled * z(io.load(row.x + c))};
  });
  const V shift(static_cast<T>(centers ? sum * share : 0));
  const V slope(static_cast<T>(weighted_sum * share));
  for_each_pack<T>(row.columns, [&](auto io, int64_t c) {
    const V upstream = io.load(g + c);
    const V value = z(io.load(row.x + c));
    io.store((upstream * io.load(row.weight + c) - shift - value * slope) * z.scale, dx + c);
    if (sums == nullptr) return;
    io.store(io.load(sums + c) + upstream, sums + c);
    io.store(mul_add(upstream, value, io.load(sums + row.columns + c)), sums + row.columns + c);
  });
}

template <class T, class S>
HWY_INLINE Pack<T> load(WholePacks<T> /*io*/, const S* from) {
  return load_as<T>(from);
}
template <class T, class S>
HWY_INLINE Pack<T> load(LastLanes<T> io, const S* from) {
  return load_as<T>(from, io.count);
}
template <class T, class S>
HWY_INLINE void store(WholePacks<T> /*io*/, Pack<T> values, S* to) {
  store_as(values, to);
}
template <class T, class S>
HWY_INLINE void store(LastLanes<T> io, Pack<T> values, S* to) {
  store_as(values, to, io.count);
}

template <class T, class S>
HWY_FLATTEN void measure_columns(const NormRows<T>& shared_block, T* results) {
  using V = Pack<T>;
  const NormRows<T> block = shared_block;
  const auto* x = reinterpret_cast<const S*>(block.x);
  const int64_t end = block.rows * block.columns;
  for_each_pack<T>(block.columns, [&](auto io, int64_t c) {
    // The mean of a few values: with one alone, an outlier would cost the variance some digits.
    const int64_t samples = std::min<int64_t>(block.rows, 8);
    V head(0);
    for (int64_t row = 0; row < samples; ++row) head = head + load(io, x + row * block.columns + c);
    head = head * V(1 / static_cast<T>(samples));
    V sum(0);
    V squares(0);
    for (int64_t at = c, next = end + c * block.rows; at < end; at += block.columns, next += V::kLanes) {
      prefetch_at(x, next);  // the processor does not foresee a walk down the columns
      const V deviation = load(io, x + at) - head;
      sum = sum + deviation;
      squares = mul_add(deviation, deviation, squares);
    }
    io.store(head, results + c);
    io.store(sum, results + block.columns + c);
    io.store(squares, results + 2 * block.columns + c);
  });
}

template <class T, class S>
HWY_FLATTEN void apply_to_columns(const NormRows<T>& shared_block, Standard<const T*> standard, const T* bias, T* y) {
  const NormRows<T> block = shared_block;
  const auto* x = reinterpret_cast<const S*>(block.x);
  for (int64_t at = 0; at < block.rows * block.columns; at += block.columns) {
    for_each_pack<T>(block.columns, [&](auto io, int64_t c) {
      const Pack<T> value = Standardizer<T>(standard, io, c)(load(io, x + at + c));
      store(io, mul_add(value, io.load(block.weight + c), io.load(bias + c)), reinterpret_cast<S*>(y) + at + c);
    });
  }
}

template <class T, class S>
HWY_FLATTEN void sum_columns(const NormRows<T>& shared_block, Standard<const T*> standard, const T* g, T* sums) {
  using V = Pack<T>;
  const NormRows<T> block = shared_block;
  const auto* x = reinterpret_cast<const S*>(block.x);
  for_each_pack<T>(block.columns, [&](auto io, int64_t c) {
    const Standardizer<T> z(standard, io, c);
    V sum(0);
    V weighted_sum(0);
    const int64_t end = block.rows * block.columns;
    for (int64_t at = c, next = end + c * block.rows; at < end; at += block.columns, next += V::kLanes) {
      prefetch_at(x, next);
      prefetch_at(reinterpret_cast<const S*>(g), next);
      const V upstream = load(io, reinterpret_cast<const S*>(g) + at);
      sum = sum + upstream;
      weighted_sum = mul_add(upstream, z(load(io, x + at)), weighted_sum);
    }
    io.store(sum, sums + c);
    io.store(weighted_sum, sums + block.columns + c);
  });
}

template <class T, class S>
HWY_FLATTEN void differentiate_columns(const NormRows<T>& shared_block, Standard<const T*> standard, const T* g,
                                       const T* means, T* dx) {
  const NormRows<T> block = shared_block;
  const auto* x = reinterpret_cast<const S*>(block.x);
  for (int64_t at = 0; at < block.rows * block.columns; at += block.columns) {
    for_each_pack<T>(block.columns, [&](auto io, int64_t c) {
      const Standardizer<T> z(standard, io, c);
      const Pack<T> scaled = load(io, reinterpret_cast<const S*>(g) + at + c) * io.load(block.weight + c);
      const Pack<T> value = z(load(io, x + at + c));
      store(io, (scaled - io.load(means + c) - value * io.load(means + block.columns + c)) * z.scale,
            reinterpret_cast<S*>(dx) + at + c);
    });
  }
}

template <class T, class S>
constexpr NormKernels<T> kKernelsOf{
    measure_row<T>,         apply_to_row<T>,   differentiate_row<T>,       measure_columns<T, S>,
    apply_to_columns<T, S>, sum_columns<T, S>, differentiate_columns<T, S>};
template <class T>
constexpr std::array kNormKernels{kKernelsOf<T, T>,
                                  kKernelsOf<T, std::conditional_t<std::same_as<T, float>, BFloat16, T>>};

}  // namespace
}  // namespace ebb::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ebb::detail::cpu {

template <class T>
const NormKernels<T>& norm_kernels(bool columns_in_bf16) {
  return EBB_FOR_CURRENT_TARGET(kNormKernels<T>)[columns_in_bf16 ? 1 : 0];
}

template const NormKernels<float>& norm_kernels(bool);
template const NormKernels<double>& norm_kernels(bool);

}  // namespace ebb::detail::cpu
#endif

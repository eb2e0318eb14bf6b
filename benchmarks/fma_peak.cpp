#include "fma_peak.hpp"

#include <benchmark/benchmark.h>
#include <omp.h>

#include <array>
#include <ebb/tensor/cpu/simd/targets.hpp>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "benchmarks/fma_peak.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

double fma_loop(float factor) {
  constexpr int kChains = 12;  // more than the latency times the units of any core
  constexpr int kRounds = 1'000'000;
  const hn::ScalableTag<float> tag;
  const auto scale = hn::Set(tag, factor);
  std::array<hn::Vec<decltype(tag)>, kChains> chains;
#pragma GCC unroll kChains
  for (int i = 0; i < kChains; ++i) chains[i] = hn::Set(tag, static_cast<float>(i));
  for (int round = 0; round < kRounds; ++round) {
#pragma GCC unroll kChains
    for (int i = 0; i < kChains; ++i) chains[i] = hn::MulAdd(scale, scale, chains[i]);
  }
#pragma GCC unroll kChains
  for (int i = 1; i < kChains; ++i) chains[0] = hn::Add(chains[0], chains[i]);
  benchmark::DoNotOptimize(hn::GetLane(hn::SumOfLanes(tag, chains[0])));
  return 2.0 * kChains * kRounds * static_cast<double>(hn::Lanes(tag));
}

}  // namespace
}  // namespace HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
HWY_EXPORT(fma_loop);

double measure_fma_peak(int threads) {
  double rate = 0;
#pragma omp parallel num_threads(threads) reduction(+ : rate)
  {
#pragma omp barrier
    const double start = omp_get_wtime();
    const double operations = HWY_DYNAMIC_DISPATCH(fma_loop)(1.F / static_cast<float>(threads + 1));
    rate += operations / (omp_get_wtime() - start) / 1e9;
  }
  return rate;
}
#endif

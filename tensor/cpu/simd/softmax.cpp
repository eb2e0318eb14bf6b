#include <algorithm>
#include <ebb/tensor/cpu/simd/blocks.hpp>
#include <ebb/tensor/cpu/simd/softmax.hpp>
#include <ebb/tensor/cpu/simd/targets.hpp>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ebb/tensor/cpu/simd/softmax.cpp"
#include <hwy/foreach_target.h>

#include <ebb/tensor/cpu/simd/math.inl>

HWY_BEFORE_NAMESPACE();
namespace ebb::detail::cpu::HWY_NAMESPACE {
namespace {

/// It may pass over a NaN, which then spreads through the sum.
template <class T>
T largest_of(const T* row, int64_t length) {
  using V = Pack<T>;
  V largest = V::load(row + length - V::kLanes);
  for (int64_t i = 0; i + V::kLanes < length; i += V::kLanes) largest = hn::Max(largest.raw, V::load(row + i).raw);
  return hn::GetLane(hn::MaxOfLanes(typename V::Tag(), largest.raw));
}

/// The sum of exp(row - largest), whose terms go to `terms` unless that is null.
template <class T>
T sum_of_exps(const T* row, T largest, T* terms, int64_t length) {
  using V = Pack<T>;
  V sum(0);
  int64_t i = 0;
  for (; i + V::kLanes <= length; i += V::kLanes) {
    const V term = exp(V::load(row + i) - V(largest));
    if (terms != nullptr) term.store(terms + i);
    sum = sum + term;
  }
  if (i < length) {
    // Exps of 0 fill the spare lanes, and are then left out: underflows would be slow on some processors.
    const V term = exp(V::load(row + i, length - i, largest) - V(largest));
    if (terms != nullptr) term.store(terms + i, length - i);
    sum = sum + select(hn::FirstN(typename V::Tag(), static_cast<size_t>(length - i)), term, V(0));
  }
  return sum_of_lanes(sum);
}

template <class T>
LogSumExp<T> softmax_row(const T* row, T* result, int64_t length, bool log) {
  constexpr int64_t kBlock = 128 * Pack<T>::kLanes;  // short sums in T, and their total in double
  const T largest = largest_of(row, length);
  T* terms = log ? nullptr : result;
  double sum = 0;
  for (int64_t i = 0; i < length; i += kBlock) {
    sum += sum_of_exps(row + i, largest, terms != nullptr ? terms + i : nullptr, std::min(kBlock, length - i));
  }
  const T log_sum = std::log(static_cast<T>(sum));
  if (terms != nullptr) {
    const auto scale = static_cast<T>(1 / sum);
    for (int64_t i = 0; i < length; ++i) terms[i] *= scale;
  } else if (result != nullptr) {
    for (int64_t i = 0; i < length; ++i) result[i] = row[i] - largest - log_sum;
  }
  return {largest, log_sum, static_cast<T>(sum)};
}

constexpr int64_t kShortRow = 32;

/// With a row in each lane, since short rows would spend their time on sums across lanes.
template <class T>
void softmax_short_rows(const T* rows, T* result, int64_t count, int64_t length, bool takes_log, LogSumExp<T>* totals) {
  using V = Pack<T>;
  alignas(64) std::array<T, kShortRow * kMostSoftmaxRows> columns;
  const CopyBlock transpose = block_copier(sizeof(T));
  transpose({rows, 1, length}, length, count, columns.data(), kMostSoftmaxRows);
  for_each_pack<T>(count, [&](auto io, int64_t first) HWY_ATTR {
    const auto at = [&](int64_t column) { return columns.data() + column * kMostSoftmaxRows + first; };
    V largest = io.load(at(0));
    for (int64_t i = 1; i < length; ++i) largest = hn::Max(largest.raw, io.load(at(i)).raw);
    V sum(0);
    for (int64_t i = 0; i < length; ++i) {
      const V shifted = io.load(at(i)) - largest;
      const V term = exp(shifted);
      (takes_log ? shifted : term).store(at(i));
      sum = sum + term;
    }
    const V log_sum = log(sum);
    const V scale = V(1) / sum;
    for (int64_t i = 0; i < length && result != nullptr; ++i)
      (takes_log ? V::load(at(i)) - log_sum : V::load(at(i)) * scale).store(at(i));
    const std::array parts{largest.lanes(), log_sum.lanes(), sum.lanes()};
    for (int64_t i = 0; i < std::min(V::kLanes, count - first); ++i)
      totals[first + i] = {parts[0][i], parts[1][i], parts[2][i]};
  });
  if (result != nullptr) transpose({columns.data(), 1, kMostSoftmaxRows}, count, length, result, length);
}

template <class T>
void softmax_rows(const T* rows, T* result, int64_t count, int64_t length, bool log, LogSumExp<T>* totals) {
  if (length <= kShortRow) return softmax_short_rows(rows, result, count, length, log, totals);
  for (int64_t i = 0; i < count; ++i)
    totals[i] = softmax_row(rows + i * length, result != nullptr ? result + i * length : nullptr, length, log);
}

template <class T>
HWY_FLATTEN void scaled_exps(const T* row, T largest, T factor, T* result, int64_t length) {
  using V = Pack<T>;
  for_each_pack<T>(length, [&](auto io, int64_t i) HWY_ATTR {
    io.store(V(factor) * exp(io.only(io.load(row + i) - V(largest))), result + i);
  });
}

template <class T>
constexpr SoftmaxKernels<T> kSoftmaxKernels{softmax_rows<T>, scaled_exps<T>};

}  // namespace
}  // namespace ebb::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ebb::detail::cpu {

template <class T>
const SoftmaxKernels<T>& softmax_kernels() {
  return EBB_FOR_CURRENT_TARGET(kSoftmaxKernels<T>);
}

template const SoftmaxKernels<float>& softmax_kernels();
template const SoftmaxKernels<double>& softmax_kernels();

}  // namespace ebb::detail::cpu
#endif

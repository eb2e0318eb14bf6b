#include <algorithm>
#include <cmath>
#include <ebb/tensor/cpu/simd/folds.hpp>
#include <ebb/tensor/cpu/simd/targets.hpp>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ebb/tensor/cpu/simd/folds.cpp"
#include <hwy/foreach_target.h>

#include <ebb/tensor/cpu/simd/pack.inl>

HWY_BEFORE_NAMESPACE();
namespace ebb::detail::cpu::HWY_NAMESPACE {
namespace {

template <Fold kFold, class T>
constexpr T kIdentity = kFold == Fold::sum ? 0 : (kFold == Fold::min ? 1 : -1) * std::numeric_limits<T>::infinity();

template <Fold kFold, class T>
HWY_INLINE Pack<T> combine(Pack<T> a, Pack<T> b) {
  if constexpr (kFold == Fold::sum) return a + b;
  if constexpr (kFold == Fold::max) return select(exceeds(b, a), b, a);
  return select(exceeds(-b, -a), b, a);
}

/// Four packs, `stride` apart.
template <Fold kFold, class T, class... Count>
HWY_INLINE Pack<T> fold_four(const T* data, int64_t stride, Count... count) {
  using V = Pack<T>;
  return combine<kFold>(combine<kFold>(V::load(data, count...), V::load(data + stride, count...)),
                        combine<kFold>(V::load(data + 2 * stride, count...), V::load(data + 3 * stride, count...)));
}

template <Fold kFold, class T>
Pack<T> fold_lanes(const T* data, int64_t length) {
  using V = Pack<T>;
  V result(kIdentity<kFold, T>);
  int64_t i = 0;
  for (; i + 4 * V::kLanes <= length; i += 4 * V::kLanes) {
    result = combine<kFold>(result, fold_four<kFold>(data + i, V::kLanes));
  }
  for (; i + V::kLanes <= length; i += V::kLanes) result = combine<kFold>(result, V::load(data + i));
  return i < length ? combine<kFold>(result, V::load(data + i, length - i, kIdentity<kFold, T>)) : result;
}

template <Fold kFold, class T>
double fold_run(const T* data, int64_t length) {
  if constexpr (kFold == Fold::sum) {
    constexpr int64_t kBlock = kMaxFoldRows * Pack<T>::kLanes;
    double sum = 0;
    for (int64_t i = 0; i < length; i += kBlock) {
      sum += sum_of_lanes(fold_lanes<kFold>(data + i, std::min(kBlock, length - i)));
    }
    return sum;
  } else {
    const typename Pack<T>::Tag tag;
    const auto lanes = fold_lanes<kFold>(data, length).raw;
    if (!hn::AllFalse(tag, hn::IsNaN(lanes))) return std::numeric_limits<T>::quiet_NaN();
    // Highway's emulated vectors start their search from the last finite number.
    if (hn::AllTrue(tag, hn::Eq(lanes, hn::Set(tag, kIdentity<kFold, T>)))) return kIdentity<kFold, T>;
    return hn::GetLane(kFold == Fold::max ? hn::MaxOfLanes(tag, lanes) : hn::MinOfLanes(tag, lanes));
  }
}

/// Reads along the rows, four at a time, as the prefetcher likes. `count` is given for rows shorter than a pack.
template <Fold kFold, class T, class... Count>
HWY_INLINE void fold_packs(const T* data, int64_t row_stride, int64_t rows, int64_t columns, T* results,
                           Count... count) {
  using V = Pack<T>;
  const int64_t packs = (columns + V::kLanes - 1) / V::kLanes;
  const int64_t last = std::max<int64_t>(columns - V::kLanes, 0);  // the last pack overlaps the one before
  std::array<V, kMaxFoldColumns / V::kLanes> storage;
  V* folded = storage.data();
  for (int64_t i = 0; i < packs; ++i) folded[i] = V(kIdentity<kFold, T>);
  int64_t row = 0;
  for (; row + 4 <= rows; row += 4, data += 4 * row_stride) {
    for (int64_t i = 0; i < packs; ++i) {
      folded[i] =
          combine<kFold>(folded[i], fold_four<kFold>(data + std::min(i * V::kLanes, last), row_stride, count...));
    }
  }
  for (; row < rows; ++row, data += row_stride) {
    for (int64_t i = 0; i < packs; ++i) {
      folded[i] = combine<kFold>(folded[i], V::load(data + std::min(i * V::kLanes, last), count...));
    }
  }
  for (int64_t i = 0; i < packs; ++i) folded[i].store(results + std::min(i * V::kLanes, last), count...);
}

template <Fold kFold, class T>
void fold_columns(const T* data, int64_t row_stride, int64_t rows, int64_t columns, T* results) {
  if (columns >= Pack<T>::kLanes) {
    fold_packs<kFold>(data, row_stride, rows, columns, results);
  } else {
    fold_packs<kFold>(data, row_stride, rows, columns, results, columns);
  }
}

// Integers and products go through plain loops, which the compiler vectorizes.

template <Fold kFold, class P>
HWY_INLINE P combine_plain(P a, P b) {
  if constexpr (kFold == Fold::sum) return static_cast<P>(a + b);
  if constexpr (kFold == Fold::product) return static_cast<P>(a * b);
  return kFold == Fold::max ? std::max(a, b) : std::min(a, b);
}

template <Fold kFold, class T, class Partial>
void fold_plain_columns(const T* HWY_RESTRICT data, int64_t row_stride, int64_t rows, int64_t columns,
                        Partial* HWY_RESTRICT results) {
  for (int64_t i = 0; i < columns; ++i) results[i] = data[i];
  for (int64_t row = 1; row < rows; ++row) {
    for (int64_t i = 0; i < columns; ++i)
      results[i] = combine_plain<kFold, Partial>(results[i], data[row * row_stride + i]);
  }
}

template <Fold kFold, class T>
Wide<T> fold_plain_run(const T* data, int64_t length) {
  if constexpr (std::floating_point<T>) {
    constexpr int64_t kChains = 32;
    std::array<double, kChains> chains;
    const int64_t rows = length / kChains;
    if (rows > 0) fold_plain_columns<kFold>(data, kChains, rows, kChains, chains.data());
    double total = 1;
    for (int64_t i = 0; i < (rows > 0 ? kChains : 0); ++i) total *= chains.data()[i];
    for (int64_t i = rows * kChains; i < length; ++i) total *= data[i];
    return total;
  } else if constexpr (kFold == Fold::sum && sizeof(T) == 1) {
    constexpr int64_t kBlock = 1 << 20;
    int64_t total = 0;
    for (int64_t first = 0; first < length; first += kBlock) {
      uint32_t sum = 0;
      for (int64_t i = first; i < std::min(first + kBlock, length); ++i) sum += data[i];
      total += sum;
    }
    return total;
  } else {
    using Partial = typename FoldKernels<kFold, T>::Partial;
    Partial total = data[0];
    for (int64_t i = 1; i < length; ++i) total = combine_plain<kFold, Partial>(total, data[i]);
    return total;
  }
}

template <class T>
HWY_INLINE Pack<double> load_as_double(const T* data) {
  if constexpr (std::same_as<T, double>) {
    return Pack<double>::load(data);
  } else {
    const Pack<double>::Tag wide;
    return hn::PromoteTo(wide, hn::LoadU(hn::Rebind<T, Pack<double>::Tag>(), data));
  }
}

template <class T>
double add_squares(const T* data, int64_t length) {
  using V = Pack<double>;
  std::array<V, 4> sums{V(0), V(0), V(0), V(0)};
  int64_t i = 0;
  while (i + 4 * V::kLanes <= length) {
    for (V& sum : sums) {
      const V value = load_as_double(data + i);
      sum = mul_add(value, value, sum);
      i += V::kLanes;
    }
  }
  double total = sum_of_lanes(sums[0] + sums[1] + (sums[2] + sums[3]));
  for (; i < length; ++i) total += static_cast<double>(data[i]) * data[i];
  return total;
}

/// x - x is 0 for a finite x, and otherwise NaN, whose bits survive an `or`.
template <class T>
HWY_FLATTEN bool has_only_finite(const T* data, int64_t length) {
  Pack<T> marks(0);
  for_each_pack<T>(length, [&](auto io, int64_t i) {
    const Pack<T> value = io.load(data + i);
    marks = hn::Or(marks.raw, (value - value).raw);  // NOLINT(misc-redundant-expression)
  });
  return sum_of_lanes(marks) == 0;
}

template <class T>
constexpr double (*kAddSquares)(const T*, int64_t) = add_squares<T>;
template <class T>
constexpr bool (*kHasOnlyFinite)(const T*, int64_t) = has_only_finite<T>;

template <class Kernels>
constexpr int kFoldKernels = 0;
template <Fold kFold, class T>
constexpr auto kFoldKernels<FoldKernels<kFold, T>> = []() -> FoldKernels<kFold, T> {
  if constexpr (std::floating_point<T> && kFold != Fold::product) {
    return {fold_run<kFold, T>, fold_columns<kFold, T>};
  } else {
    return {fold_plain_run<kFold, T>, fold_plain_columns<kFold, T>};
  }
}();

}  // namespace
}  // namespace ebb::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ebb::detail::cpu {

template <Fold kFold, class T>
const FoldKernels<kFold, T>& FoldKernels<kFold, T>::current() {
  return EBB_FOR_CURRENT_TARGET(kFoldKernels<FoldKernels>);
}

#define EBB_FOLDS_OF(T)                          \
  template struct FoldKernels<Fold::sum, T>;     \
  template struct FoldKernels<Fold::product, T>; \
  template struct FoldKernels<Fold::max, T>;     \
  template struct FoldKernels<Fold::min, T>
EBB_FOLDS_OF(float);
EBB_FOLDS_OF(double);
EBB_FOLDS_OF(uint8_t);
EBB_FOLDS_OF(int32_t);
EBB_FOLDS_OF(int64_t);

template <class T>
double sum_of_squares(const T* data, int64_t length) {
  return EBB_FOR_CURRENT_TARGET(kAddSquares<T>)(data, length);
}

template double sum_of_squares(const float*, int64_t);
template double sum_of_squares(const double*, int64_t);

template <class T>
bool are_finite(const T* data, int64_t length) {
  return EBB_FOR_CURRENT_TARGET(kHasOnlyFinite<T>)(data, length);
}

template bool are_finite(const float*, int64_t);
template bool are_finite(const double*, int64_t);

}  // namespace ebb::detail::cpu
#endif

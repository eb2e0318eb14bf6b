#include <ebb/tensor/cpu/simd/matrix_vector.hpp>
#include <ebb/tensor/cpu/simd/targets.hpp>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ebb/tensor/cpu/simd/matrix_vector.cpp"
#include <hwy/foreach_target.h>

#include <ebb/tensor/cpu/simd/pack.inl>

#include <ebb/tensor/cpu/simd/narrow.inl>

HWY_BEFORE_NAMESPACE();
namespace ebb::detail::cpu::HWY_NAMESPACE {
namespace {

/// kRows rows at once, each with kSums independent sums.
template <int kRows, int kSums, class T, class S>
HWY_INLINE void dot_tile(const S* a, int64_t stride, const T* x, int64_t depth, T* y, int64_t y_stride) {
  using V = Pack<T>;
  std::array<std::array<V, kSums>, kRows> sums;
  EBB_UNROLLED_FOR (int i = 0; i < kRows * kSums; ++i) sums[i / kSums][i % kSums] = V(0);
  int64_t k = 0;
  for (; k + kSums * V::kLanes <= depth; k += kSums * V::kLanes) {
    EBB_UNROLLED_FOR (int s = 0; s < kSums; ++s) {
      const int64_t at = k + s * V::kLanes;
      const V factor = V::load(x + at);
      EBB_UNROLLED_FOR (int r = 0; r < kRows; ++r) {
        sums[r][s] = mul_add(load_as<T>(a + r * stride + at), factor, sums[r][s]);
      }
    }
  }
  for (; k + V::kLanes <= depth; k += V::kLanes) {
    const V factor = V::load(x + k);
    EBB_UNROLLED_FOR (int r = 0; r < kRows; ++r)
      sums[r][0] = mul_add(load_as<T>(a + r * stride + k), factor, sums[r][0]);
  }
  if (k < depth) {
    const V factor = load_as<T>(x + k, depth - k);
    EBB_UNROLLED_FOR (int r = 0; r < kRows; ++r) {
      sums[r][0] = mul_add(load_as<T>(a + r * stride + k, depth - k), factor, sums[r][0]);
    }
  }
  EBB_UNROLLED_FOR (int r = 0; r < kRows; ++r) {
    EBB_UNROLLED_FOR (int s = 1; s < kSums; ++s) sums[r][0] = sums[r][0] + sums[r][s];
    y[r * y_stride] += sum_of_lanes(sums[r][0]);
  }
}

template <class T, class S>
void dot_rows(const void* matrix, int64_t stride, int64_t rows, const T* x, int64_t depth, T* y) {
  const auto* a = static_cast<const S*>(matrix);
  // One row from each quarter: four long streams suit the prefetcher better than many that end with their row.
  const int64_t quarter = rows / 4;
  int64_t row = 0;
  for (; row < quarter; ++row) dot_tile<4, 2>(a + row * stride, quarter * stride, x, depth, y + row, quarter);
  for (row *= 4; row < rows; ++row) dot_tile<1, 4>(a + row * stride, 0, x, depth, y + row, 0);
}

template <int kColumns, class T, class S>
HWY_INLINE void add_some_columns(const S* a, int64_t stride, int64_t rows, const T* x, T* y) {
  using V = Pack<T>;
  std::array<V, kColumns> factors;
  EBB_UNROLLED_FOR (int k = 0; k < kColumns; ++k) factors[k] = V(x[k]);
  int64_t row = 0;
  for (; row + V::kLanes <= rows; row += V::kLanes) {
    V sum = V::load(y + row);
    EBB_UNROLLED_FOR (int k = 0; k < kColumns; ++k) sum = mul_add(load_as<T>(a + k * stride + row), factors[k], sum);
    sum.store(y + row);
  }
  if (row == rows) return;
  V sum = V::load(y + row, rows - row);
#pragma GCC unroll 1
  for (int k = 0; k < kColumns; ++k) sum = mul_add(load_as<T>(a + k * stride + row, rows - row), V(x[k]), sum);
  sum.store(y + row, rows - row);
}

template <class T, class S>
void add_columns(const void* matrix, int64_t stride, int64_t rows, const T* x, int64_t depth, T* y) {
  const auto* a = static_cast<const S*>(matrix);
  int64_t k = 0;
  for (; k + 8 <= depth; k += 8) add_some_columns<8>(a + k * stride, stride, rows, x + k, y);
  for (; k < depth; ++k) add_some_columns<1>(a + k * stride, stride, rows, x + k, y);
}

template <class T, class S>
constexpr MatrixVectorKernels<T> kKernelsOf{dot_rows<T, S>, add_columns<T, S>};

template <class T>
MatrixVectorKernels<T> kernels_for(DType matrix) {
  return visit_dtype(matrix, []<class S>(S) {
    constexpr bool kIsNarrow = sizeof(T) == 4 && sizeof(S) == (std::integral<T> ? 1 : 2) && !std::same_as<S, bool>;
    return kKernelsOf<T, std::conditional_t<kIsNarrow, S, T>>;
  });
}

template <class T>
constexpr auto* kKernelsFor = kernels_for<T>;

}  // namespace
}  // namespace ebb::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ebb::detail::cpu {

template <class T>
MatrixVectorKernels<T> matrix_vector_kernels(DType matrix) {
  return EBB_FOR_CURRENT_TARGET(kKernelsFor<T>)(matrix);
}

template MatrixVectorKernels<float> matrix_vector_kernels(DType);
template MatrixVectorKernels<double> matrix_vector_kernels(DType);
template MatrixVectorKernels<int32_t> matrix_vector_kernels(DType);
template MatrixVectorKernels<int64_t> matrix_vector_kernels(DType);

}  // namespace ebb::detail::cpu
#endif

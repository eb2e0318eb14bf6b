#include <ebb/tensor/cpu/simd/depthwise.hpp>
#include <ebb/tensor/cpu/simd/targets.hpp>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ebb/tensor/cpu/simd/depthwise.cpp"
#include <hwy/foreach_target.h>

#include <ebb/tensor/cpu/simd/pack.inl>

HWY_BEFORE_NAMESPACE();
namespace ebb::detail::cpu::HWY_NAMESPACE {
namespace {

/// Calls `visit(a count as a type, first pixel)` along a row. Several pixels keep several sums in flight.
template <class Visit>
HWY_INLINE void for_each_stretch(int64_t width, const Visit& visit) {
  int64_t x = 0;
  for (; x + 6 <= width; x += 6) visit(std::integral_constant<int64_t, 6>(), x);
  for (; x + 2 <= width; x += 2) visit(std::integral_constant<int64_t, 2>(), x);
  for (; x < width; ++x) visit(std::integral_constant<int64_t, 1>(), x);
}

/// Calls `visit(the tap's offset in the input, its offset in the weight)`.
template <class T, class Visit>
HWY_INLINE void for_each_tap(const DepthwiseRow<T>& row, const Visit& visit) {
  // Without dilation, a row's taps are evenly spaced in both.
  const bool is_even = row.column_step == row.group_inputs * row.groups;
  const int64_t runs = is_even ? 1 : row.columns;
  const int64_t length = (is_even ? row.columns : 1) * row.group_inputs * row.groups;
  for (int64_t y = 0; y < row.rows; ++y) {
    for (int64_t run = 0; run < runs; ++run) {
      for (int64_t i = 0; i < length; i += row.groups)
        visit(y * row.row_step + run * row.column_step + i, y * row.weight_row_step + run * length + i);
    }
  }
}

template <class T>
HWY_FLATTEN void forward(const DepthwiseRow<T>& shared_row, const T* bias) {
  const DepthwiseRow<T> row = shared_row;  // a local copy, which the stores cannot alias
  for_each_stretch(row.width, [&](auto pixels, int64_t x) {
    for_each_pack<T>(row.groups, [&](auto io, int64_t c) {
      std::array<Pack<T>, decltype(pixels)::value> sums;
      sums.fill(io.load(bias + c));
      const T* input = row.input + x * row.pixel_step + c;
      for_each_tap(row, [&](int64_t at, int64_t tap) {
        const Pack<T> weight = io.load(row.weight + tap + c);
        for (int64_t i = 0; i < pixels; ++i)
          sums[i] = mul_add(io.load(input + at + i * row.pixel_step), weight, sums[i]);
      });
      for (int64_t i = 0; i < pixels; ++i) io.store(sums[i], row.output + (x + i) * row.output_step + c);
    });
  });
}

template <class T>
HWY_FLATTEN void input_gradient(const DepthwiseRow<T>& shared_row) {
  const DepthwiseRow<T> row = shared_row;
  for_each_stretch(row.width, [&](auto pixels, int64_t x) {
    for_each_pack<T>(row.groups, [&](auto io, int64_t c) {
      std::array<Pack<T>, decltype(pixels)::value> upstream;
      for (int64_t i = 0; i < pixels; ++i) upstream[i] = io.load(row.output + (x + i) * row.output_step + c);
      T* input = row.input + x * row.pixel_step + c;
      for_each_tap(row, [&](int64_t at, int64_t tap) {
        const Pack<T> weight = io.load(row.weight + tap + c);
        for (int64_t i = 0; i < pixels; ++i) {
          T* sum = input + at + i * row.pixel_step;
          io.store(mul_add(upstream[i], weight, io.load(sum)), sum);
        }
      });
    });
  });
}

template <class T>
HWY_FLATTEN void weight_gradient(const DepthwiseRow<T>& shared_row) {
  const DepthwiseRow<T> row = shared_row;
  for_each_stretch(row.width, [&](auto pixels, int64_t x) {
    for_each_pack<T>(row.groups, [&](auto io, int64_t c) {
      std::array<Pack<T>, decltype(pixels)::value> upstream;
      for (int64_t i = 0; i < pixels; ++i) upstream[i] = io.load(row.output + (x + i) * row.output_step + c);
      const T* input = row.input + x * row.pixel_step + c;
      for_each_tap(row, [&](int64_t at, int64_t tap) {
        Pack<T> sum = io.load(row.weight + tap + c);
        for (int64_t i = 0; i < pixels; ++i) sum = mul_add(io.load(input + at + i * row.pixel_step), upstream[i], sum);
        io.store(sum, row.weight + tap + c);
      });
    });
  });
}

template <class T>
constexpr DepthwiseKernels<T> kDepthwiseKernels{forward<T>, input_gradient<T>, weight_gradient<T>};

}  // namespace
}  // namespace ebb::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ebb::detail::cpu {

template <class T>
const DepthwiseKernels<T>& depthwise_kernels() {
  return EBB_FOR_CURRENT_TARGET(kDepthwiseKernels<T>);
}

template const DepthwiseKernels<float>& depthwise_kernels();
template const DepthwiseKernels<double>& depthwise_kernels();

}  // namespace ebb::detail::cpu
#endif

#pragma once

#include <cstdint>

namespace ebb::detail::cpu {

/// A filter along neighbouring output pixels that see the same taps. Each lane has a group, whose channels lie `groups`
/// apart. The pointers start at the first pixel and the first tap.
template <class T>
struct DepthwiseRow {
  T* input;
  T* weight;
  T* output;
  int64_t width, groups;
  int64_t rows, columns, group_inputs;        // of taps
  int64_t pixel_step, row_step, column_step;  // in the input
  int64_t weight_row_step, output_step;
  int64_t input_ahead, output_ahead;  // to what the next row needs and this one does not
  int64_t input_share;                // new elements of the input for each of the output
};

/// A whole row of the output. In the input's rows, the weight and the bias, each run of groups fills whole vectors.
template <class T>
struct WholeDepthwiseRow {
  const T* const* rows;  // those that the window meets
  const T* weight;
  const T* bias;
  T* output;
  int64_t width, groups, run_length;
  int64_t row_count, columns, group_inputs;  // of taps
  int64_t input_width, stride, padding, dilation;
  const T* upcoming;    // the input that the next row needs and this one does not
  int64_t input_share;  // elements of it for each of the output
};

template <class T>
struct DepthwiseKernels {
  int64_t lanes;
  void (*forward)(const WholeDepthwiseRow<T>& row);
  // These two add to their results.
  void (*input_gradient)(const DepthwiseRow<T>& row);
  void (*weight_gradient)(const DepthwiseRow<T>& row);
};

template <class T>
const DepthwiseKernels<T>& depthwise_kernels();

}  // namespace ebb::detail::cpu

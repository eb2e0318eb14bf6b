#pragma once

// Between f32 and the halves.

#include <ebb/tensor/dtype.hpp>

namespace ebb::detail::cpu {

/// The strides are between rows, whose elements are contiguous.
using ConvertRows = void (*)(const void* from, int64_t from_stride, void* to, int64_t to_stride, int64_t rows,
                             int64_t columns);

struct HalfKernels {
  ConvertRows widen, narrow;
  /// To the nearest halves. The two runs may be the same.
  void (*round)(const float* values, float* rounded, int64_t count);
};

const HalfKernels& half_kernels(DType dtype);

/// Joins each two rows of bf16 into one row of pairs. Row k starts at from[offsets[k]], and an odd last one is paired
/// with zeros.
void interleave_rows(const BFloat16* from, const int64_t* offsets, int64_t rows, int64_t columns, void* pairs,
                     int64_t stride);

}  // namespace ebb::detail::cpu

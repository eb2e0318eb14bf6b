#pragma once

// Differentiable operations without a public spelling, for layers and derivative rules. They trust their arguments.

#include <ebb/tensor/detail/primitives.hpp>
#include <ebb/tensor/tensor.hpp>

namespace ebb::detail {

inline Tensor take_slice(const Tensor& source, const Slice& slice) {
  return source.slice(slice.dim, slice.start, slice.end, slice.step);
}

/// Zeros of `shape`, with `source` in the place of `slice`.
Tensor unslice(const Tensor& source, const Slice& slice, const Shape& shape);

/// A Scatter into a result of `shape`, laid out in `order`.
Tensor scatter(const Tensor& source, int64_t dim, const Tensor& index, const Shape& shape, const Dims& order);

enum class MatrixOrder : uint8_t { rows, columns };

/// A Gemm of operands with two or more dimensions each.
Tensor gemm(const Gemm& primitive, const Tensor& a, const Tensor& b, const Tensor& addend = {},
            MatrixOrder order = MatrixOrder::rows);

/// Channels last: [batch, channels, height, width] lies in memory as batch, height, width, channels.
inline Dims image_order() { return {0, 2, 3, 1}; }
/// [out, in, height, width] lies in the CPU's memory as height, width, in, out: the matrix that the kernel multiplies
/// by. cuDNN takes it channels-last.
inline Dims filter_order(Device device) { return device == Device::cpu ? Dims{2, 3, 1, 0} : image_order(); }

/// Any pass of a Conv, with a result of `shape`. It brings the operands into the layouts that Conv asks for.
Tensor convolve(const Conv& primitive, const Tensor& first, const Tensor& second, const Shape& shape,
                const Tensor& bias = {});

}  // namespace ebb::detail

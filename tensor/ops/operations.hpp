#pragma once

// Differentiable operations without a public spelling, for layers and derivative rules. They trust their arguments.

#include <ebb/tensor/elementwise.hpp>
#include <ebb/tensor/graph_trace.hpp>
#include <ebb/tensor/primitives/primitives.hpp>

namespace ebb::detail {

inline Tensor take_slice(const Tensor& source, const Slice& slice) {
  return source.slice(slice.dim, slice.start, slice.end, slice.step);
}

/// Channels-last if `images` lie so, and otherwise row-major.
Dims image_order(const Tensor& images);

/// Zeros of `shape`, laid out in `order`, with `source` in the place of `slice`.
Tensor unslice(const Tensor& source, const Slice& slice, const Shape& shape, const Dims& order);

/// A Scatter into zeros of `shape`, laid out in `order`.
Tensor scatter_into_zeros(const Scatter& primitive, const Tensor& source, const Tensor& index, const Shape& shape,
                          const Dims& order);

/// A checked Scatter onto a copy of `input`, and one onto `target` itself.
Tensor scatter_onto(const Scatter& primitive, const Tensor& input, const Tensor& index, const Operand& source);
void scatter_in_place(const Scatter& primitive, const Tensor& target, const Tensor& index, const Operand& source);

/// A vector of positions along `dim`, repeated over the other dimensions of `shape`.
Tensor spread(std::string_view op, const Tensor& index, int64_t dim, Shape shape);
/// The row-major positions at which a mask holds. It reads their count.
Tensor true_positions(const Tensor& mask);

/// A Gather, whose errors name a public operation.
Tensor gather_as(const Gather& primitive, const Tensor& source, const Tensor& index);
/// index_select, whose errors name `op`.
Tensor select_slices(std::string_view op, const Tensor& input, int64_t dim, const Tensor& index);

/// Those that a pass does not read are undefined, and the weights may be so anyway.
struct GatherSumOperands {
  Tensor bounds, positions;
  Tensor source{}, weights{}, upstream{};
};

/// Any pass of a GatherSum. `inputs` is the source's n.
Tensor gather_sum(const GatherSum& primitive, const GatherSumOperands& operands, int64_t inputs);

/// A Fourier transform of any length, with `count` values in each row of the result.
Tensor transform_rows(const Fourier& primitive, const Tensor& rows, int64_t count, bool gives_complex);

/// Where along `dim` the elements of `count` ranks from `primitive.first` on lie. `op` names the public operation.
Tensor sorted_positions(std::string_view op, const Sort& primitive, const Tensor& input, int64_t dim,
                        std::optional<int64_t> count);

/// The sum of the squares of floating-point elements, in widest_float(). SumOfSquares keeps any in range.
Tensor add_squares(const Tensor& input, const Dims& dims, bool keepdim);
/// The mean of all those squares, rounded to the dtype of `input`.
Tensor average_squares(const Tensor& input);

/// A Scan of operands in any layout.
Tensor scan(const Scan& primitive, const Tensor& factors, const Tensor& terms);

enum class MatrixOrder : uint8_t { rows, columns };

/// A Gemm of operands with two or more dimensions each. Only one in_bf16 may be given the result's dtype.
Tensor gemm(const Gemm& primitive, const Tensor& a, const Tensor& b, const Tensor& addend = {},
            MatrixOrder order = MatrixOrder::rows, std::optional<DType> dtype = {});

/// A QuantizedLinear with so many columns in its result.
Tensor multiply_quantized(const QuantizedLinear& primitive, const Tensor& source, const Tensor& weight,
                          const Tensor& bias, int64_t columns);

/// Those that a pass does not read are undefined.
struct ConvOperands {
  Tensor input{}, weight{}, upstream{}, bias{};
};

/// Any pass of a Conv, with a result of `shape`. It brings the operands into the layouts that Conv asks for.
/// A window that the backend lacks is composed of one with two dimensions, which the weight's gradient never needs.
Tensor convolve(const Conv& primitive, const ConvOperands& operands, const Shape& shape);

/// The same for a MaxPool.
Tensor pool_maxima(const MaxPool& primitive, const Tensor& input, const Shape& shape);
/// For a traced graph.
TracedAttributes attributes_of(const Window& window, const TracedAttributes& others);

}  // namespace ebb::detail

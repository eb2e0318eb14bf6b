#pragma once

// The primitives that have a kernel. The others run in their composed forms. All of these need a context() and a
// result with elements, and only queue work.

#include <ebb/tensor/primitives/operands.hpp>

namespace ebb::detail::opencl {

void run(const Fill& primitive, const Operands& operands, Workspace& workspace);
void run(const Copy& primitive, const Operands& operands, Workspace& workspace);
void run(const Map& map, const Operands& operands, Workspace& workspace);
void run(const Chain& chain, const Operands& operands, Workspace& workspace);
void run(const Random& random, const Operands& operands, Workspace& workspace);
void run(const Reduce& reduce, const Operands& operands, Workspace& workspace);
void run(const Softmax& softmax, const Operands& operands, Workspace& workspace);
void run(const CrossEntropy& loss, const Operands& operands, Workspace& workspace);
void run(const Gather& gather, const Operands& operands, Workspace& workspace);
void run(const Scatter& scatter, const Operands& operands, Workspace& workspace);
void run(const GatherSum& sum, const Operands& operands, Workspace& workspace);
void run(const Scan& scan, const Operands& operands, Workspace& workspace);
void run(const Sort& sort, const Operands& operands, Workspace& workspace);
void run(const Gemm& gemm, const Operands& operands, Workspace& workspace);
void run(const Dequantize& dequantize, const Operands& operands, Workspace& workspace);
void run(const QuantizedLinear& linear, const Operands& operands, Workspace& workspace);
void run(const Conv& conv, const Operands& operands, Workspace& workspace);
void run(const MaxPool& pool, const Operands& operands, Workspace& workspace);
void run(const Norm& norm, const Operands& operands, Workspace& workspace);
void run(const NormGrad& grad, const Operands& operands, Workspace& workspace);
void run(const Linalg& linalg, const Operands& operands, Workspace& workspace);
/// Its parameters may be empty.
void run(const OptimizerStep& step, const Operands& operands, Workspace& workspace);

/// What Fill and Copy do. These also take an empty destination.
void fill(Scalar value, const Array& destination);
void copy(const Array& source, const Array& destination);

/// What Reduce does. If there is a centre for each result, sums are of the deviations from it.
void reduce_to(const Array& result, const Reduce& reduce, const Array& source, Workspace& workspace,
               const Array* centres = nullptr);

/// A dense copy in the workspace, broadcast to `shape`.
inline Array dense_copy(const Array& source, const Shape& shape, Workspace& workspace) {
  const Array result = reserve_array(workspace, source.dtype, shape, row_major_order(shape.size()));
  copy(source, result);
  return result;
}

}  // namespace ebb::detail::opencl

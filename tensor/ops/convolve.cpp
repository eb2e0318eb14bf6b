#include <ebb/tensor/core/autocast.hpp>
#include <ebb/tensor/core/backend.hpp>
#include <ebb/tensor/core/dispatch.hpp>
#include <ebb/tensor/core/lost_writes.hpp>
#include <ebb/tensor/ops/operations.hpp>

namespace ebb::detail {

Tensor convolve(const Conv& primitive, const Tensor& first, const Tensor& second, const Shape& shape,
                const Tensor& bias) {
  const bool gives_weight = primitive.pass == ConvPass::weight_grad;
  const Dims weight_order = backend(first.device()).filter_order();
  const auto prepared = [](const Tensor& operand, const Dims& order) {
    const DType dtype = downcast(operand.dtype());
    return dtype == operand.dtype() ? in_order(operand, order) : copy_as(operand, order, dtype);
  };
  Tensor result = noted_as_reordered(
      allocate(shape, gives_weight ? weight_order : image_order(), downcast(first.dtype()), first.device()));
  dispatch(
      primitive,
      {prepared(first, image_order()), prepared(second, gives_weight ? image_order() : weight_order), downcast(bias)},
      {result});
  return result;
}

}  // namespace ebb::detail

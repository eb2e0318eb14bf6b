#include <ebb/tensor/detail/autocast.hpp>
#include <ebb/tensor/detail/dispatch.hpp>
#include <ebb/tensor/detail/lost_writes.hpp>
#include <ebb/tensor/detail/operations.hpp>

namespace ebb::detail {

Tensor convolve(const Conv& primitive, const Tensor& first, const Tensor& second, const Shape& shape,
                const Tensor& bias) {
  const bool gives_weight = primitive.pass == ConvPass::weight_grad;
  const Dims weight_order = filter_order(first.device());
  const auto prepared = [](const Tensor& operand, const Dims& order) {
    const DType dtype = lowered(operand.dtype());
    return dtype == operand.dtype() ? in_order(operand, order) : copy_as(operand, order, dtype);
  };
  Tensor result = noted_as_reordered(
      allocate(shape, gives_weight ? weight_order : image_order(), lowered(first.dtype()), first.device()));
  dispatch(
      primitive,
      {prepared(first, image_order()), prepared(second, gives_weight ? image_order() : weight_order), lowered(bias)},
      {result});
  return result;
}

}  // namespace ebb::detail

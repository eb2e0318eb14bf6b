#include <ebb/tensor/detail/dispatch.hpp>
#include <ebb/tensor/detail/operations.hpp>

namespace ebb::detail {

Tensor convolve(const Conv& primitive, const Tensor& first, const Tensor& second, const Shape& shape,
                const Tensor& bias) {
  const bool gives_weight = primitive.pass == ConvPass::weight_grad;
  Tensor result = allocate(shape, gives_weight ? filter_order() : image_order(), first.dtype(), first.device());
  dispatch(primitive,
           {in_order(first, image_order()), in_order(second, gives_weight ? image_order() : filter_order()), bias},
           {result});
  return result;
}

}  // namespace ebb::detail

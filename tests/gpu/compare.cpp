#include "gpu/compare.hpp"

#include <ebb/tensor/core/tensor_impl.hpp>

namespace ebb::test {

Tensor twin_on_gpu(const Tensor& tensor) {
  const detail::Array& array = detail::array(tensor);
  if (tensor.numel() == 0) return tensor.detach().to(gpu());
  int64_t last = 0;
  for (int64_t dim = 0; dim < array.rank(); ++dim) last += (array.shape[dim] - 1) * array.strides[dim];
  auto* start = reinterpret_cast<uint8_t*>(detail::impl(tensor).storage->address().pointer());
  const int64_t offset = array.address.offset;
  const Tensor bytes = from_blob(start, {offset + (last + 1) * element_size(array.dtype)}).to(gpu());
  return detail::make_tensor(array, detail::impl(bytes).storage);
}

void expect_as_on_cpu(const std::function<Tensor(const Tensors&)>& f, const Tensors& inputs, double tolerance) {
  Tensors twins;
  for (const Tensor& input : inputs) {
    twins.push_back(input.requires_grad() ? variable(twin_on_gpu(input)) : twin_on_gpu(input));
  }
  const Tensor actual = f(twins);
  const Tensor expected = f(inputs);
  EXPECT_EQ(actual.device(), gpu());
  EXPECT_MATCHES(actual, expected, tolerance);
  if (!expected.requires_grad()) return;

  const Tensor upstream = small_integers(expected.shape(), expected.dtype());
  actual.backward(upstream.to(gpu()));
  expected.backward(upstream);
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].requires_grad()) continue;
    EXPECT_MATCHES(twins[i].grad(), inputs[i].grad(), tolerance) << "the gradient of input " << i;
    inputs[i].set_grad({});
  }
}

double rounding_of(DType dtype) {
  switch (dtype) {
    case DType::f16: return 0x1p-9;
    case DType::bf16: return 0x1p-6;
    case DType::f32: return 2e-6;
    case DType::f64: return 1e-14;
    default: return 0;
  }
}

}  // namespace ebb::test

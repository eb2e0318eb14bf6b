#include <ebb/ebb.hpp>

#include "gpu/compare.hpp"

namespace ebb::test {
namespace {

void expect_gradients_as_on_cpu(const std::function<Tensor(const Tensors&)>& f, const std::vector<Shape>& shapes) {
  Tensors inputs;
  for (const Shape& shape : shapes) inputs.push_back(variable(randn(shape, {DType::f64}) / 4));
  expect_as_on_cpu(f, inputs, 1e-11);
}

TEST(Kernels, ScansOfAnyLength) {
  manual_seed(1);
  for (const Shape& shape : {Shape{1, 5000}, Shape{3, 130}, Shape{700, 5}, Shape{40, 37}}) {
    for (const int64_t dim : {0, 1}) {
      expect_gradients_as_on_cpu([&](const Tensors& x) { return cumsum(x[0], dim) + cumprod(1 + x[0] / 8, dim); },
                                 {shape});
      expect_as_on_cpu([&](const Tensors& x) { return cumsum(x[0], dim) + cumprod(x[0] | 1, dim); },
                       {randint(-9, 9, shape)});
    }
  }
}

TEST(Kernels, SortsOfAnyLengthAreStable) {
  manual_seed(2);
  for (const int64_t length : {1, 2, 7, 64, 1001}) {
    for (const DType dtype : kGpuDtypes) {
      const Tensor drawn = randint(0, 6, {3, length});
      const Tensor values = (is_floating_point(dtype) ? drawn / (drawn > 0) : drawn).to(dtype);  // 0 / 0 is NaN
      expect_as_on_cpu(
          [](const Tensors& x) { return cat({argsort(x[0]), argsort(x[0], 1, {true}), topk(x[0], 1).indices}, 1); },
          {values});
    }
  }
}

TEST(Kernels, NormsOfAnyShape) {
  manual_seed(3);
  for (const Shape& shape : {Shape{9000, 3}, Shape{2, 20'000}, Shape{70, 130}}) {
    const std::vector<Shape> shapes{shape, {shape[1]}, {shape[1]}};
    expect_gradients_as_on_cpu(
        [](const Tensors& x) { return nn::batch_norm(x[0], {}, {}, x[1], x[2], {true, 0, 0.1}); }, shapes);
    expect_gradients_as_on_cpu(
        [](const Tensors& x) {
          return nn::layer_norm(x[0], x[0].size(1), x[1], x[2]) + nn::rms_norm(x[0], x[0].size(1));
        },
        shapes);
  }
}

}  // namespace
}  // namespace ebb::test

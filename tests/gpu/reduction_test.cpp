#include <limits>

#include "gpu/compare.hpp"
#include "support/layouts.hpp"

namespace ebb::test {
namespace {

void expect_reductions_as_on_cpu(const Tensor& values, const Dims& dims) {
  SCOPED_TRACE(testing::Message() << values.dtype() << values.shape() << " over " << dims);
  for (const auto reduce : {sum, amax, amin, argmax, argmin}) {
    expect_as_on_cpu([&](const Tensors& x) { return reduce(x[0], dims, {}); }, {values});
  }
}

TEST(Kernels, ReductionsOverAnyAxesKeepTheFirstOfTies) {
  manual_seed(1);
  Dice dice(1);
  for (int trial = 0; trial < 64; ++trial) {
    Shape shape;
    Dims dims;
    for (int64_t dim = 0; dim < 4; ++dim) {
      shape.push_back(dim == trial / 8 % 4 ? dice.between(20, 300) : dice.between(1, 4));
      if (dice.coin()) dims.push_back(dim);
    }
    expect_reductions_as_on_cpu(dice.any_layout(randint(0, 4, shape).to(kGpuDtypes.at(trial % 8))), dims);
  }
}

TEST(Kernels, ReductionsInSeveralPartsAndOfManyResults) {
  manual_seed(2);
  for (const Shape& shape : {Shape{1, 70'001}, Shape{3, 20'000}, Shape{3000, 37}, Shape{20'000, 2}}) {
    const Tensor values = randint(-1000, 1000, shape).to(DType::f64);
    expect_reductions_as_on_cpu(values, 0);
    expect_reductions_as_on_cpu(values, 1);
  }
  expect_reductions_as_on_cpu(randint(-1000, 1000, {20'000}), 0);
}

TEST(Kernels, NanIsBothExtremesAndInfinityIsOne) {
  const Tensor values = zeros({3, 20'000});
  values[0][777] = kNan;
  values[0][19'000] = kNan;
  values[1] = -kInfinity;
  values[2] = kInfinity;
  expect_reductions_as_on_cpu(values, 1);
}

TEST(Kernels, LongSumsStayAccurate) {
  const Tensor tenths = full({1}, 0.1, {.device = gpu()}).expand({1'000'000});
  EXPECT_MATCHES(sum(tenths), tensor(1e5F), 1e-7);
  EXPECT_MATCHES(mean(tenths.to(DType::f16)), tensor(0.1F).to(DType::f16));
  EXPECT_EQ(sum(full({3}, (int64_t{1} << 60) + 1, {.device = gpu()})).item<int64_t>(), (int64_t{3} << 60) + 3);
}

TEST(Kernels, SoftmaxAndCrossEntropyAtAnyRowLength) {
  manual_seed(3);
  for (const Shape& shape :
       {Shape{700, 3}, Shape{9, 33}, Shape{5, 130}, Shape{3, 500}, Shape{70, 1100}, Shape{1, 9000}}) {
    for (const DType dtype : kFloatingDtypes) {
      SCOPED_TRACE(testing::Message() << dtype << shape);
      const Tensor logits = (3 * randn(shape) + 100).to(dtype);
      expect_as_on_cpu([](const Tensors& x) { return softmax(x[0], 1); }, {logits}, rounding_of(dtype));
      expect_as_on_cpu([](const Tensors& x) { return log_softmax(x[0], 1); }, {logits}, rounding_of(dtype));
      const auto losses = [](const Tensors& x) {
        return nn::cross_entropy(x[0], x[1], {.ignore_index = 1, .reduction = nn::Reduction::none});
      };
      expect_as_on_cpu(losses, {variable(logits), randint(0, shape[1], {shape[0]})}, rounding_of(dtype));
    }
  }
}

TEST(Kernels, SoftmaxOfInfinitiesAndNan) {
  const Tensor rows =
      tensor({{-kInfinity, 0.0, 1.0}, {-kInfinity, -kInfinity, -kInfinity}, {kInfinity, 0.0, 1.0}, {0.0, kNan, 1.0}});
  expect_as_on_cpu([](const Tensors& x) { return cat({softmax(x[0], 1), log_softmax(x[0], 1)}); }, {rows}, 1e-14);
}

}  // namespace
}  // namespace ebb::test

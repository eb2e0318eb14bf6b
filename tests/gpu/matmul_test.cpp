#include <ebb/tensor/ops/operations.hpp>
#include <limits>

#include "gpu/compare.hpp"
#include "support/layouts.hpp"

namespace ebb::test {
namespace {

/// Row-major, transposed, with a longer leading dimension, strided or expanded.
Tensor any_matrices(Dice& dice, const Shape& shape, DType dtype) {
  const Tensor values = small_integers(shape, dtype);
  switch (dice.between(0, 4)) {
    case 0: return values.transpose(-2, -1).contiguous().transpose(-2, -1);
    case 1: return cat({values, values}, -1).slice(-1, 1, 1 + shape[-1]);
    case 2: return values.slice(dice.between(0, shape.size() - 1), 0, 1).expand(shape);
    default: return dice.any_layout(values);
  }
}

/// Sizes of 1 are frequent, and some batch dimensions broadcast.
std::array<Shape, 2> any_factor_shapes(Dice& dice) {
  const auto one_or = [&](int64_t size) { return dice.between(0, 2) == 0 ? 1 : size; };
  Shape a{one_or(dice.between(2, 9)), one_or(dice.between(2, 9))};
  Shape b{a[1], one_or(dice.between(2, 9))};
  for (int64_t dims = dice.between(-2, 3); dims > 0; --dims) {
    const int64_t batch = dice.between(1, 3);
    a.insert(0, one_or(batch));
    b.insert(0, one_or(batch));
  }
  return {a, b};
}

TEST(Products, AnyLayoutBatchAndScalarsAreExact) {
  manual_seed(1);
  Dice dice(1);
  for (int trial = 0; trial < 700; ++trial) {
    const DType dtype = kGpuDtypes.at(1 + trial % 7);
    const auto [a, b] = any_factor_shapes(dice);
    const Shape addend{dice.coin() ? 1 : a[-2], dice.coin() ? 1 : b[-1]};
    const detail::Gemm gemm{dice.coin() ? 1 : dice.between(-1, 2), dice.coin() ? 1 : dice.between(-1, 2)};
    const auto order = dice.coin() ? detail::MatrixOrder::rows : detail::MatrixOrder::columns;
    const bool has_addend = dice.coin();
    SCOPED_TRACE(testing::Message() << "trial " << trial << ": " << dtype << a << b);
    expect_as_on_cpu(
        [&](const Tensors& x) { return detail::gemm(gemm, x[0], x[1], has_addend ? x[2] : Tensor(), order); },
        {any_matrices(dice, a, dtype), any_matrices(dice, b, dtype), any_matrices(dice, addend, dtype)});
  }
}

TEST(Products, BatchesOfAnyLength) {
  manual_seed(2);
  const auto product = [](const Tensors& x) { return matmul(x[0], x[1]); };
  for (const auto& [a, b] : {std::pair<Shape, Shape>{{70'000, 2, 2}, {70'000, 2, 2}},
                             {{70'000, 2, 2}, {70'000, 2, 1}},
                             {{40, 1, 2, 3}, {41, 3, 2}}}) {
    expect_as_on_cpu(product, {small_integers(a, DType::f32), small_integers(b, DType::f32)});
  }
}

TEST(Products, ScalarsOfZeroReadNothing) {
  const Tensor nans = full({3, 3}, std::numeric_limits<float>::quiet_NaN());
  expect_as_on_cpu([](const Tensors& x) { return addmm(x[0], x[1], x[1], {.beta = 0}); }, {nans, ones({3, 3})});
  expect_as_on_cpu([](const Tensors& x) { return addmm(x[1], x[0], x[0], {2, 0}); }, {nans, ones({3, 3})});
}

TEST(Products, AsumTakesAnyStrides) {
  const Tensor values = arange(-500.0, 500.0);
  for (const Tensor& x : {values, values.slice(0, 1, {}, 7), values[0].expand({9}), values[1], values.slice(0, 0, 0)}) {
    expect_as_on_cpu([](const Tensors& twin) { return asum(twin[0]); }, {x});
  }
}

TEST(Products, HalvesAreSummedInFloat) {
  const Tensor row = ones({2, 4096}, {DType::bf16, gpu()});
  EXPECT_MATCHES(matmul(row, row.transpose(0, 1)), full({2, 2}, 4096, {DType::bf16}));
}

/// TF32 would round the factor to 1.
TEST(Products, FloatMeansFloat) {
  const Tensor factor = full({64, 64}, 1 + 0x1p-13, {.device = gpu()});
  const Tensor plain = ones({64, 64}, {.device = gpu()});
  EXPECT_MATCHES(matmul(factor, plain), full({64, 64}, 64 + 0x1p-7));
  EXPECT_MATCHES(nn::conv2d(factor.reshape({1, 64, 8, 8}), plain.reshape({64, 64, 1, 1})),
                 full({1, 64, 8, 8}, 64 + 0x1p-7));
  const Setting<cuda::set_allow_tf32> allowed;
  EXPECT_MATCHES(matmul(factor, plain), full({64, 64}, 64.0), 0x1p-10);
}

}  // namespace
}  // namespace ebb::test

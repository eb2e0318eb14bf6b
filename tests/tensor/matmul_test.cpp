#include <cmath>
#include <ebb/tensor/elementwise.hpp>
#include <ebb/tensor/joining.hpp>
#include <ebb/tensor/matmul.hpp>
#include <ebb/tensor/ops/operations.hpp>
#include <ebb/tensor/random.hpp>

#include "support/expect.hpp"
#include "support/layouts.hpp"

namespace ebb::test {
namespace {

Tensor product_by_definition(const Tensor& a, const Tensor& b) {
  const auto m = static_cast<size_t>(a.size(0));
  const auto k = static_cast<size_t>(a.size(1));
  const auto n = static_cast<size_t>(b.size(1));
  const std::vector<double> left = a.to_vector<double>();
  const std::vector<double> right = b.to_vector<double>();
  std::vector<double> result(m * n);
  for (size_t i = 0; i < m; ++i) {
    for (size_t p = 0; p < k; ++p) {
      for (size_t j = 0; j < n; ++j) result[i * n + j] += left[i * k + p] * right[p * n + j];
    }
  }
  return tensor(result).reshape({a.size(0), b.size(1)});
}

constexpr std::array kProductDtypes{DType::f32, DType::f32, DType::f64,  DType::i32,  DType::i64,
                                    DType::i8,  DType::f16, DType::bf16, DType::bf16, DType::bf16};

/// Small whole numbers add up exactly in any order, so no tolerance hides a wrong element. Halves must be rounded once.
void expect_exact_product(Dice& dice, int64_t m, int64_t n, int64_t k) {
  const DType dtype = kProductDtypes.at(static_cast<size_t>(dice.between(0, std::ssize(kProductDtypes) - 1)));
  const auto matrix = [&](const Shape& shape) {
    const Tensor values = randint(-4, 5, shape, {dtype});
    return dice.between(0, 5) == 0 ? with_layout(values, Layout::gapped)
                                   : with_layout(values, dice.coin() ? Layout::contiguous : Layout::reversed);
  };
  const Tensor a = matrix({m, k});
  const Tensor b = matrix({k, n});
  const Tensor addend = matrix({dice.coin() ? m : 1, dice.coin() ? n : 1});
  SCOPED_TRACE(testing::Message() << dtype << a.shape() << a.strides() << " by " << b.shape() << b.strides() << " plus "
                                  << addend.shape());
  const Tensor expected = product_by_definition(a, b);
  for_each_instruction_set([&] {
    EXPECT_MATCHES(matmul(a, b), expected.to(dtype));
    const auto order = dice.coin() ? detail::MatrixOrder::rows : detail::MatrixOrder::columns;
    const detail::Gemm fused{.alpha = 2, .beta = -3};
    EXPECT_MATCHES(detail::gemm(fused, a, b, addend, order), (2 * expected - 3 * addend).to(dtype));
  });
}

TEST(Matmul, SmallShapesReachEveryTile) {
  manual_seed(1);
  Dice dice(1);
  for (int trial = 0; trial < 600; ++trial) {
    const int64_t m = dice.between(1, 20);
    const int64_t n = dice.between(1, 80);
    expect_exact_product(dice, m, n, dice.between(1, 40));
  }
}

TEST(Matmul, LongShapesCrossEveryBlock) {
  const Threads threads(3);
  manual_seed(2);
  Dice dice(2);
  for (const Shape& size :
       {Shape{1, 1, 70'000}, Shape{5000, 1, 70}, Shape{1, 5000, 70}, Shape{50, 3, 4200}, Shape{2, 300, 300},
        Shape{20, 30, 5000}, Shape{100, 1300, 270}, Shape{300, 110, 290}, Shape{700, 33, 50}, Shape{30, 700, 9}}) {
    for (int trial = 0; trial < 7; ++trial) expect_exact_product(dice, size[0], size[1], size[2]);
  }
}

TEST(Matmul, BatchesAreSeparateProducts) {
  const Threads threads(3);
  manual_seed(3);
  const Tensor a = randint(-4, 5, {2, 1, 50, 60}, {DType::f32});
  const Tensor b = randint(-4, 5, {4, 70, 60}, {DType::f32}).transpose(1, 2);
  const Tensor result = matmul(a, b);
  for (int64_t i = 0; i < 8; ++i)
    EXPECT_MATCHES(result[i / 4][i % 4], product_by_definition(a[i / 4][0], b[i % 4]).to(DType::f32));
}

TEST(Matmul, TheThreadCountChangesNoBit) {
  manual_seed(4);
  for (const Shape& size :
       {Shape{130, 70, 300}, Shape{9, 500, 90}, Shape{1001, 1, 300}, Shape{12, 20, 9000}, Shape{1, 1, 200'000}}) {
    for (const Layout layout : {Layout::contiguous, Layout::reversed}) {
      const Tensor a = with_layout(randn({size[0], size[2]}), layout);
      const Tensor b = randn({size[2], size[1]});
      const auto product = [&](int count) {
        const Threads threads(count);
        return stack({matmul(a, b), matmul(a.to(DType::bf16), b.to(DType::bf16))});
      };
      for (const int count : {2, 3, 7}) EXPECT_MATCHES(product(count), product(1)) << size;
    }
  }
}

TEST(Matmul, AFactorOfZeroIgnoresNaN) {
  EXPECT_MATCHES(addmm(ones({9}), full({2, 3}, NAN), ones({3, 9}), {.alpha = 0}), ones({2, 9}));
  EXPECT_MATCHES(addmm(full({2, 9}, NAN), ones({2, 3}), ones({3, 9}), {.beta = 0}), full({2, 9}, 3.0));
}

TEST(Matmul, ALongDotProductKeepsItsDigits) {
  const Tensor tenths = full({4'000'000}, 0.1);
  for_each_instruction_set([&] { EXPECT_MATCHES(dot(tenths, ones_like(tenths)), tensor(4e5F), 2e-5); });
}

}  // namespace
}  // namespace ebb::test

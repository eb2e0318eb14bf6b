#include <ebb/tensor/cuda/kernels/walk.hpp>
#include <ebb/tensor/primitives/gemm_plan.hpp>

#include "support/expect.hpp"
#include "support/layouts.hpp"

namespace ebb::detail::cuda {
namespace {

TEST(Planning, AWalkAgreesWithItsLoopOnBothSidesOfTwoBillionPositions) {
  test::Dice dice(1);
  for (int trial = 0; trial < 2000; ++trial) {
    const int64_t target = (int64_t{1} << dice.between(29, 34)) + dice.between(-1, 1);
    const int64_t inner = std::max<int64_t>((int64_t{1} << dice.between(0, 28)) + dice.between(-2, 2), 1);
    const int64_t middle = dice.between(1, 2);
    Loop loop;
    loop.nest(inner, {1, 7}).nest(middle, {inner + 1, 0}).nest(std::max<int64_t>(target / inner / middle, 1), {3, 1});
    const Walk<2> walk(loop);
    const int64_t last = loop.count() - 1;
    for (const int64_t position : {int64_t{0}, inner - 1, last / inner * inner, last, last - dice.between(0, last)}) {
      ASSERT_EQ(walk.at(position), (std::array{loop.at(position)[0], loop.at(position)[1]})) << "trial " << trial;
    }
  }
}

Array matrices(const Shape& shape, const Strides& strides) { return {nullptr, DType::f32, shape, strides}; }

TEST(Planning, ARowMajorProductIsItsTransposeByColumns) {
  const GemmPlan plan = plan_gemm(matrices({2, 3}, {10, 1}), matrices({3, 5}, {1, 4}), matrices({2, 5}, {5, 1}), 1, 0);
  EXPECT_EQ(std::tuple(plan.routine, plan.m, plan.n, plan.k), std::tuple(Routine::gemm, 5, 2, 3));
  EXPECT_EQ(std::tuple(plan.a.is_transposed, plan.a.leading), std::tuple(true, 4));
  EXPECT_EQ(std::tuple(plan.b.is_transposed, plan.b.leading), std::tuple(false, 10));
  EXPECT_EQ(std::tuple(plan.c.is_transposed, plan.c.leading), std::tuple(false, 5));
}

TEST(Planning, TheStridesOfSizeOneDimensionsAreRepaired) {
  const GemmPlan plan =
      plan_gemm(matrices({1, 4, 1}, {9, 1, 0}), matrices({1, 1, 6}, {7, 0, 1}), matrices({1, 4, 6}, {24, 6, 1}), 1, 0);
  EXPECT_EQ(std::tuple(plan.a.leading, plan.b.leading, plan.batch, plan.calls.count()), std::tuple(6, 1, 1, 1));
}

TEST(Planning, ExpandedOverlappingAndGappedMatricesDoNotSuitCublas) {
  for (const Strides& strides : {Strides{0, 1}, Strides{1, 0}, Strides{2, 1}, Strides{8, 2}}) {
    EXPECT_FALSE(suits_blas(matrices({3, 4}, strides))) << strides;
  }
}

}  // namespace
}  // namespace ebb::detail::cuda

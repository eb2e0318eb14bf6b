#include <cmath>
#include <ebb/tensor/elementwise.hpp>

#include "support/expect.hpp"

namespace ebb::test {
namespace {

TEST(Print, AlignsColumns) {
  EXPECT_EQ(to_string(tensor({{1.5F, -20.F}, {NAN, 0.F}})),
            "tensor([[  1.5000, -20.0000],\n"
            "        [     nan,   0.0000]], dtype=f32)");
  EXPECT_EQ(to_string(arange(4).reshape({2, 1, 2})),
            "tensor([[[0, 1]],\n\n"
            "        [[2, 3]]], dtype=i64)");
}

TEST(Print, PicksANotation) {
  EXPECT_EQ(to_string(tensor({1.0, 10.0})), "tensor([ 1., 10.], dtype=f64)");
  EXPECT_EQ(to_string(tensor({1e-6, 1.0})), "tensor([1.0000e-06, 1.0000e+00], dtype=f64)");
  EXPECT_EQ(to_string(tensor(true)), "tensor(true, dtype=bool)");
  EXPECT_EQ(to_string(zeros({2, 0})), "tensor([], shape=[2, 0], dtype=f32)");
  EXPECT_EQ(to_string(Tensor()), "tensor(undefined)");
}

TEST(Print, ShortensLargeTensorsAndWrapsLongRows) {
  EXPECT_EQ(to_string(arange(2000)), "tensor([   0,    1,    2, ..., 1997, 1998, 1999], shape=[2000], dtype=i64)");
  EXPECT_EQ(to_string(arange(20)),
            "tensor([ 0,  1,  2,  3,  4,  5,  6,  7,  8,  9, 10, 11, 12, 13, 14, 15, 16, 17,\n"
            "        18, 19], dtype=i64)");
}

}  // namespace
}  // namespace ebb::test

#include <ebb/tensor/elementwise.hpp>
#include <ebb/tensor/random.hpp>

#include "support/expect.hpp"
#include "support/layouts.hpp"

namespace ebb::test {
namespace {

TEST(Views, WritesReachTheBase) {
  const Tensor base = zeros({3, 4}, {DType::i32});
  base[0] = 1;
  base.select(1, -1) = tensor({7, 8, 9});
  base.slice(0, 1).slice(1, 0, 3, 2) = tensor({2.9, 3.9});
  base.transpose(0, 1)[1] += 10;
  base.flatten()[4] *= 3;
  EXPECT_MATCHES(base, tensor({{1, 11, 1, 7}, {6, 10, 3, 8}, {2, 10, 3, 9}}));
}

TEST(Views, CopiesShareAndClonesDoNot) {
  const Tensor original = zeros({2});
  Tensor handle = original;
  const Tensor clone = original.clone();
  handle += 1;
  handle = ones({5});
  EXPECT_MATCHES(original, ones({2}));
  EXPECT_MATCHES(clone, zeros({2}));
}

TEST(Views, OverlappingWritesReadTheOldValues) {
  const Tensor line = arange(40);
  line.slice(0, 1) = line.slice(0, 0, -1);
  EXPECT_MATCHES(line.slice(0, 1), arange(39));
  const Tensor square = tensor({{1, 2}, {3, 4}});
  square += square.transpose(0, 1);
  EXPECT_MATCHES(square, tensor({{2, 5}, {5, 8}}));
  square -= square[0];
  EXPECT_MATCHES(square, tensor({{0, 0}, {3, 3}}));
}

TEST(Views, InPlaceArithmeticKeepsTheDtypeAndShape) {
  const Tensor x = ones({2});
  x /= tensor({2.0, 4.0});
  EXPECT_MATCHES(x, tensor({0.5F, 0.25F}));
  EXPECT_REFUSED(x += ones({3, 2}), "cannot write a result of shape [3, 2] into [2]");
  EXPECT_REFUSED(arange(2) /= 2, "cannot write a result of f32 into i64");
  EXPECT_REFUSED(x.copy_(ones({3})), "cannot write shape [3] into [2]");
  EXPECT_REFUSED(x.expand({2, 2}).fill_(0), "expanded");
}

TEST(Views, ReshapeCopiesOnlyWhenItMust) {
  const Tensor base = zeros({4, 6, 2});
  const auto shares = [&](const Tensor& view) { return view.data_ptr() == base.data_ptr(); };
  EXPECT_TRUE(shares(base.reshape({8, 6})));
  EXPECT_TRUE(shares(base.transpose(0, 1).reshape({2, 3, 1, 2, 2, 2})));
  EXPECT_TRUE(shares(base.slice(0, 0, {}, 2).flatten(1)));
  EXPECT_FALSE(shares(base.transpose(0, 1).flatten(0, 1)));
}

TEST(Views, ReshapeKeepsTheOrderOfAnyLayout) {
  Dice dice(1);
  for (int trial = 0; trial < 300; ++trial) {
    Shape from{1, 1, 1, 1};
    Shape to{1, 1, 1, 1};
    for (const int64_t factor : {2, 2, 3, 2, 3}) {
      from[dice.between(0, 3)] *= factor;
      to[dice.between(0, 3)] *= factor;
    }
    const Tensor view = dice.any_layout(randn(from)).transpose(dice.between(0, 3), dice.between(0, 3));
    ASSERT_EQ(view.reshape(to).to_vector<float>(), view.to_vector<float>());
  }
}

TEST(Views, TransposingCopiesMoveEveryElement) {
  for_each_instruction_set([] {
    Dice dice(2);
    for (int trial = 0; trial < 40; ++trial) {
      const int64_t rows = dice.between(1, 150);
      const int64_t columns = dice.between(1, 150);
      const DType dtype = dice.coin() ? DType::f32 : DType::i64;
      const Tensor expected =
          arange(2).reshape({2, 1, 1}) * rows * columns + arange(rows) * columns + arange(columns).unsqueeze(1);
      const Tensor source = arange(2 * rows * columns, {dtype}).reshape({2, rows, columns});
      EXPECT_MATCHES(source.transpose(1, 2).contiguous(), expected.to(dtype));
    }
  });
}

TEST(Views, ResultsKeepTheirOperandsLayout) {
  const Tensor channels_last = zeros({2, 4, 5, 3}).permute({0, 3, 1, 2});
  EXPECT_EQ(relu(ones({3, 1, 1}) + channels_last).strides(), channels_last.strides());
  EXPECT_EQ(channels_last.to(DType::f64).strides(), channels_last.strides());
}

}  // namespace
}  // namespace ebb::test

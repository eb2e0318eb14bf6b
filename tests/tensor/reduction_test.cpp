#include <cmath>
#include <ebb/tensor/elementwise.hpp>
#include <ebb/tensor/random.hpp>
#include <ebb/tensor/reduction.hpp>
#include <numeric>

#include "support/expect.hpp"
#include "support/layouts.hpp"

namespace ebb::test {
namespace {

TEST(Reduction, AHundredMillionOnesSumExactly) {
  const Tensor x = ones({100'000'000});
  EXPECT_EQ(sum(x).item<float>(), 1e8F);
  EXPECT_MATCHES(sum(x.reshape({-1, 2}), 0), full({2}, 5e7));
  EXPECT_EQ(sum(x.slice(0, 0, {}, 2)).item<float>(), 5e7F);
}

TEST(Reduction, LongSumsKeepTheirDigits) {
  for_each_instruction_set([] {
    const Tensor tenths = full({200'000, 10}, 0.1);
    EXPECT_MATCHES(sum(tenths), tensor(2e5F), 2e-7);
    EXPECT_MATCHES(mean(tenths, 0) * 1000, full({10}, 100.0), 3e-7);
    EXPECT_MATCHES(mean(full({100'000}, 3, {DType::f16})), full({}, 3, {DType::f16}));
  });
}

/// [kept, reduced] by plain loops: the sum, maximum, minimum and the positions of the extremes.
Tensors by_definition(const Tensor& rows) {
  const std::vector<double> values = rows.to_vector<double>();
  std::array<std::vector<double>, 5> results;
  for (auto row = values.begin(); row != values.end(); row += rows.size(1)) {
    const auto largest = std::max_element(row, row + rows.size(1));
    const auto smallest = std::min_element(row, row + rows.size(1));
    results[0].push_back(std::accumulate(row, row + rows.size(1), 0.0));
    results[1].push_back(*largest);
    results[2].push_back(*smallest);
    results[3].push_back(static_cast<double>(largest - row));
    results[4].push_back(static_cast<double>(smallest - row));
  }
  Tensors tensors;
  for (const std::vector<double>& result : results) tensors.push_back(tensor(result));
  return tensors;
}

TEST(Reduction, AnyDimensionsOfAnyLayoutFollowTheDefinition) {
  const Threads threads(3);
  for_each_instruction_set([] {
    manual_seed(1);
    Dice dice(1);
    for (int trial = 0; trial < 60; ++trial) {
      Shape shape{dice.between(1, 12), dice.between(1, 12), dice.between(1, 12)};
      shape[dice.between(0, 2)] = dice.between(1, trial % 3 == 0 ? 1200 : 40);
      const DType dtype = std::array{DType::f32, DType::f64, DType::i32}.at(static_cast<size_t>(dice.between(0, 2)));
      const Tensor x = dice.any_layout(randint(-900, 900, shape, {dtype}));
      const int64_t chosen = dice.between(1, 7);
      Dims dims;
      Dims order;
      int64_t count = 1;
      for (int64_t dim = 0; dim < 3; ++dim) (((chosen >> dim) & 1) != 0 ? dims : order).push_back(dim);
      for (const int64_t dim : dims) {
        order.push_back(dim);
        count *= shape[dim];
      }

      SCOPED_TRACE(testing::Message() << dtype << shape << " with strides " << x.strides() << " over " << dims);
      const Tensors expected = by_definition(x.permute(order).reshape({-1, count}));
      const Tensors actual{sum(x, dims), amax(x, dims), amin(x, dims), argmax(x, dims), argmin(x, dims)};
      for (size_t i = 0; i < actual.size(); ++i) EXPECT_MATCHES(actual[i].flatten().to(DType::f64), expected[i]) << i;
    }
  });
}

TEST(Reduction, ExtremesFindNaNAnywhere) {
  for_each_instruction_set([] {
    for (int64_t position = 0; position < 70; ++position) {
      const Tensor x = arange(70 * 20, {DType::f32}).reshape({70, 20});
      x[position][3] = NAN;
      EXPECT_TRUE(std::isnan(max(x).item<float>()) && std::isnan(min(x).item<float>()));
      EXPECT_TRUE(std::isnan(amax(x, 0)[3].item<float>()) && std::isnan(amin(x, 0)[3].item<float>()));
      EXPECT_EQ(argmin(x).item<int64_t>(), position * 20 + 3);
    }
    EXPECT_EQ(argmax(full({9}, -INFINITY)).item<int>(), 0);
  });
}

TEST(Reduction, TheThreadCountChangesNoBit) {
  manual_seed(2);
  for (const Shape& shape : {Shape{300'000, 1}, Shape{9000, 20}, Shape{70, 2503}}) {
    const Tensor x = randn(shape);
    const auto sums = [&](int count, const Dims& dims) {
      const Threads threads(count);
      return sum(x, dims);
    };
    for (const Dims& dims : {Dims{0}, Dims{1}, Dims{0, 1}}) EXPECT_MATCHES(sums(3, dims), sums(1, dims));
  }
}

}  // namespace
}  // namespace ebb::test

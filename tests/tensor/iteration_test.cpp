#include <algorithm>
#include <ebb/tensor/indexing.hpp>
#include <ebb/tensor/iteration.hpp>
#include <ebb/tensor/random.hpp>
#include <ebb/tensor/reduction.hpp>

#include "support/expect.hpp"
#include "support/layouts.hpp"

namespace ebb::test {
namespace {

static_assert(std::ranges::forward_range<ElementRange<float>>);

TEST(Iteration, GoesInRowMajorOrderOverAnyStrides) {
  for (const Layout layout : kLayouts) {
    const Tensor x = with_layout(tensor({{1, 2, 3}, {4, 5, 6}}), layout);
    EXPECT_EQ(
        fold<int>(x, std::string(), [](const std::string& text, int value) { return text + std::to_string(value); }),
        "123456");
    EXPECT_MATCHES(fold<int>(x, 0, 0.5, [](double total, int value) { return 10 * total + value; }),
                   tensor({64.0, 75.0, 86.0}));
    EXPECT_MATCHES(map<int>(x, [](int value) { return value > 3; }), x > 3);
    EXPECT_MATCHES(
        (map<int, float>(x, tensor({{0.5F}, {2.F}}), [](int a, float b) { return static_cast<float>(a) * b; })),
        x * tensor({{0.5F}, {2.F}}));
    EXPECT_EQ(
        std::ranges::max_element(elements<const int>(x.transpose(0, 1)).begin(), elements<const int>(x).end()).index(),
        (IntList{2, 1}));

    apply<int>(x[1], [](int value) { return -value; });
    for (int& value : elements<int>(x.select(1, 0))) value *= 10;
    EXPECT_MATCHES(x, tensor({{10, 2, 3}, {-40, -5, -6}}));
  }
  EXPECT_MATCHES(fold<float>(empty({2, 0}), 1, 7, std::plus<int>()), tensor({7, 7}));
  EXPECT_REFUSED(elements<double>(ones({2})), "asked for f64 elements of a tensor of f32");
  EXPECT_REFUSED(elements<float>(ones({1}).expand({2})), "expanded");
}

}  // namespace
}  // namespace ebb::test

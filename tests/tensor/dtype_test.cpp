#include <cmath>
#include <ebb/tensor/elementwise.hpp>
#include <ebb/tensor/joining.hpp>

#include "support/expect.hpp"
#include "support/files.hpp"

namespace ebb::test {
namespace {

constexpr std::array kDTypes{DType::boolean, DType::u8,   DType::i8,  DType::i32, DType::i64,
                             DType::f16,     DType::bf16, DType::f32, DType::f64};

TEST(DTypes, ConvertAsInPyTorch) {
  const Tensor values = fixture("dtypes").at("f64");
  for (const DType dtype : kDTypes) EXPECT_MATCHES(values.to(dtype), fixture("dtypes").at(to_string(dtype)));
}

TEST(DTypes, PromoteAsInPyTorch) {
  std::vector<Operand> operands;
  for (const Shape& shape : {Shape{1}, Shape{}}) {
    for (const DType dtype : kDTypes) operands.emplace_back(ones(shape, {dtype}));
  }
  operands.insert(operands.end(), {true, 1, 1.0});
  std::vector<uint8_t> dtypes;
  for (const Operand& a : std::span(operands).first(2 * kDTypes.size())) {
    for (const Operand& b : operands) dtypes.push_back(static_cast<uint8_t>((a + b).dtype()));
  }
  EXPECT_MATCHES(tensor(dtypes), fixture("dtypes").at("promotion").flatten());
  EXPECT_MATCHES(cat({tensor({1}), tensor({0.5F})}), tensor({1.F, 0.5F}));
}

/// Every value survives float, and each midpoint between neighbours goes to the even one.
template <class T>
void expect_nearest_even(uint16_t infinity) {
  const auto value = [](int bits) { return static_cast<float>(std::bit_cast<T>(static_cast<uint16_t>(bits))); };
  const auto bits_of = [](double x) { return int{std::bit_cast<uint16_t>(T(static_cast<float>(x)))}; };
  for (int bits = 0; bits + 1 < infinity; ++bits) {
    ASSERT_EQ(bits_of(value(bits)), bits);
    ASSERT_EQ(bits_of(-value(bits)), bits + 0x8000);
    const auto middle = static_cast<float>((double{value(bits)} + value(bits + 1)) / 2);
    ASSERT_EQ(bits_of(middle), bits + bits % 2);
    ASSERT_EQ(bits_of(std::nextafter(middle, 0.F)), bits);
    ASSERT_EQ(bits_of(std::nextafter(middle, INFINITY)), bits + 1);
  }
  EXPECT_EQ(value(infinity), INFINITY);
  EXPECT_EQ(bits_of(std::numeric_limits<float>::max()), infinity);
  EXPECT_TRUE(std::isnan(value(bits_of(NAN))));
}

TEST(DTypes, HalvesRoundToNearestEven) {
  expect_nearest_even<Half>(0x7c00);
  expect_nearest_even<BFloat16>(0x7f80);
  EXPECT_EQ(static_cast<float>(Half(65519.F)), 65504.F);
}

TEST(DTypes, AHalfsFactorMayBePastItsRange) {
  const Tensor x = full({1}, 0.25, {DType::f16});
  EXPECT_MATCHES(x * tensor(0x1p17F), full({1}, 0x1p15, {DType::f16}));
  EXPECT_MATCHES(x / tensor(1 << 17), full({1}, 0x1p-19, {DType::f16}));
}

TEST(DTypes, IntegersWrapAround) {
  EXPECT_MATCHES(tensor<uint8_t>({250}) + 10, tensor<uint8_t>({4}));
  EXPECT_MATCHES(tensor({INT64_MAX}) + 1, tensor({INT64_MIN}));
  EXPECT_MATCHES(tensor({-1.5, 257.0}).to(DType::u8), tensor<uint8_t>({255, 1}));
  EXPECT_MATCHES(pow(tensor({2, -1, 3}), tensor({-1, -3, 4})), tensor({0, -1, 81}));
}

TEST(DTypes, ComparisonsMeetANumberAtItsValue) {
  EXPECT_TRUE((tensor<uint8_t>({200}) < 300).item<bool>());
  EXPECT_TRUE((tensor<uint8_t>({0}) > -1).item<bool>());
  for (const DType dtype : {DType::f16, DType::bf16, DType::f32}) {
    EXPECT_TRUE((full({1}, 0.1, {dtype}) == 0.1).item<bool>());
  }
}

}  // namespace
}  // namespace ebb::test

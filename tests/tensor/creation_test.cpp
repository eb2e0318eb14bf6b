#include <ebb/tensor/cuda.hpp>
#include <ebb/tensor/elementwise.hpp>
#include <ebb/tensor/reduction.hpp>

#include "support/expect.hpp"

namespace ebb::test {
namespace {

TEST(Creation, TheDtypeFollowsTheLiterals) {
  EXPECT_EQ(tensor({1.F}).dtype(), DType::f32);
  EXPECT_EQ(tensor({0, 1}).dtype(), DType::i32);
  EXPECT_EQ(tensor(2.0).dtype(), DType::f64);
  EXPECT_EQ(tensor(2.0).shape(), Shape{});
  EXPECT_EQ(tensor({1, 2}, {.dtype = DType::bf16}).dtype(), DType::bf16);
  EXPECT_EQ(tensor(std::vector{true, false}).to_vector<bool>(), (std::vector{true, false}));
  EXPECT_EQ(full({1}, 2).dtype(), DType::i64);
  EXPECT_EQ(full({1}, 2.0).dtype(), DType::f32);
}

TEST(Creation, NestedLiteralsGiveDimensions) {
  EXPECT_MATCHES(tensor({{{1, 2}}, {{3, 4}}}), tensor({1, 2, 3, 4}).reshape({2, 1, 2}));
  EXPECT_EQ(tensor(std::vector<float>{}).shape(), Shape{0});
  EXPECT_REFUSED(tensor({{1, 2}, {3}}), "the rows differ in length: 2 and 1");
}

TEST(Creation, LargeIntegersStayExact) {
  constexpr int64_t kLarge = (int64_t{1} << 60) + 1;
  EXPECT_EQ((full({}, kLarge) + 2).item<int64_t>(), kLarge + 2);
  EXPECT_EQ(arange(kLarge, kLarge + 2).to_vector<int64_t>(), (std::vector{kLarge, kLarge + 1}));
  EXPECT_EQ(max(tensor({kLarge, kLarge - 1})).item<int64_t>(), kLarge);
}

TEST(Creation, Arange) {
  EXPECT_MATCHES(arange(5, 0, -2), tensor<int64_t>({5, 3, 1}));
  EXPECT_MATCHES(arange(0, 1, 0.25), tensor({0.F, 0.25F, 0.5F, 0.75F}));
  EXPECT_EQ(arange(0).numel(), 0);
  EXPECT_REFUSED(arange(0, 1, 0), "in steps of 0");
  EXPECT_REFUSED(arange(0, 5, -1), "cannot go from 0 to 5");
}

TEST(Creation, FromBlobSharesTheCallersBuffer) {
  std::array<float, 6> buffer{1, 2, 3, 4, 5, 6};
  const Tensor columns = from_blob(buffer.data(), {2, 3}, {.strides = Strides{1, 2}});
  EXPECT_MATCHES(columns, tensor({{1.F, 3.F, 5.F}, {2.F, 4.F, 6.F}}));
  columns[1] *= 10;
  EXPECT_EQ(buffer[3], 40);
  EXPECT_REFUSED(from_blob(buffer.data(), {2, 3}, {.strides = Strides{1}}), "one stride");
  EXPECT_REFUSED(from_blob<float>(nullptr, {1}), "null");
}

TEST(Creation, RefusesImpossibleShapesAndValues) {
  EXPECT_EQ(zeros({1, 1, 1, 1, 1, 1, 1, 2}).dim(), 8);
  EXPECT_REFUSED(zeros({1, 1, 1, 1, 1, 1, 1, 1, 1}), "at most 8 dimensions");
  EXPECT_REFUSED(zeros({2, -1}), "negative size in shape [2, -1]");
  EXPECT_REFUSED(empty({int64_t{1} << 40, int64_t{1} << 40}), "too large");
  EXPECT_REFUSED(full({1}, 300, {DType::u8}), "300 does not fit in u8");
  EXPECT_REFUSED(zeros({1}, {.device = Device::cuda}), "no cuda backend");
  EXPECT_FALSE(cuda::is_available());
  EXPECT_REFUSED(cuda::set_device(0), "link it with ebb::cuda");
}

TEST(Creation, ReadsCheckWhatTheyRead) {
  EXPECT_REFUSED(ones({2}).item<float>(), "expected one element, got shape [2]");
  EXPECT_REFUSED(tensor(3e10).item<int>(), "3e+10 does not fit in i32");
  EXPECT_EQ(tensor(2.5).item<int>(), 2);
  EXPECT_REFUSED(ones({2}).data<double>(), "f64 elements of a tensor of f32");
  EXPECT_REFUSED(ones({2, 2}).transpose(0, 1).data<float>(), "not contiguous");
  EXPECT_REFUSED(Tensor().shape(), "undefined");
  EXPECT_REFUSED(ones({1}) + Tensor(), "undefined");
}

}  // namespace
}  // namespace ebb::test

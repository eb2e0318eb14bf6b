// More than 2^31 elements in each kind of kernel. This needs 12 GiB of device memory.

#include <cuda_runtime_api.h>

#include "cuda/compare.hpp"

namespace ebb::test {
namespace {

constexpr int64_t kRows = 3;
constexpr int64_t kColumns = (int64_t{1} << 31) / kRows + 7;
constexpr int64_t kCount = kRows * kColumns;

class Huge : public testing::Test {
 protected:
  void SetUp() override {
    empty_cache();
    cuda::current_stream();  // makes the GPU current
    size_t free = 0;
    size_t total = 0;
    ASSERT_EQ(cudaMemGetInfo(&free, &total), cudaSuccess);
    if (free < size_t{12} << 30) GTEST_SKIP() << "the GPU has less than 12 GiB free";
  }
  void TearDown() override { empty_cache(); }
};

TEST_F(Huge, StridedKernelsReachTheLastElement) {
  const Tensor bytes = ones({kRows, kColumns}, {DType::u8, kGpu});
  bytes += arange(kRows, {DType::u8, kGpu}).unsqueeze(1);
  bytes[-1][-1] = 9;
  EXPECT_EQ(sum(bytes).item<int64_t>(), 6 * kColumns + 6);
  EXPECT_EQ(argmax(bytes).item<int64_t>(), kCount - 1);
  EXPECT_EQ(index_select(bytes.flatten(), 0, tensor({kCount - 1}).to(kGpu)).item<int>(), 9);
  EXPECT_EQ(argmax(bytes.transpose(0, 1).contiguous()).item<int64_t>(), kCount - 1);
}

TEST_F(Huge, PackedKernelsAndRandomNumbersReachTheLastElement) {
  const Tensor halves = rand({kCount}, {DType::f16, kGpu});
  halves += 1;
  EXPECT_NEAR(mean(halves.slice(0, -1000)).item<double>(), 1.5, 0.05);
  EXPECT_GE(min(halves).item<double>(), 1);
  EXPECT_MATCHES(halves.clone().slice(0, -100), halves.slice(0, -100));
}

}  // namespace
}  // namespace ebb::test

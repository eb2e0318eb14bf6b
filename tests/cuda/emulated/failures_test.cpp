#include <set>

#include "cuda/compare.hpp"
#include "cuda/emulation/emulation.hpp"

namespace ebb::test {
namespace {

/// A static initializer can use the GPU. All emulated tests run on the second, which no thread starts on.
const Tensor early = (cuda::set_device(1), ones({2}, {.device = default_device()}));

TEST(Failures, TheChosenGpuStays) {
  EXPECT_EQ(early.device(), kGpu);
  EXPECT_EQ(cuda::current_device(), 1);
  EXPECT_REFUSED(cuda::set_device(0), "GPU 1 is in use already");
  EXPECT_REFUSED(cuda::set_device(2), "GPU 2 is sm_61, but Ebb needs sm_75 or later");
}

TEST(Failures, EachFailedCallIsNamedAndLeavesTheContextUsable) {
  // A new width makes each round search for algorithms again.
  const auto work = [](int64_t width) {
    const Tensor x = variable(ones({1, 1, 2, width}).to(kGpu));
    const Tensor weight = variable(ones({1, 1, 1, 1}, {.device = kGpu}));
    const Tensor rows = nn::conv2d(x, weight).reshape({2, width}).slice(1, 0, 2);
    asum(matmul(matmul(rows, rows), index_select(rows, 0, tensor({1}).to(kGpu))[0])).backward();
    return weight.grad().item<double>();
  };
  std::set<std::string> seen;
  for (int successes = 0;; ++successes) {
    empty_cache();
    emulation::fail_call_after(successes);
    std::string message;
    try {
      work(2 + successes);
    } catch (const Error& error) {
      message = error.what();
    }
    const std::string call = emulation::failed_call();
    emulation::fail_call_after(-1);
    if (call.empty()) break;
    seen.insert(call);
    ASSERT_TRUE(message.starts_with(call)) << call << " failed, and the error is: " << message;
    ASSERT_EQ(work(2 + successes), 24) << "after " << call << " had failed";
  }
  for (const char* call :
       {"cudaMalloc", "cudaHostAlloc", "cudaLaunchKernelEx", "cudaStreamSynchronize", "cublasGemmEx_64",
        "cublasSgemv_64", "cudnnSetFilter4dDescriptor", "cudnnConvolutionBackwardFilter"}) {
    EXPECT_TRUE(seen.contains(call)) << call;
  }
}

TEST(Failures, TheCacheIsReleasedForOneRetry) {
  constexpr int64_t kMebibyte = 1 << 20;
  const auto block = [](int64_t mebibytes) { return ones({mebibytes * kMebibyte / 8}, {DType::i64, kGpu}); };
  empty_cache();
  const cuda::MemoryStats before = cuda::memory_stats();
  const int64_t limit = emulation::set_memory_limit(before.reserved_bytes + 4 * kMebibyte);
  const Tensor total = sum(block(2));  // still queued when its source is freed
  const Tensor kept = block(3);
  EXPECT_EQ(cuda::memory_stats().retries, before.retries + 1);
  EXPECT_REFUSED(block(2), "cudaMalloc: out of memory (cudaErrorMemoryAllocation) for 2097152 bytes");
  emulation::set_memory_limit(limit);
  EXPECT_EQ(total.item<int64_t>(), 2 * kMebibyte / 8);
}

TEST(Failures, PinnedMemoryIsBoundedAndNotReusedTooEarly) {
  constexpr int64_t kCount = 1 << 20;  // of i32: one segment
  empty_cache();
  const int64_t idle = emulation::pinned_bytes();
  Tensors last_elements;
  for (int i = 0; i < 70; ++i) last_elements.push_back(full({kCount}, i, {DType::i32}).to(kGpu)[-1].clone());
  EXPECT_EQ(emulation::pinned_bytes(), idle + (int64_t{256} << 20));
  EXPECT_MATCHES(stack(last_elements), arange(70, {DType::i32}));
  empty_cache();
  EXPECT_EQ(emulation::pinned_bytes(), idle);
}

TEST(Failures, ConvolutionsGoChannelsFirstWhereCudnnLacksChannelsLast) {
  using emulation::CudnnGap;
  const auto convolve = [](const Tensors& x) { return nn::conv2d(x[0], x[1]); };
  const auto operands = [](int64_t width) {
    return Tensors{variable(small_integers({2, 3, 11, width}, DType::f32)),
                   variable(small_integers({4, 3, 2, 2}, DType::f32))};
  };
  emulation::set_cudnn_gap(CudnnGap::channels_last_in_search);
  expect_as_on_cpu(convolve, operands(3));
  emulation::set_cudnn_gap(CudnnGap::channels_last_when_run);
  expect_as_on_cpu(convolve, operands(4));
  emulation::set_cudnn_gap(CudnnGap::everywhere);
  EXPECT_REFUSED(expect_as_on_cpu(convolve, operands(5)),
                 "cuDNN has no algorithm on this GPU for f32 images of shape [2, 3, 11, 5]");
  emulation::set_cudnn_gap(CudnnGap::none);
  expect_as_on_cpu(convolve, operands(5));
}

TEST(EmulationDeathTest, TheHostCannotReadDeviceMemory) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  cuda::synchronize();
  EXPECT_DEATH(std::cerr << *static_cast<const float*>(early.data_ptr()), "");
}

}  // namespace
}  // namespace ebb::test

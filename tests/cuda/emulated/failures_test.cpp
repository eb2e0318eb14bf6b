#include <set>

#include "cuda/convolutions.hpp"
#include "cuda/emulation/emulation.hpp"

namespace ebb::test {
namespace {

/// All emulated tests run on the second GPU, which no thread starts on.
const Device early_default = (cuda::set_device(1), default_device());

TEST(Failures, AGpuCanBeChosenEarlyUnlessItIsTooOld) {
  EXPECT_EQ(early_default, kGpu);
  EXPECT_MATCHES(ones({2}, {.device = kGpu}), ones({2}));
  EXPECT_EQ(cuda::current_device(), 1);
  EXPECT_REFUSED(cuda::set_device(2), "GPU 2 is sm_61, but Ebb needs sm_75 or later");
  EXPECT_REFUSED(ones({2}, {.device = Device(Device::cuda, 2)}), "GPU 2 is sm_61");
  EXPECT_REFUSED(ones({2}).to(Device(Device::cuda, 3)), "there is no GPU 3; the last is 2");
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
    double result = 24;
    try {
      result = work(2 + successes);
    } catch (const Error& error) {
      message = error.what();
    }
    const std::string call = emulation::failed_call();
    emulation::fail_call_after(-1);
    if (call.empty()) break;
    if (!message.empty()) seen.insert(call);
    // An engine that fails while it is being tried is left out.
    ASSERT_TRUE(message.empty() ? result == 24 : message.starts_with(call))
        << call << " failed, and the error is: " << message;
    ASSERT_EQ(work(2 + successes), 24) << "after " << call << " had failed";
  }
  for (const char* call :
       {"cudaMalloc", "cudaHostAlloc", "cudaLaunchKernelEx", "cudaStreamSynchronize", "cublasGemmEx_64",
        "cublasSgemv_64", "cudnnBackendFinalize", "cudnnBackendExecute", "cudaEventElapsedTime"}) {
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

TEST(Failures, ConvolutionsGoChannelsFirstOrWithoutCudnnWhereItHasGaps) {
  using enum emulation::CudnnGap;
  uint32_t seed = 100;
  for (const auto gap : {channels_last_in_search, channels_last_when_run, everywhere}) {
    emulation::set_cudnn_gap(gap);
    expect_convolutions_as_on_cpu(24, ++seed, gap != everywhere);
  }
  emulation::set_cudnn_gap(installation);
  EXPECT_REFUSED(expect_convolutions_as_on_cpu(1, ++seed), "cudnnBackendFinalize");
  emulation::set_cudnn_gap(none);
}

TEST(Failures, AConvolutionWithoutRoomForItsWorkspaceTakesAnAlgorithmWithout) {
  const Tensor images = ones({1, 1, 3, 37}, {.device = kGpu});
  empty_cache();
  empty({1}, {.device = kGpu});  // leaves a block for the result
  const int64_t limit = emulation::set_memory_limit(cuda::memory_stats().reserved_bytes + 8192);
  const int64_t retries = cuda::memory_stats().retries;
  EXPECT_EQ(nn::conv2d(images, images).item<double>(), 111);
  EXPECT_GT(cuda::memory_stats().retries, retries);
  emulation::set_memory_limit(limit);
}

TEST(EmulationDeathTest, TheHostCannotReadDeviceMemory) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const Tensor values = ones({2}, {.device = kGpu});
  cuda::synchronize();
  EXPECT_DEATH(std::cerr << *static_cast<const float*>(values.data_ptr()), "");
}

}  // namespace
}  // namespace ebb::test

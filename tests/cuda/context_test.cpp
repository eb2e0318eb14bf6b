#include <cuda_runtime_api.h>

#include <thread>

#include "cuda/compare.hpp"
#include "support/layouts.hpp"

namespace ebb::test {
namespace {

std::string gpu_name() { return "cuda:" + std::to_string(cuda::current_device()); }

/// Goes through a kernel, cuBLAS and cuDNN.
Tensor use_every_library(const Tensor& x) {
  const Tensor square = matmul(x + 1, x).reshape({1, 1, 4, 4});
  return nn::conv2d(square, ones({1, 1, 1, 1}, {.device = x.device()})).reshape({4, 4});
}

TEST(Context, TheGpuIsTheDefault) {
  EXPECT_EQ(default_device(), kGpu);
  EXPECT_EQ(to_string(ones({1}, {.device = kGpu})), "tensor([1.], dtype=f32, device=" + gpu_name() + ")");
  cuda::set_device(cuda::current_device());
  EXPECT_REFUSED(cuda::set_device(cuda::device_count()), "there is no GPU");
  EXPECT_REFUSED(cuda::set_device(-1), "there is no GPU -1");
}

TEST(Context, TransfersKeepValuesAndLayoutAndFreeTheirSourceAtOnce) {
  for (const Layout layout : kLayouts) {
    const Tensor values = arange(24).reshape({2, 3, 4});
    const Tensor source = with_layout(values, layout);
    const Tensor moved = source.to(kGpu);
    source.fill_(0);
    EXPECT_MATCHES(moved, values);
    EXPECT_EQ(moved.to(Device::cpu).strides(), source.clone().strides());
  }
  const Tensor several_segments = arange(1'300'001);
  EXPECT_TRUE(equal(several_segments.to(kGpu).to(Device::cpu), several_segments));
  EXPECT_MATCHES(empty({0, 2}).to(kGpu).to(Device::cpu), empty({0, 2}));
}

TEST(Context, DevicesMixOnlyThroughToAndScalars) {
  const Tensor on_gpu = ones({2}, {.device = kGpu});
  EXPECT_REFUSED(on_gpu + ones({2}),
                 "add: the operands must be on one device, got [2] on " + gpu_name() + ", [2] on cpu");
  EXPECT_REFUSED(dot(on_gpu, ones({2})), "one device");
  EXPECT_REFUSED(cat({on_gpu, ones({2})}), "cat: the operands must be on one device");
  EXPECT_REFUSED(ones({}) += on_gpu[0], "cannot write a result on " + gpu_name() + " into a tensor on cpu");
  EXPECT_REFUSED(on_gpu.data<float>(), "the tensor is on cuda");

  const Tensor scale = variable(tensor(3.F));
  sum(scale * on_gpu).backward();
  EXPECT_EQ(scale.grad().device(), Device::cpu);
  EXPECT_MATCHES(scale.grad(), tensor(2.F));
  EXPECT_MATCHES(zeros({2}).copy_(on_gpu *= scale.detach()), full({2}, 3.0));
}

TEST(Context, WorkMovesToTheCallersStreamInOrder) {
  const cuda::Stream own = cuda::current_stream();
  cudaStream_t callers = nullptr;
  ASSERT_EQ(cudaStreamCreateWithFlags(&callers, cudaStreamNonBlocking), cudaSuccess);
  const Tensor x = small_integers({4, 4}, DType::f32);
  const Tensor before = use_every_library(x.to(kGpu));
  cuda::set_stream(callers);
  EXPECT_EQ(cuda::current_stream(), callers);
  const Tensor during = use_every_library(before);
  cuda::set_stream(own);
  ASSERT_EQ(cudaStreamDestroy(callers), cudaSuccess);
  EXPECT_MATCHES(during, use_every_library(use_every_library(x)));
  EXPECT_MATCHES(use_every_library(before), during);
  EXPECT_REFUSED(cuda::set_stream(cudaStreamPerThread), "another stream on each thread");
}

TEST(Context, ACallersDeviceBufferBecomesATensor) {
  const cuda::Stream stream = cuda::current_stream();
  void* buffer = nullptr;
  ASSERT_EQ(cudaMalloc(&buffer, 6 * sizeof(float)), cudaSuccess);
  ASSERT_EQ(cudaMemsetAsync(buffer, 0, 6 * sizeof(float), stream), cudaSuccess);
  EXPECT_MATCHES(from_blob(static_cast<float*>(buffer), {2, 3}, {.device = kGpu}) += 1, ones({2, 3}));
  EXPECT_EQ(cudaFree(buffer), cudaSuccess);
  float on_host = 0;
  EXPECT_REFUSED(from_blob(&on_host, {}, {.device = kGpu}), "not in the cuda device's memory");
}

TEST(Context, ThreadsShareIt) {
  const Tensor x = small_integers({4, 4}, DType::f32);
  const Tensor expected = use_every_library(x);
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (int i = 0; i < 20; ++i) EXPECT_MATCHES(use_every_library(x.to(kGpu)), expected);
    });
  }
}

TEST(Memory, FreedBlocksAreReusedAndReleased) {
  empty_cache();
  cuda::reset_peak_memory_stats();
  const cuda::MemoryStats before = cuda::memory_stats();
  EXPECT_EQ(before.reserved_bytes, before.allocated_bytes);
  for (int i = 0; i < 5; ++i) {
    const Tensor block = empty({1'000'000 + i}, {DType::u8, kGpu});
    EXPECT_EQ(cuda::memory_stats().allocated_bytes, before.allocated_bytes + (1 << 20));
  }
  const cuda::MemoryStats after = cuda::memory_stats();
  EXPECT_EQ(after.device_allocations, before.device_allocations + 1);
  EXPECT_EQ(after.allocated_bytes, before.allocated_bytes);
  EXPECT_EQ(after.peak_allocated_bytes, before.allocated_bytes + (1 << 20));
  EXPECT_EQ(after.reserved_bytes, after.peak_reserved_bytes);
  empty_cache();
  EXPECT_EQ(cuda::memory_stats().reserved_bytes, before.reserved_bytes);
}

TEST(Memory, RunningOutIsAnErrorThatLeavesTheGpuUsable) {
  EXPECT_REFUSED(empty({int64_t{1} << 42}, {.device = kGpu}), "cudaMalloc: out of memory");
  EXPECT_EQ(cudaGetLastError(), cudaSuccess);
  EXPECT_MATCHES(ones({2}, {.device = kGpu}), ones({2}));
}

}  // namespace
}  // namespace ebb::test

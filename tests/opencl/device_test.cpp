#include <ebb/tensor/dlpack.hpp>
#include <thread>

#include "gpu/compare.hpp"
#include "opencl/spy.hpp"
#include "support/files.hpp"
#include "support/layouts.hpp"

namespace ebb::test {
namespace {

opencl::DeviceInfo tested_info() { return opencl::devices().at(gpu().index()); }

TEST(OpenclDevice, IsListedAndIsTheDefaultOnlyIfItIsAGpu) {
  EXPECT_EQ(tested_info().device, Device::opencl);
  EXPECT_FALSE(tested_info().name.empty());
  EXPECT_GT(tested_info().memory_bytes, 0);
  EXPECT_EQ(default_device(), tested_info().is_gpu ? gpu() : Device::cpu);
  EXPECT_EQ(to_string(ones({1}, {.device = Device::opencl})),
            "tensor([1.], dtype=f32, device=" + to_string(gpu()) + ")");
  const auto count = static_cast<int>(opencl::devices().size());
  EXPECT_REFUSED(opencl::set_device(count), "this machine has opencl:0 (");
  EXPECT_REFUSED(opencl::set_device(-1), "there is no device -1");
  EXPECT_REFUSED(ones({1}, {.device = Device(Device::opencl, count)}), "there is no device");
  EXPECT_REFUSED(opencl::memory_stats(Device::cpu), "expected an OpenCL device");
}

TEST(OpenclDevice, TransfersKeepValuesAndLayoutAndFreeTheirSourceAtOnce) {
  for (const Layout layout : kLayouts) {
    const Tensor values = arange(24).reshape({2, 3, 4});
    const Tensor source = with_layout(values, layout);
    const Tensor moved = source.to(gpu());
    source.fill_(0);
    EXPECT_MATCHES(moved, values);
    EXPECT_EQ(moved.to(Device::cpu).strides(), source.clone().strides());
  }
  const Tensor several_pieces = arange(4'300'001);
  EXPECT_TRUE(equal(several_pieces.to(gpu()).to(Device::cpu), several_pieces));
  EXPECT_MATCHES(empty({0, 2}).to(gpu()).to(Device::cpu), empty({0, 2}));
}

TEST(OpenclDevice, HasNoPointers) {
  const Tensor x = ones({2}, {.device = gpu()});
  EXPECT_REFUSED(x.data_ptr(), "has no pointers");
  EXPECT_REFUSED(to_dlpack(x), "has no pointers");
  float on_host = 0;
  EXPECT_REFUSED(from_blob(&on_host, {}, {.device = gpu()}), "not in the opencl");
}

TEST(OpenclDevice, ThreadsShareIt) {
  const auto work = [](const Tensor& x) { return sum(matmul(x + 1, x), 0); };
  const Tensor x = small_integers({4, 4}, DType::f32);
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (int i = 0; i < 20; ++i) EXPECT_MATCHES(work(x.to(gpu())), work(x));
    });
  }
}

TEST(OpenclDevice, FreedBuffersAreReusedAndReleased) {
  empty_cache();
  opencl::reset_peak_memory_stats();
  const MemoryStats before = opencl::memory_stats();
  for (int i = 0; i < 5; ++i) {
    const Tensor block = empty({1'000'000 + i}, {DType::u8, gpu()});
    EXPECT_EQ(opencl::memory_stats().allocated_bytes, before.allocated_bytes + (1 << 20));
  }
  const MemoryStats after = opencl::memory_stats();
  EXPECT_EQ(after.device_allocations, before.device_allocations + 1);
  EXPECT_EQ(after.allocated_bytes, before.allocated_bytes);
  EXPECT_EQ(after.peak_allocated_bytes, before.allocated_bytes + (1 << 20));
  empty_cache();
  EXPECT_EQ(opencl::memory_stats().reserved_bytes, before.allocated_bytes);
  EXPECT_THROW(empty({int64_t{1} << 42}, {.device = gpu()}), OutOfMemoryError);
}

TEST(OpenclDevice, EachFailedCallIsNamedAndLeavesItUsable) {
  constexpr int kOutOfResources = -5;
  const auto work = [] {
    const Tensor x = full({3, 3}, 2.0).to(gpu());
    const Tensor y = matmul(x + 1, x);
    synchronize(gpu());
    return sum(y).item<float>();
  };
  for (const char* call :
       {"clCreateBuffer", "clEnqueueWriteBuffer", "clEnqueueNDRangeKernel", "clFinish", "clEnqueueReadBuffer"}) {
    empty_cache();
    spy().failing_call = call;
    spy().failing_status = kOutOfResources;
    EXPECT_REFUSED(work(), std::string(call) + ": the device is out of resources (status -5)");
    EXPECT_EQ(work(), 162);
  }
}

/// A driver may give a buffer its memory only when a command first needs it.
TEST(OpenclDevice, TheCacheIsReleasedForOneRetry) {
  constexpr int kAllocationFailure = -4;
  for (const char* call : {"clCreateBuffer", "clEnqueueWriteBuffer", "clEnqueueNDRangeKernel"}) {
    empty_cache();
    static_cast<void>(empty({1'000'000}, {.device = gpu()}));
    const int64_t reserved = opencl::memory_stats().reserved_bytes;
    spy().failing_call = call;
    spy().failing_status = kAllocationFailure;
    EXPECT_MATCHES(ones({2}).to(gpu()) + 1, full({2}, 2.0)) << call;
    EXPECT_LT(opencl::memory_stats().reserved_bytes, reserved) << call;
  }
}

/// Needs the option --twice, or two devices.
TEST(TwoOpenclDevices, ExchangeTensorsGradientsAndBadIndices) {
  if (opencl::devices().size() < 2) GTEST_SKIP() << "there is only one OpenCL device";
  const Device other(Device::opencl, gpu().index() == 0 ? 1 : 0);
  const Tensor x = variable(tensor({1.F, 2.F}).to(gpu()));
  sum(x.to(other) * 3).backward();
  EXPECT_MATCHES(x.grad(), tensor({3.F, 3.F}));
  EXPECT_REFUSED(x + x.to(other), "one device");
  EXPECT_REFUSED(index_select(x, 0, tensor({2}).to(gpu())).to(other), "index 2 is out of range");

  opencl::set_device(other.index());
  EXPECT_EQ(ones({1}, {.device = Device::opencl}).device(), other);
  EXPECT_NE(x.device(), Device::opencl);
  opencl::set_device(gpu().index());
}

}  // namespace
}  // namespace ebb::test

#include <thread>

#include "cuda/compare.hpp"

namespace ebb::test {
namespace {

class TwoGpus : public testing::Test {
 protected:
  void SetUp() override {
    if (cuda::device_count() < 2) GTEST_SKIP() << "this machine has one GPU";
    manual_seed(1);
  }

  const Device first{Device::cuda, 0};
  const Device second{Device::cuda, 1};
};

/// Its halves are on two devices, and each goes through a kernel, cuBLAS and cuDNN.
struct Split : nn::Module {
  Split(Device front_device, Device back_device) {
    front.to(front_device);
    back.to(back_device);
    to(DType::f64);
  }

  Tensor operator()(const Tensor& x) const { return back(front(x.to(device_of(front))).to(device_of(back))); }

  static Device device_of(const nn::Module& half) { return half.parameters()[0].device(); }
  static nn::Sequential half() {
    return nn::Sequential(nn::Conv2d(2, 2, 3, {.padding = 1}), nn::Tanh(), nn::Dropout(0.2), nn::Linear(4, 4));
  }

  nn::Sequential& front = add("front", half());
  nn::Sequential& back = add("back", half());
};

TEST_F(TwoGpus, EachHasItsOwnMemoryAndStream) {
  const int64_t on_first = cuda::memory_stats(first).allocated_bytes;
  const int64_t on_second = cuda::memory_stats(second).allocated_bytes;
  const Tensor block = empty({1 << 20}, {DType::u8, second});
  EXPECT_EQ(to_string(block.device()), "cuda:1");
  EXPECT_EQ(cuda::memory_stats(first).allocated_bytes, on_first);
  EXPECT_EQ(cuda::memory_stats(second).allocated_bytes, on_second + (1 << 20));
  EXPECT_NE(cuda::current_stream(first), cuda::current_stream(second));
  EXPECT_REFUSED(ones({2}, {.device = first}) + ones({2}, {.device = second}), "[2] on cuda:0, [2] on cuda:1");
}

TEST_F(TwoGpus, SetDeviceMovesTheNameAndNoTensor) {
  const int previous = cuda::current_device();
  const auto make = capture([] { return ones({2}, {.device = Device::cuda}); });
  cuda::set_device(0);
  const Tensor early = make();
  cuda::set_device(1);
  EXPECT_EQ(early.device(), first);
  EXPECT_NE(early.device(), Device::cuda);
  EXPECT_EQ((early + 1).device(), first);
  EXPECT_EQ(early.to(Device::cuda).device(), second);
  EXPECT_EQ(make().device(), second);
  cuda::set_device(previous);
}

TEST_F(TwoGpus, ACopyWaitsForItsSourceAndIsReadBeforeThatChanges) {
  const Tensor values = arange(24).reshape({2, 3, 4}).transpose(0, 2);
  for (const auto& [from, to] : {std::pair(first, second), std::pair(second, first)}) {
    const Tensor source = values.to(from) * 2;
    const Tensor copy = source.to(to);
    EXPECT_MATCHES(source.fill_(0), zeros_like(values));
    EXPECT_MATCHES(copy, values * 2);
    EXPECT_EQ(copy.strides(), values.strides());
    EXPECT_MATCHES(empty({0, 2}, {.device = from}).to(to), empty({0, 2}));
  }
}

TEST_F(TwoGpus, ABadIndexOnOneReachesWhoeverReadsTheOther) {
  const Tensor picked = index_select(ones({3}, {.device = first}), 0, tensor({int64_t{7}}).to(first));
  EXPECT_REFUSED((picked.to(second) + 1).item<float>(), "queued earlier on the GPU");
  EXPECT_NO_THROW(cuda::synchronize(first));
}

TEST_F(TwoGpus, AModelOnBothTrainsAsOnTheCpuAlsoWhenCaptured) {
  const auto trained = [](Device front, Device back, bool is_captured) {
    manual_seed(3);
    Split model(front, back);
    optim::Adam optimizer(model.parameters(), {.lr = 0.01});
    const auto step = [&](const Tensor& x) {
      optimizer.zero_grad();
      Tensor loss = mean(pow(model(x), 2));
      loss.backward();
      optimizer.step();
      return loss;
    };
    const auto captured = capture(step);
    Tensors results;
    for (int i = 0; i < 6; ++i) {
      const Tensor x = randn({3, 2, 4, 4}, {DType::f64, front});
      results.push_back(is_captured ? captured(x) : step(x));
    }
    EXPECT_EQ(captured.stats().replays, is_captured ? 5 : 0);
    for (const Tensor& parameter : model.parameters()) results.push_back(parameter);
    return results;
  };
  const Tensors expected = trained(Device::cpu, Device::cpu, false);
  for (const bool is_captured : {false, true}) {
    const Tensors actual = trained(first, second, is_captured);
    for (size_t i = 0; i < expected.size(); ++i) EXPECT_MATCHES(actual[i].detach(), expected[i].detach(), 1e-10) << i;
  }
}

TEST_F(TwoGpus, ThreadsCopyBothWaysAtOnce) {
  const auto go = [](Device from, Device to) {
    for (int i = 0; i < 50; ++i) EXPECT_EQ((full({}, i, {.device = from}).to(to) + 1).item<int>(), i + 1);
  };
  const std::jthread there(go, first, second);
  const std::jthread back(go, second, first);
}

}  // namespace
}  // namespace ebb::test

#include <ebb/ebb.hpp>

#include "cuda/emulation/emulation.hpp"
#include "distributed/world.hpp"
#include "support/expect.hpp"

namespace ebb::test {
namespace {

TEST(Nccl, GradientsStayOnTheGpuAndTravelInBuckets) {
  nn::Sequential model(nn::Linear(8, 8), nn::Linear(8, 8));
  model.to(Device::cuda);
  const distributed::DataParallel parallel(model, world(), {.bucket_bytes = 72 * sizeof(float)});
  const auto step = capture([&](const Tensor& x) {
    model.zero_grad();
    sum(model(x)).backward();
    parallel.average_gradients(x.size(0));
  });
  const Tensor x = ones({2, 8}, {.device = Device::cuda});
  for (int i = 0; i < 4; ++i) step(x);
  emulation::take_calls();
  step(x);
  auto calls = emulation::take_calls();
  EXPECT_EQ(calls["ncclAllReduce"], 2);
  EXPECT_GT(calls["cudaGraphLaunch"], 0);
  EXPECT_EQ(calls["cudaMemcpyAsync"], 0);
}

TEST(Nccl, AFailedCallIsNamed) {
  const Tensor values = ones({2}, {.device = Device::cuda});
  world().all_reduce(values);
  emulation::take_calls();
  world().all_reduce(values);
  auto calls = emulation::take_calls();
  emulation::fail_call_after(calls["cudaGetDevice"]);
  EXPECT_REFUSED(world().all_reduce(values), "ncclAllReduce: emulated error");
}

}  // namespace
}  // namespace ebb::test

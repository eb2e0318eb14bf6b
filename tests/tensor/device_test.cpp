#include <ebb/ebb.hpp>
#include <unordered_set>

#include "support/expect.hpp"

namespace ebb::test {
namespace {

TEST(Device, IsMadeFromItsName) {
  for (const char* name : {"cpu", "meta", "cuda", "cuda:0", "cuda:12", "opencl", "opencl:1"})
    EXPECT_EQ(to_string(Device(name)), name);
  EXPECT_EQ(Device("cuda:1"), Device(Device::cuda, 1));
  EXPECT_REFUSED(Device("gpu"), "the kinds are cpu, meta, opencl, cuda");
  for (const char* name : {"cuda:", "cuda:one", "cuda:1x"}) EXPECT_REFUSED(Device(name), "needs a number");
  for (const char* name : {"cuda:-1", "cuda:70000", "cpu:1"}) EXPECT_REFUSED(Device(name), "device with the index");
}

TEST(Device, IsAKeyOfUnorderedContainers) {
  const std::unordered_set<Device> devices{Device::cpu, Device::cuda, Device("cuda:0"), Device("cuda:1")};
  EXPECT_EQ(devices.size(), 3);
}

TEST(Device, CudaFunctionsRefuseWhatIsNoGpuOfThisMachine) {
  EXPECT_REFUSED(cuda::synchronize(Device::cpu), "expected a CUDA device");
  EXPECT_REFUSED(cuda::memory_stats(Device("cuda:99")), "there is no GPU 99");
  EXPECT_REFUSED(cuda::reset_peak_memory_stats(Device("cuda:99")), "there is no GPU 99");
}

}  // namespace
}  // namespace ebb::test
